// Runs KERNEL from SOURCE in a process of its own, where the sanitizers can watch it.
// Standard input holds the grid, the block and the arguments, each as a length and its bytes.
// Standard output gets the arguments' bytes back.
#include <cassert>
#include <cstdint>
#include <cstring>
#include <iostream>
#include <vector>

#include <cuda_fp16.h>
#include SOURCE
#include "grid.h"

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

template <typename... Parameters> void run(void (*)(Parameters...)) {
    const std::tuple<Parameters...> arguments{next<Parameters>()...};
    assert(std::cin.peek() == EOF && "too many arguments");
    run_grid<KERNEL>(arguments);
}

int main() {
    gridDim = next<Dim3>();
    blockDim = next<Dim3>();
    blobs.clear();
    run(KERNEL);
    for (const auto& blob : blobs) std::cout.write(blob.data(), blob.size());
}
