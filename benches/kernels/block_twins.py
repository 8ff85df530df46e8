"""Tuned twins of the examples on tiles. They check no bounds, and take contiguous arrays."""

# A block of 32 x 8 moves a square of 64, whose side must divide the matrix's.
TRANSPOSE = """
extern "C" __global__ void __launch_bounds__(256) transpose(
    const float* __restrict__ x, float* __restrict__ out, int rows, int columns
) {
    __shared__ float square[64][65];
    int left = 64 * blockIdx.x, top = 64 * blockIdx.y;
    #pragma unroll
    for (int k = 0; k < 16; k++) {
        int j = threadIdx.y + k / 2 * 8, i = threadIdx.x + k % 2 * 32;
        square[j][i] = x[(top + j) * columns + left + i];
    }
    __syncthreads();
    #pragma unroll
    for (int k = 0; k < 16; k++) {
        int j = threadIdx.y + k / 2 * 8, i = threadIdx.x + k % 2 * 32;
        out[(left + j) * rows + top + i] = square[i][j];
    }
}
"""

# A block of 32 x 8 makes 64 rows of 32 pixels, and a thread keeps a column of eight in registers.
CONVOLUTION = """
__constant__ float WEIGHTS[7][7] = {%s};

extern "C" __global__ void __launch_bounds__(256) convolve(
    const float* __restrict__ image, float* __restrict__ out, int height, int width
) {
    __shared__ float window[70 * 38];
    int left = 32 * blockIdx.x, top = 64 * blockIdx.y;
    #pragma unroll
    for (int round = 0; round < 11; round++) {
        int at = 256 * round + 32 * threadIdx.y + threadIdx.x;
        int y = min(max(top + at / 38 - 3, 0), height - 1);
        int x = min(max(left + at %% 38 - 3, 0), width - 1);
        if (at < 70 * 38) window[at] = image[y * width + x];
    }
    __syncthreads();
    float sums[8] = {};
    #pragma unroll
    for (int i = 0; i < 7; i++) {
        float column[14];
        #pragma unroll
        for (int j = 0; j < 14; j++) {
            column[j] = window[(8 * threadIdx.y + j) * 38 + threadIdx.x + i];
        }
        #pragma unroll
        for (int k = 0; k < 8 * 7; k++) sums[k / 7] += WEIGHTS[k %% 7][i] * column[k / 7 + k %% 7];
    }
    #pragma unroll
    for (int k = 0; k < 8; k++) {
        int y = top + 8 * threadIdx.y + k, x = left + threadIdx.x;
        if (y < height && x < width) out[y * width + x] = sums[k];
    }
}
"""

# Each block counts in shared memory. The number of samples must be a multiple of four.
HISTOGRAM = """
extern "C" __global__ void __launch_bounds__(256) histogram(
    const float4* __restrict__ samples, float low, float scale, unsigned* bins, int vectors
) {
    __shared__ unsigned own[256];
    own[threadIdx.x] = 0;
    __syncthreads();
    for (int i = 256 * blockIdx.x + threadIdx.x; i < vectors; i += 256 * gridDim.x) {
        float4 vector = samples[i];
        float four[4] = {vector.x, vector.y, vector.z, vector.w};
        #pragma unroll
        for (int k = 0; k < 4; k++) {
            float bin = (four[k] - low) * scale;
            if (bin >= 0 && bin < 256) atomicAdd(&own[(unsigned)bin], 1);
        }
    }
    __syncthreads();
    atomicAdd(&bins[threadIdx.x], own[threadIdx.x]);
}
"""
