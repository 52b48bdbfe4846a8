// Elements of every dtype, converted as on the CPU, and the faults that their values can cause.

template <class A, class B> struct Same { static const bool holds = false; };
template <class A> struct Same<A, A> { static const bool holds = true; };

// The type in which an element is computed.
template <class E> __device__ inline long long widen(E value) { return value; }
__device__ inline Word widen(Word value) { return value; }
__device__ inline float widen(Half value) { return value; }
__device__ inline float widen(BFloat16 value) { return value; }
__device__ inline float widen(float value) { return value; }
__device__ inline double widen(double value) { return value; }

template <class E> struct Traits {
    typedef decltype(widen(E())) Wide;
    static const bool is_real = Same<Wide, float>::holds || Same<Wide, double>::holds;
};

template <class Whole, class N> __device__ inline Whole saturate(N value, Whole most) {
    return value != value ? 0 : value >= N(most) ? most : value <= -N(most) - 1 ? -most - 1 : Whole(value);
}

// A float saturates on its way to an integer of 32 or 64 bits, and NaN becomes 0. Then it wraps, as an integer does.
template <class To, class From> __device__ inline To convert(From stored) {
    auto value = widen(stored);
    if constexpr (Traits<To>::is_real) return To(typename Traits<To>::Wide(value));
    else if constexpr (Same<To, bool>::holds) return value != 0;
    else if constexpr (!Traits<From>::is_real) return To(value);
    else if constexpr (Same<To, Word>::holds)
        return value >= 0x1p64f ? ~Word(0) : value > 0 ? Word(value) : Word(saturate(value, 0x7fffffffffffffffLL));
    else if constexpr (sizeof(To) == 8 || Same<To, unsigned>::holds) return To(saturate(value, 0x7fffffffffffffffLL));
    else return To(saturate(value, 0x7fffffff));
}

// Calls `use` with an element of the dtype that has this id of MXNet's.
template <class Use> __device__ inline auto with_dtype(int dtype, Use use) {
    switch (dtype) {
        case 0: return use(float());
        case 1: return use(double());
        case 2: return use(Half());
        case 3: return use((unsigned char)0);
        case 4: return use(int());
        case 5: return use((signed char)0);
        case 6: return use(0LL);
        case 7: return use(bool());
        case 8: return use(short());
        case 9: return use((unsigned short)0);
        case 10: return use(unsigned());
        case 11: return use(Word());
        default: return use(BFloat16());
    }
}

struct alignas(16) TwoWords {
    Word low, high;

    TwoWords() = default;
    __device__ explicit TwoWords(Word both) : low(both), high(both) {}
};

// Runs the statement with `Bits` as a type of `size` bytes.
#define WITH_BITS(size, ...)                                         \
    switch (size) {                                                  \
        case 1: { typedef unsigned char Bits; __VA_ARGS__; break; }  \
        case 2: { typedef unsigned short Bits; __VA_ARGS__; break; } \
        case 4: { typedef unsigned Bits; __VA_ARGS__; break; }       \
        case 8: { typedef Word Bits; __VA_ARGS__; break; }           \
        default: { typedef TwoWords Bits; __VA_ARGS__; }             \
    }

// The first fault of a lane's work is noted in the host's memory, for faults.rs. The kernel goes on with a safe value.
struct Faults {
    enum Kind { NONE, INDEX, DIVISION };
    struct Record {
        unsigned kind, culprit;
        long long index, extent;
    } *record;
    Word culprit;

    __device__ void note(Kind kind, long long index, long long extent) const {
        if (*(volatile unsigned *)&record->kind != NONE || atomicCAS(&record->kind, NONE, kind) != NONE) return;
        record->culprit = unsigned(culprit), record->index = index, record->extent = extent;
    }
};
