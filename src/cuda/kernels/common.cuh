// What every file of kernels starts with. No header is included, so NVRTC needs no toolkit.
// Every grid and block has one dimension, and no operator's array has 2^31 elements or more.

#ifdef __CUDACC_RTC__
#define KERNEL(name, ...) extern "C" __global__ void __launch_bounds__(THREADS) name(__VA_ARGS__)
#define INFINITY __int_as_float(0x7f800000)
#define NAN __int_as_float(0x7fc00000)

struct Half {
    unsigned short bits;

    Half() = default;
    __device__ explicit Half(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }

    __device__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};
#endif

// The upper half of a float, rounded to the nearest even.
struct BFloat16 {
    unsigned short bits;

    BFloat16() = default;

    __device__ explicit BFloat16(float value) {
#if __CUDA_ARCH__ >= 800
        asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value));
#else
        unsigned whole = __float_as_uint(value);
        bits = value != value ? 0x7fff : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
#endif
    }

    __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

typedef STORED T;
typedef COMPUTED Real;

#define FOR_EACH(index, count) \
    for (auto index = decltype(count)(blockIdx.x) * THREADS + threadIdx.x; index < count; index += gridDim.x * THREADS)

// Both give NaN if either operand is.
template <class N> __device__ inline N greater(N a, N b) { return a > b || a != a ? a : b; }
template <class N> __device__ inline N lesser(N a, N b) { return a < b || a != a ? a : b; }

// Where in an array each element of a row-major sequence lies. The innermost axis comes first.
struct Walk {
    static const int MOST_AXES = 8;
    long long start, rank, extents[MOST_AXES], strides[MOST_AXES];

    __device__ int operator()(unsigned index) const {
        int offset = start;
#pragma unroll
        for (int axis = 0; axis < MOST_AXES; axis++) {
            if (axis >= rank) break;
            unsigned extent = extents[axis], rest = axis + 1 < rank ? index / extent : 0;
            offset += int(index - rest * extent) * int(strides[axis]);
            index = rest;
        }
        return offset;
    }
};
