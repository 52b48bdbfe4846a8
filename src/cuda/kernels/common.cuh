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
typedef unsigned long long Word;

const unsigned WARP = 32, ALL_LANES = ~0u;

#define FOR_EACH(index, count) \
    for (auto index = decltype(count)(blockIdx.x) * THREADS + threadIdx.x; index < count; index += gridDim.x * THREADS)

// Both give NaN if either operand is.
template <class N> __device__ inline N greater(N a, N b) { return a > b || a != a ? a : b; }
template <class N> __device__ inline N lesser(N a, N b) { return a < b || a != a ? a : b; }

// A product that is rounded, whatever is added to it.
__device__ inline float product(float a, float b) { return __fmul_rn(a, b); }
__device__ inline double product(double a, double b) { return __dmul_rn(a, b); }

// Neighbours that one instruction moves. Every array starts at a multiple of 16 bytes.
template <class E, int N> struct alignas(sizeof(E) * N < 16 ? sizeof(E) * N : 16) Pack {
    E at[N];

    __device__ static Pack load(const E *start) { return *reinterpret_cast<const Pack *>(start); }
    __device__ void store(E *start) const { *reinterpret_cast<Pack *>(start) = *this; }
};

// The elements of the widest pack.
const int LANES = 16 / sizeof(T);

// Divides numbers below 2^31 by a multiplication.
struct Divisor {
    unsigned value, multiplier, shift;

    __device__ unsigned into(unsigned number) const { return (__umulhi(number, multiplier) + number) >> shift; }

    // Gives the remainder, and leaves the quotient in `number`.
    __device__ unsigned take_from(unsigned &number) const {
        unsigned quotient = into(number), rest = number - quotient * value;
        number = quotient;
        return rest;
    }
};

// Where in an array each element of a row-major sequence lies. The innermost axis comes first.
struct Walk {
    static const int MOST_AXES = 8;
    int start, rank;
    struct {
        Divisor extent;
        int stride;
    } axes[MOST_AXES];

    __device__ int operator()(unsigned index) const {
        int offset = start;
#pragma unroll
        for (int axis = 0; axis < MOST_AXES; axis++) {
            if (axis + 1 >= rank) return offset + int(index) * axes[axis].stride;
            offset += int(axes[axis].extent.take_from(index)) * axes[axis].stride;
        }
        return offset;
    }
};
