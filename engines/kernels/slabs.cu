// Slabs out of a volume along any axis, and their answers back in. See slabs.py.
#include <cuda_fp16.h>

// Along the slices, their rows and their columns, whichever axes of the volume those are.
struct Triple { int slice, row, column; };

__device__ inline size_t offset(Triple strides, int slice, int row, int column) {
    return size_t(slice) * strides.slice + size_t(row) * strides.row + size_t(column) * strides.column;
}

__device__ inline Triple dense(Triple shape) { return {shape.row * shape.column, shape.column, 1}; }

__device__ inline Triple thread() {
    return {int(blockIdx.z), int(blockIdx.y * blockDim.y + threadIdx.y), int(blockIdx.x * blockDim.x + threadIdx.x)};
}

extern "C" __global__ void gather_slabs(
    const __half* __restrict__ volume, Triple shape, Triple strides, int first,
    __half* __restrict__ out, Triple tile, int slab
) {
    const Triple at = thread();
    if (at.row >= tile.row || at.column >= tile.column) return;

    const bool inside = at.row < shape.row && at.column < shape.column;
    for (int channel = 0; channel < slab; ++channel) {
        const int wanted = first + at.slice + channel - slab / 2;
        const int slice = wanted < 0 ? 0 : min(wanted, shape.slice - 1);
        out[offset(dense(tile), channel * tile.slice + at.slice, at.row, at.column)] =
            inside ? volume[offset(strides, slice, at.row, at.column)] : __float2half(0.0f);
    }
}

extern "C" __global__ void merge_maximum(
    const __half* __restrict__ answers, Triple tile, int first, float threshold,
    Triple shape, Triple strides, float* __restrict__ probability, bool* __restrict__ mask
) {
    const Triple at = thread();
    if (first + at.slice >= shape.slice || at.row >= shape.row || at.column >= shape.column) return;

    const size_t voxel = offset(strides, first + at.slice, at.row, at.column);
    const float answer = __half2float(answers[offset(dense(tile), at.slice, at.row, at.column)]);
    const float old = probability[voxel];
    const float most = answer > old || answer != answer ? answer : old;  // fmaxf would hide a NaN
    probability[voxel] = most;
    mask[voxel] = most >= threshold;
}
