// One round of relaxing every edge of a graph, as in Bellman and Ford's algorithm. See graphs.py.

// Doubles that are not negative sort as their bits do, and CUDA has an atomic minimum only for integers.
__device__ inline void lower(double* cost, double offer, int* changed) {
    if (offer < *cost) {
        atomicMin(reinterpret_cast<unsigned long long*>(cost), __double_as_longlong(offer));
        *changed = 1;
    }
}

// A path costs the sum of its weights, or with `greatest` the greatest of them. Costs only fall, so the
// order of the threads decides how many rounds it takes, but not where they end.
extern "C" __global__ void relax(
    const int* __restrict__ pairs, const double* __restrict__ weights, int edges, bool greatest,
    double* costs, int* changed
) {
    const int edge = blockIdx.x * blockDim.x + threadIdx.x;
    if (edge >= edges) return;

    double *first = costs + pairs[edge], *second = costs + pairs[edges + edge];
    const auto across = [&](double cost) { return greatest ? fmax(cost, weights[edge]) : cost + weights[edge]; };
    lower(second, across(*first), changed);
    lower(first, across(*second), changed);
}
