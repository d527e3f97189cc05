// Trilinear resampling, alone or fused with the HU windows and the cast to FP16. See resample.py.
#include <cuda_fp16.h>

struct Shape { int z, y, x; };
struct Affine { float row[3][4]; };  // target index (z, y, x, 1) to source index
struct Outside { float tolerance, hu; };
struct Window { float low, high; };

// The two samples on either side of a position along one axis.
struct Neighbours {
    int below, above;
    float fraction;
    bool inside;
};

__device__ inline Neighbours locate(const float* row, Shape voxel, int length, float tolerance) {
    const float position = row[0] * voxel.z + row[1] * voxel.y + row[2] * voxel.x + row[3];
    const float clamped = fminf(fmaxf(position, 0.0f), length - 1.0f);
    const int below = int(clamped);
    return {below, min(below + 1, length - 1), clamped - below, fabsf(position - clamped) <= tolerance};
}

__device__ inline float mix(float a, float b, float fraction) { return a + (b - a) * fraction; }

__device__ inline float sample(const short* hu, Shape source, Affine map, Outside outside, Shape voxel) {
    const Neighbours z = locate(map.row[0], voxel, source.z, outside.tolerance);
    const Neighbours y = locate(map.row[1], voxel, source.y, outside.tolerance);
    const Neighbours x = locate(map.row[2], voxel, source.x, outside.tolerance);
    if (!(z.inside && y.inside && x.inside)) return outside.hu;

    const auto along_x = [&](int plane, int row) {
        const short* line = hu + (size_t(plane) * source.y + row) * source.x;
        return mix(line[x.below], line[x.above], x.fraction);
    };
    const auto along_y = [&](int plane) {
        return mix(along_x(plane, y.below), along_x(plane, y.above), y.fraction);
    };
    return mix(along_y(z.below), along_y(z.above), z.fraction);
}

__device__ inline Shape this_voxel() {
    const int y = blockIdx.y * blockDim.y + threadIdx.y;
    const int x = blockIdx.x * blockDim.x + threadIdx.x;
    return {int(blockIdx.z), y, x};
}

__device__ inline size_t offset(Shape shape, int channel, Shape voxel) {
    return ((size_t(channel) * shape.z + voxel.z) * shape.y + voxel.y) * shape.x + voxel.x;
}

extern "C" __global__ void resample(
    const short* __restrict__ hu, Shape source, Affine map, Outside outside,
    float* __restrict__ out, Shape target
) {
    const Shape voxel = this_voxel();
    if (voxel.y >= target.y || voxel.x >= target.x) return;
    out[offset(target, 0, voxel)] = sample(hu, source, map, outside, voxel);
}

extern "C" __global__ void resample_windows(
    const short* __restrict__ hu, Shape source, Affine map, Outside outside,
    __half* __restrict__ out, Shape target, const Window* __restrict__ windows, int channels
) {
    const Shape voxel = this_voxel();
    if (voxel.y >= target.y || voxel.x >= target.x) return;
    const float value = sample(hu, source, map, outside, voxel);
    for (int channel = 0; channel < channels; ++channel) {
        const Window window = windows[channel];
        const float scaled = (value - window.low) / (window.high - window.low);
        out[offset(target, channel, voxel)] = __float2half(fminf(fmaxf(scaled, 0.0f), 1.0f));
    }
}
