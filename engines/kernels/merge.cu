// Adds one weighted tile to the probabilities and thresholds them, in one pass. See merge.py.
#include <cuda_fp16.h>

struct Shape { int z, y, x; };

__device__ inline size_t offset(Shape shape, int channel, int z, int y, int x) {
    return ((size_t(channel) * shape.z + z) * shape.y + y) * shape.x + x;
}

// `weights` holds the weights along z, then y, then x. Tiles are merged one after another on one
// stream, so no two threads ever write the same voxel and the sum is the same on every run.
extern "C" __global__ void merge(
    const __half* __restrict__ values, Shape tile,
    const float* __restrict__ weights, Shape origin, Shape extent,
    float threshold, float* __restrict__ probability, bool* __restrict__ mask, Shape volume, int channels
) {
    const int z = blockIdx.z;
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    if (y >= extent.y || x >= extent.x) return;

    const float weight = weights[z] * weights[extent.z + y] * weights[extent.z + extent.y + x];
    for (int channel = 0; channel < channels; ++channel) {
        const size_t at = offset(volume, channel, origin.z + z, origin.y + y, origin.x + x);
        const float sum = probability[at] + weight * __half2float(values[offset(tile, channel, z, y, x)]);
        probability[at] = sum > 1.0f ? 1.0f : sum;  // fminf would hide a NaN
        mask[at] = sum >= threshold;
    }
}
