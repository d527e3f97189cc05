// Just enough of CUDA for g++ to compile our kernels. It cannot show races, shared memory or warp operations.
#pragma once
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>

#define __global__
#define __device__

using std::min;
using __half = _Float16;
inline __half __float2half(float value) { return __half(value); }
inline float __half2float(__half value) { return float(value); }

struct Dim3 { unsigned x, y, z; };
inline Dim3 gridDim, blockDim, blockIdx, threadIdx;

inline void atomicMin(unsigned long long* address, unsigned long long value) {
    unsigned long long old;
    std::memcpy(&old, address, sizeof old);
    if (value < old) std::memcpy(address, &value, sizeof value);
}

inline long long __double_as_longlong(double value) {
    long long bits;
    std::memcpy(&bits, &value, sizeof bits);
    return bits;
}
