// The kernel and its launch. No torch header is included, so nvcc takes seconds.
__global__ void axpy_kernel(float a, const float* x, float* y, long n) {
    long i = blockIdx.x * (long)blockDim.x + threadIdx.x;
    if (i < n) y[i] += a * x[i];
}

// Returns CUDA's message, or null after a good launch.
const char* launch_axpy(float a, const float* x, float* y, long n) {
    axpy_kernel<<<(n + 255) / 256, 256>>>(a, x, y, n);
    cudaError_t status = cudaGetLastError();
    return status == cudaSuccess ? nullptr : cudaGetErrorString(status);
}
