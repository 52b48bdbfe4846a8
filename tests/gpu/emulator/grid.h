// What the kernels' source needs to build for the host. A block's threads are coroutines that switch at barriers.

#include <math.h>
#include <stdlib.h>
#include <ucontext.h>

#include <utility>

#include "kernel.h"

#define __device__
#define __shared__ static

struct Half {
    _Float16 bits;

    Half() = default;
    explicit Half(float value) : bits(value) {}
    operator float() const { return bits; }
};

inline unsigned __float_as_uint(float value) { return __builtin_bit_cast(unsigned, value); }
inline float __uint_as_float(unsigned bits) { return __builtin_bit_cast(float, bits); }

static struct {
    unsigned x;
} threadIdx, blockIdx, gridDim;

namespace grid {
struct Thread {
    ucontext_t context;
    bool has_ended;
    char stack[32 << 10];
};

static Thread threads[1024];
static ucontext_t scheduler;
static void (*body)();
static const void **arguments;
static bool may_wait;

static void resume(unsigned thread) {
    threadIdx.x = thread;
    swapcontext(&scheduler, &threads[thread].context);
}

static void start(unsigned index) {
    Thread &thread = threads[index];
    getcontext(&thread.context);
    thread.context.uc_stack.ss_sp = thread.stack;
    thread.context.uc_stack.ss_size = sizeof thread.stack;
    thread.context.uc_link = &scheduler;
    thread.has_ended = false;
    makecontext(&thread.context, +[] { body(), threads[threadIdx.x].has_ended = true; }, 0);
    resume(index);
}

// All threads must meet the same barriers, so the first shows whether the others need to be coroutines.
static void run_block(unsigned count) {
    may_wait = true;
    start(0);
    may_wait = !threads[0].has_ended;
    for (unsigned thread = 1; thread < count; thread++) may_wait ? start(thread) : (threadIdx.x = thread, body());
    // Each round goes the other way, which exposes a missing barrier.
    for (bool descends = true; may_wait; descends = !descends) {
        for (unsigned thread = 0; thread < count; thread++)
            if (threads[thread].has_ended != threads[0].has_ended) abort();
        if (threads[0].has_ended) return;
        for (unsigned turn = 0; turn < count; turn++) resume(descends ? count - 1 - turn : turn);
    }
}

template <class... Parameters, size_t... at> void call(void (*function)(Parameters...), std::index_sequence<at...>) {
    function(*static_cast<const Parameters *>(arguments[at])...);
}

template <auto function, class... Parameters> constexpr Kernel describe(void (*)(Parameters...)) {
    return {{sizeof(Parameters)...}, [](unsigned blocks, unsigned count, const void **given) {
                body = [] { call(function, std::index_sequence_for<Parameters...>()); };
                arguments = given;
                for (gridDim.x = blocks, blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) run_block(count);
            }};
}
}  // namespace grid

inline void __syncthreads() {
    if (!grid::may_wait) abort();
    swapcontext(&grid::threads[threadIdx.x].context, &grid::scheduler);
}

#define KERNEL(name, ...)                                                                                   \
    static void run_##name(__VA_ARGS__);                                                                    \
    extern "C" [[gnu::visibility("default")]] const Kernel kernel_##name = grid::describe<run_##name>(run_##name); \
    static void run_##name(__VA_ARGS__)
