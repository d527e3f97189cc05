// Runs KERNEL from SOURCE on the caller's own memory, which is quick enough for a whole scan.
#include <cstring>

#include <cuda_fp16.h>
#include SOURCE
#include "grid.h"

// A device array has the size 0. Anything else is passed by value.
struct Argument {
    void* address;
    std::size_t size;
};

template <typename T> bool fits(Argument argument) {
    return argument.size == (std::is_pointer_v<T> ? 0 : sizeof(T));
}

template <typename T> T read(Argument argument) {
    T value;
    std::memcpy(&value, std::is_pointer_v<T> ? &argument.address : argument.address, sizeof value);
    return value;
}

template <typename... Parameters> bool run(void (*)(Parameters...), const Argument* given, std::size_t count) {
    std::size_t taken = 0;
    const auto next = [&] { return given[taken++ % count]; };
    if (count != sizeof...(Parameters) || !(fits<Parameters>(next()) && ...)) return false;
    run_grid<KERNEL>(std::tuple<Parameters...>{read<Parameters>(next())...});
    return true;
}

// Returns whether the arguments were those that the kernel takes.
extern "C" bool launch(const Dim3* grid, const Dim3* block, const Argument* arguments, unsigned count) {
    gridDim = *grid;
    blockDim = *block;
    return run(KERNEL, arguments, count);
}
