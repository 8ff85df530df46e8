"""The twins of science.rs. They check no bounds, index in 32 bits, and take contiguous arrays."""

SPMV = """
extern "C" __global__ void spmv(
    const int* __restrict__ starts, const int* __restrict__ columns,
    const double* __restrict__ values, const double* __restrict__ x, double* __restrict__ out,
    int rows
) {
    int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    double sum = 0.0;
    for (int entry = starts[row], end = starts[row + 1]; entry < end; entry++) {
        sum += values[entry] * x[columns[entry]];
    }
    out[row] = sum;
}
"""

STENCILS = """
#define STENCIL_PARAMETERS float w0, float w1, float w2, float w3, float w4, \\
    const float* __restrict__ u, float* __restrict__ out, int depth, int height, int width

template <int RANK, int RADIUS> __device__ __forceinline__ void star(STENCIL_PARAMETERS) {
    const float weights[5] = {w0, w1, w2, w3, w4};
    int x = blockIdx.x * blockDim.x + threadIdx.x, y = blockIdx.y * blockDim.y + threadIdx.y;
    int z = RANK == 3 ? blockIdx.z : 0;
    if (x >= width || y >= height) return;
    auto at = [&](int k, int j, int i) { return u[(k * height + j) * width + i]; };
    float sum = w0 * at(z, y, x);
    #pragma unroll
    for (int d = 1; d <= RADIUS; d++) {
        float ring = at(z, max(y - d, 0), x) + at(z, min(y + d, height - 1), x)
            + at(z, y, max(x - d, 0)) + at(z, y, min(x + d, width - 1));
        if (RANK == 3) ring += at(max(z - d, 0), y, x) + at(min(z + d, depth - 1), y, x);
        sum += weights[d] * ring;
    }
    out[(z * height + y) * width + x] = sum;
}

#define STAR(RANK, RADIUS) extern "C" __global__ void star_##RANK##d_##RADIUS(STENCIL_PARAMETERS) \\
    { star<RANK, RADIUS>(w0, w1, w2, w3, w4, u, out, depth, height, width); }
STAR(2, 1) STAR(2, 4) STAR(3, 1) STAR(3, 4)

// Radius 1. A thread takes four cells along x, and keeps them in registers through eight planes.
// The width must be a multiple of four.
extern "C" __global__ void march_by_four(STENCIL_PARAMETERS) {
    int x = 4 * (blockIdx.x * blockDim.x + threadIdx.x), y = blockIdx.y * blockDim.y + threadIdx.y;
    int first = 8 * blockIdx.z;
    if (x >= width || y >= height) return;
    auto four = [&](int k, int j) { return *(const float4*)(u + (k * height + j) * width + x); };
    float4 back = four(max(first - 1, 0), y), here = four(first, y);
    #pragma unroll
    for (int step = 0; step < 8; step++) {
        // Clamping the plane, and not leaving the loop, lets the loads of all steps go out early.
        int z = min(first + step, depth - 1), row = (z * height + y) * width;
        float4 front = four(min(z + 1, depth - 1), y);
        float4 up = four(z, max(y - 1, 0)), down = four(z, min(y + 1, height - 1));
        float left = u[row + max(x - 1, 0)], right = u[row + min(x + 4, width - 1)];
        float4 sum = make_float4(
            w0 * here.x + w1 * (back.x + front.x + up.x + down.x + left + here.y),
            w0 * here.y + w1 * (back.y + front.y + up.y + down.y + here.x + here.z),
            w0 * here.z + w1 * (back.z + front.z + up.z + down.z + here.y + here.w),
            w0 * here.w + w1 * (back.w + front.w + up.w + down.w + here.z + right));
        if (first + step < depth) *(float4*)(out + row + x) = sum;
        back = here;
        here = front;
    }
}

// Radius 4. A block of 32 x 16 goes through 64 planes. The current plane is in shared memory, and
// each thread has its neighbours along z in registers.
extern "C" __global__ void __launch_bounds__(512) march_with_tile(STENCIL_PARAMETERS) {
    __shared__ float tile[16 + 8][32 + 8];
    const float weights[5] = {w0, w1, w2, w3, w4};
    int i = threadIdx.x, j = threadIdx.y;
    int x = 32 * blockIdx.x + i, y = 16 * blockIdx.y + j, first = 64 * blockIdx.z;
    auto in_plane = [&](int down, int across) {
        return min(max(y + down, 0), height - 1) * width + min(max(x + across, 0), width - 1);
    };
    int own = in_plane(0, 0), above = in_plane(-4, 0), below = in_plane(16, 0);
    int left = in_plane(0, -4), right = in_plane(0, 32), area = height * width;
    float line[9];
    #pragma unroll
    for (int k = 1; k < 9; k++) line[k] = u[min(max(first + k - 5, 0), depth - 1) * area + own];
    for (int z = first; z < min(first + 64, depth); z++) {
        #pragma unroll
        for (int k = 0; k < 8; k++) line[k] = line[k + 1];
        line[8] = u[min(z + 4, depth - 1) * area + own];
        __syncthreads();
        tile[j + 4][i + 4] = line[4];
        if (j < 4) {
            tile[j][i + 4] = u[z * area + above];
            tile[j + 20][i + 4] = u[z * area + below];
        }
        if (i < 4) {
            tile[j + 4][i] = u[z * area + left];
            tile[j + 4][i + 36] = u[z * area + right];
        }
        __syncthreads();
        float sum = w0 * line[4];
        #pragma unroll
        for (int d = 1; d <= 4; d++) {
            sum += weights[d] * (line[4 - d] + line[4 + d] + tile[j + 4 - d][i + 4]
                + tile[j + 4 + d][i + 4] + tile[j + 4][i + 4 - d] + tile[j + 4][i + 4 + d]);
        }
        if (x < width && y < height) out[z * area + own] = sum;
    }
}
"""

N_BODY = """
__device__ __forceinline__ void attract(float4& sum, float4 own, float4 other, float softening) {
    float dx = other.x - own.x, dy = other.y - own.y, dz = other.z - own.z;
    float inverse = rsqrtf(softening + dx * dx + dy * dy + dz * dz);
    float pull = other.w * inverse * inverse * inverse;
    sum.x += pull * dx;
    sum.y += pull * dy;
    sum.z += pull * dz;
}

extern "C" __global__ void n_body(
    float softening, const float4* __restrict__ bodies, float4* __restrict__ out, int count
) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    float4 own = bodies[i], sum = make_float4(0, 0, 0, 0);
    for (int j = 0; j < count; j++) attract(sum, own, bodies[j], softening);
    out[i] = sum;
}

// The block's 256 threads share each tile of bodies. Bodies without mass fill the last tile.
extern "C" __global__ void __launch_bounds__(256) n_body_with_tiles(
    float softening, const float4* __restrict__ bodies, float4* __restrict__ out, int count
) {
    __shared__ float4 tile[256];
    int i = 256 * blockIdx.x + threadIdx.x;
    float4 own = bodies[min(i, count - 1)], sum = make_float4(0, 0, 0, 0);
    for (int first = 0; first < count; first += 256) {
        int j = first + threadIdx.x;
        tile[threadIdx.x] = j < count ? bodies[j] : make_float4(0, 0, 0, 0);
        __syncthreads();
        #pragma unroll 16
        for (int k = 0; k < 256; k++) attract(sum, own, tile[k], softening);
        __syncthreads();
    }
    if (i < count) out[i] = sum;
}
"""

SOURCE = SPMV + STENCILS + N_BODY
