"""The examples' algorithms in CUDA C++, for CuPy's `RawKernel`.

They check no bounds, index in 32 bits, and take only contiguous arrays.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

BLOCK_1D = (256,)
BLOCK_2D = (32, 8)

HEAT = """
__device__ __forceinline__ float diffuse(
    float rate, float here, float above, float below, float left, float right
) {
    return fmaf(rate, fmaf(here, -4.0f, (above + below) + (left + right)), here);
}

extern "C" __global__ void step(
    float rate, const float* __restrict__ old, float* __restrict__ out, int height, int width
) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    int row = y * width;
    out[row + x] = diffuse(
        rate, old[row + x],
        old[max(y - 1, 0) * width + x], old[min(y + 1, height - 1) * width + x],
        old[row + max(x - 1, 0)], old[row + min(x + 1, width - 1)]);
}

extern "C" __global__ void step_by_four(
    float rate, const float4* __restrict__ old, float4* __restrict__ out, int height, int vectors
) {
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= vectors || y >= height) return;
    float4 here = old[y * vectors + x];
    float4 above = old[max(y - 1, 0) * vectors + x];
    float4 below = old[min(y + 1, height - 1) * vectors + x];
    const float* row = reinterpret_cast<const float*>(old + y * vectors);
    float first = row[max(4 * x - 1, 0)], last = row[min(4 * x + 4, 4 * vectors - 1)];
    out[y * vectors + x] = make_float4(
        diffuse(rate, here.x, above.x, below.x, first, here.y),
        diffuse(rate, here.y, above.y, below.y, here.x, here.z),
        diffuse(rate, here.z, above.z, below.z, here.y, here.w),
        diffuse(rate, here.w, above.w, below.w, here.z, last));
}
"""

# `D`, the number of coordinates, must be defined before this source.
KMEANS = """
extern "C" __global__ void assign(
    const float4* __restrict__ points, const float4* __restrict__ centres,
    unsigned* __restrict__ labels, float* __restrict__ distances, int count, int clusters
) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float4 point[D / 4];
    #pragma unroll
    for (int v = 0; v < D / 4; v++) point[v] = points[i * (D / 4) + v];

    unsigned nearest = 0;
    float least = __int_as_float(0x7f800000);
    for (int number = 0; number < clusters; number++) {
        const float4* centre = centres + number * (D / 4);
        float square = 0.0f;
        #pragma unroll
        for (int v = 0; v < D / 4; v++) {
            float4 a = point[v], b = centre[v];
            square = fmaf(a.x - b.x, a.x - b.x, square);
            square = fmaf(a.y - b.y, a.y - b.y, square);
            square = fmaf(a.z - b.z, a.z - b.z, square);
            square = fmaf(a.w - b.w, a.w - b.w, square);
        }
        if (square < least) {
            nearest = number;
            least = square;
        }
    }
    labels[i] = nearest;
    distances[i] = least;
}

extern "C" __global__ void gather(
    const float* __restrict__ points, const unsigned* __restrict__ labels,
    float* __restrict__ sums, unsigned* __restrict__ counts, int count
) {
    unsigned end = count * D, threads = gridDim.x * blockDim.x;
    for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < end; i += threads) {
        unsigned label = labels[i / D], axis = i % D;
        atomicAdd(&sums[label * D + axis], points[i]);
        if (axis == 0) atomicAdd(&counts[label], 1u);
    }
}

extern "C" __global__ void recentre(
    const float* __restrict__ sums, const unsigned* __restrict__ counts,
    float* __restrict__ centres, int clusters
) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < clusters * D && counts[i / D] > 0) centres[i] = sums[i] / counts[i / D];
}
"""

BLUR = """
extern "C" __global__ void blur(
    const uchar3* __restrict__ image, uchar3* __restrict__ out, int height, int width
) {
    const unsigned weights[5] = {1, 4, 6, 4, 1};
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    if (x >= width || y >= height) return;
    unsigned red = 128, green = 128, blue = 128;
    #pragma unroll
    for (int down = -2; down <= 2; down++) {
        int row = min(max(y + down, 0), height - 1) * width;
        #pragma unroll
        for (int across = -2; across <= 2; across++) {
            uchar3 pixel = image[row + min(max(x + across, 0), width - 1)];
            unsigned weight = weights[down + 2] * weights[across + 2];
            red += weight * pixel.x;
            green += weight * pixel.y;
            blue += weight * pixel.z;
        }
    }
    out[y * width + x] = make_uchar3(red / 256, green / 256, blue / 256);
}
"""

OPTION_PRICE = """
__device__ __forceinline__ uint4 philox(uint4 counter, unsigned key_low, unsigned key_high) {
    #pragma unroll
    for (int i = 0; i < 10; i++) {
        unsigned long long a = 0xd2511f53ull * counter.x, c = 0xcd9e8d57ull * counter.z;
        counter = make_uint4(
            (unsigned)(c >> 32) ^ counter.y ^ key_low, (unsigned)c,
            (unsigned)(a >> 32) ^ counter.w ^ key_high, (unsigned)a);
        key_low += 0x9e3779b9u;
        key_high += 0xbb67ae85u;
    }
    return counter;
}

__device__ __forceinline__ float uniform(unsigned word) {
    return (word >> 8) * (1.0f / 16777216.0f);
}

__device__ __forceinline__ float2 normal_pair(unsigned far, unsigned around) {
    float radius = sqrtf(-2.0f * logf(1.0f - uniform(far))), sine, cosine;
    __sincosf((uniform(around) - 0.5f) * 6.28318530718f, &sine, &cosine);
    return make_float2(radius * cosine, radius * sine);
}

extern "C" __global__ void estimate(
    unsigned long long seed, unsigned rounds, float spot, float strike, float rate,
    float volatility, float years, float* __restrict__ estimates, int count
) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float drift = (rate - 0.5f * volatility * volatility) * years;
    float spread = volatility * sqrtf(years), payoffs = 0.0f;
    for (unsigned block = 0; block < rounds; block++) {
        uint4 words = philox(make_uint4(block, 0, i, 0), (unsigned)seed, (unsigned)(seed >> 32));
        float2 first = normal_pair(words.x, words.y), second = normal_pair(words.z, words.w);
        const float shocks[4] = {first.x, first.y, second.x, second.y};
        #pragma unroll
        for (int k = 0; k < 4; k++) {
            payoffs += fmaxf(spot * __expf(fmaf(spread, shocks[k], drift)) - strike, 0.0f);
        }
    }
    estimates[i] = expf(-rate * years) / (4.0f * rounds) * payoffs;
}
"""


def launcher(kernel: Any, threads: Sequence[int], *arguments: Any) -> Callable[[], object]:
    """Returns a launch with at least this many threads along x, or along x and y."""
    block = BLOCK_1D if len(threads) == 1 else BLOCK_2D
    grid = tuple(-(-total // each) for total, each in zip(threads, block, strict=True))
    return partial(kernel, grid, block, arguments)
