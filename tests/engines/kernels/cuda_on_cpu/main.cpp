// Runs KERNEL from SOURCE over its grid, one thread after another.
// Standard input holds the grid, the block and the arguments, each as a length and its bytes.
// Standard output gets the arguments' bytes back.
#include <cassert>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <tuple>
#include <vector>

#include SOURCE

// One exact allocation each, so that AddressSanitizer sees any overrun.
std::vector<std::vector<char>> blobs;

template <typename T> T next() {
    std::uint64_t size;
    std::cin.read(reinterpret_cast<char*>(&size), sizeof size);
    assert(std::cin && "too few arguments");
    char* bytes = blobs.emplace_back(size).data();
    std::cin.read(bytes, size);
    if constexpr (std::is_pointer_v<T>) {
        return reinterpret_cast<T>(bytes);
    } else {
        assert(size == sizeof(T) && "an argument is not the size of its parameter");
        T value;
        std::memcpy(&value, bytes, size);
        return value;
    }
}

template <typename Body> void for_each(Dim3& index, Dim3 size, Body body) {
    for (index.z = 0; index.z < size.z; ++index.z)
        for (index.y = 0; index.y < size.y; ++index.y)
            for (index.x = 0; index.x < size.x; ++index.x) body();
}

template <typename... Parameters> void run(void (*kernel)(Parameters...)) {
    const std::tuple<Parameters...> arguments{next<Parameters>()...};
    assert(std::cin.peek() == EOF && "too many arguments");
    for_each(blockIdx, gridDim, [&] {
        for_each(threadIdx, blockDim, [&] { std::apply(kernel, arguments); });
    });
}

int main() {
    gridDim = next<Dim3>();
    blockDim = next<Dim3>();
    blobs.clear();
    run(KERNEL);
    for (const auto& blob : blobs) std::cout.write(blob.data(), blob.size());
}
