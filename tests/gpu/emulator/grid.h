// What the kernels' source needs to build for the host. A block's threads are coroutines. A warp runs on its own until
// it meets the block's barrier, and warps and lanes take their turns in changing order, which exposes a missing one.

// The checked longjmp refuses to change stacks, and C++'s <cmath> would take longer to compile than a kernel does.
#undef _FORTIFY_SOURCE
#define _GLIBCXX_INCLUDE_NEXT_C_HEADERS
#include <math.h>
#include <setjmp.h>
#include <stdlib.h>
#include <ucontext.h>

#include <utility>

#include "kernel.h"

#define __device__
#define __forceinline__ inline
#define __noinline__
#define __shared__ static

#define OF_ONE(name) inline float name(float x) { return name##f(x); }
#define OF_TWO(name) inline float name(float x, float y) { return name##f(x, y); }
OF_ONE(fabs) OF_ONE(sqrt) OF_ONE(cbrt) OF_ONE(ceil) OF_ONE(floor) OF_ONE(trunc) OF_ONE(round) OF_ONE(rint) OF_ONE(exp)
OF_ONE(expm1) OF_ONE(log) OF_ONE(log2) OF_ONE(log10) OF_ONE(log1p) OF_ONE(sin) OF_ONE(cos) OF_ONE(tan) OF_ONE(asin)
OF_ONE(acos) OF_ONE(atan) OF_ONE(sinh) OF_ONE(cosh) OF_ONE(tanh) OF_ONE(asinh) OF_ONE(acosh) OF_ONE(atanh) OF_ONE(erf)
OF_ONE(tgamma) OF_ONE(lgamma) OF_TWO(pow) OF_TWO(hypot) OF_TWO(fmod) OF_TWO(fmin) OF_TWO(fmax)
#define __expf expf

struct Half {
    _Float16 bits;

    Half() = default;
    explicit Half(float value) : bits(value) {}
    operator float() const { return bits; }
};

inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }
inline long long __double_as_longlong(double value) { return __builtin_bit_cast(long long, value); }
inline float __fmul_rn(float a, float b) { return a * b; }
inline double __dmul_rn(double a, double b) { return a * b; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }

inline unsigned atomicAdd(unsigned *target, unsigned value) { return std::exchange(*target, *target + value); }
inline unsigned atomicMax(unsigned *target, unsigned value) { return std::exchange(*target, *target > value ? *target : value); }
inline unsigned atomicCAS(unsigned *target, unsigned expected, unsigned value) {
    return std::exchange(*target, *target == expected ? value : *target);
}

static struct {
    unsigned x;
} threadIdx, blockIdx, gridDim;

namespace grid {
const unsigned LANES = 32;

enum State { UNBORN, ENDED, WAITS_FOR_WARP, WAITS_FOR_BLOCK };

struct Thread {
    State state;
    // What it offered its warp, in turns: a lane may offer again before another has read the last.
    unsigned exchanges;
    unsigned long long offers[2];
    jmp_buf place;
};

static Thread threads[1024];
// The odd size spreads the stacks' tops over the cache.
static char stacks[1024][(32 << 10) + 320];
static jmp_buf scheduler;
static void (*body)();
static const void **arguments;

static void wait(State state) {
    threads[threadIdx.x].state = state;
    if (!_setjmp(threads[threadIdx.x].place)) _longjmp(scheduler, 1);
}

// Only a thread's birth goes through ucontext, whose switches each cost a system call.
static State resume(unsigned thread) {
    threadIdx.x = thread;
    if (_setjmp(scheduler)) return threads[threadIdx.x].state;
    if (threads[threadIdx.x].state != UNBORN) _longjmp(threads[threadIdx.x].place, 1);
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[threadIdx.x];
    context.uc_stack.ss_size = sizeof stacks[0];
    makecontext(&context, +[] { for (;;) body(), wait(ENDED); }, 0);
    setcontext(&context);
    abort();
}

// Takes each of `count` to its next stop, which must be of the same kind for all.
template <class Run> State in_step(unsigned count, bool descends, Run run) {
    State first = run(descends ? count - 1 : 0);
    for (unsigned turn = 1; turn < count; turn++)
        if (run(descends ? count - 1 - turn : turn) != first) abort();
    return first;
}

static void run_block(unsigned count) {
    auto run_warp = [](unsigned warp) {
        for (bool descends = warp % 2;; descends = !descends) {
            State state = in_step(LANES, descends, [=](unsigned lane) { return resume(warp * LANES + lane); });
            if (state != WAITS_FOR_WARP) return state;
        }
    };
    if (count % LANES || count > 1024) abort();
    for (bool descends = blockIdx.x % 2; in_step(count / LANES, descends, run_warp) != ENDED;) descends = !descends;
}

// Gives a function from a lane to what that offered.
inline auto exchange(unsigned mask, unsigned long long offer) {
    if (mask != ~0u) abort();
    unsigned turn = threads[threadIdx.x].exchanges++ % 2;
    threads[threadIdx.x].offers[turn] = offer;
    wait(WAITS_FOR_WARP);
    return [turn](unsigned lane) { return threads[threadIdx.x / LANES * LANES + lane % LANES].offers[turn]; };
}

template <class... Parameters, size_t... at> void call(void (*function)(Parameters...), std::index_sequence<at...>) {
    function(*static_cast<const Parameters *>(arguments[at])...);
}

template <auto function, class... Parameters> constexpr Kernel describe(void (*)(Parameters...)) {
    static_assert((sizeof(Parameters) + ...) + 8 * sizeof...(Parameters) <= 4096);
    return {{sizeof(Parameters)...}, [](unsigned blocks, unsigned count, const void **given) {
                body = [] { call(function, std::index_sequence_for<Parameters...>()); };
                arguments = given;
                // Backwards, so that nothing can count on the order of a loop.
                for (gridDim.x = blockIdx.x = blocks; blockIdx.x-- > 0;) run_block(count);
            }};
}
}  // namespace grid

inline void __syncthreads() { grid::wait(grid::WAITS_FOR_BLOCK); }
inline void __syncwarp() { grid::wait(grid::WAITS_FOR_WARP); }

template <class N> N __shfl_sync(unsigned mask, N value, unsigned lane) {
    unsigned long long bits = 0;
    __builtin_memcpy(&bits, &value, sizeof value);
    bits = grid::exchange(mask, bits)(lane);
    __builtin_memcpy(&value, &bits, sizeof value);
    return value;
}

template <class N> N __shfl_xor_sync(unsigned mask, N value, unsigned flips) { return __shfl_sync(mask, value, threadIdx.x ^ flips); }

inline unsigned __ballot_sync(unsigned mask, bool holds) {
    auto offered = grid::exchange(mask, holds);
    unsigned votes = 0;
    for (unsigned lane = 0; lane < grid::LANES; lane++) votes |= offered(lane) << lane;
    return votes;
}

#define KERNEL(name, ...)                                                                                   \
    static void run_##name(__VA_ARGS__);                                                                    \
    extern "C" [[gnu::visibility("default")]] const Kernel kernel_##name = grid::describe<run_##name>(run_##name); \
    static void run_##name(__VA_ARGS__)
