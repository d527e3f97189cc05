// Calls a kernel for each thread of its grid, one after another.
#pragma once
#include <cuda_fp16.h>

#include <tuple>

template <typename Body> void for_each(Dim3& index, Dim3 size, Body body) {
    for (index.z = 0; index.z < size.z; ++index.z)
        for (index.y = 0; index.y < size.y; ++index.y)
            for (index.x = 0; index.x < size.x; ++index.x) body();
}

template <auto kernel, typename Arguments> void run_grid(const Arguments& arguments) {
    for_each(blockIdx, gridDim, [&] {
        for_each(threadIdx, blockDim, [&] { std::apply(kernel, arguments); });
    });
}
