// Moving and converting elements of any dtype.

typedef unsigned long long Word;

// MXNet's ids.
enum DType { F32, F64, F16, U8, I32, I8, I64, BOOL, I16, U16, U32, U64, BF16 };

// Runs the statement with `Bits` as an integer of `size` bytes.
#define WITH_BITS(size, statement)                               \
    switch (size) {                                              \
        case 1: { typedef unsigned char Bits; statement; break; } \
        case 2: { typedef unsigned short Bits; statement; break; } \
        case 4: { typedef unsigned Bits; statement; break; }      \
        default: { typedef Word Bits; statement; }                \
    }

KERNEL(fill, void *output, Word count, int size, Word bits) {
    FOR_EACH(i, count) WITH_BITS(size, ((Bits *)output)[i] = Bits(bits))
}

KERNEL(copy, void *output, Walk to, const void *input, Walk from, unsigned count, int size) {
    FOR_EACH(i, count) {
        int target = to(i), source = from(i);
        WITH_BITS(size, ((Bits *)output)[target] = ((const Bits *)input)[source])
    }
}

// A float saturates on its way to an integer, and NaN becomes 0. Then it wraps, as an integer does.
__device__ inline long long whole(long long value, long long) { return value; }
__device__ inline long long whole(Word value, long long) { return value; }
__device__ inline long long whole(double value, long long most) {
    return value != value ? 0 : value >= double(most) ? most : value <= -double(most) - 1 ? -most - 1 : (long long)value;
}

template <class N> __device__ inline Word whole_word(N value) { return Word(value); }
__device__ inline Word whole_word(double value) {
    return value >= double(~Word(0)) ? ~Word(0) : value > 0 ? Word(value) : Word(whole(value, 0x7fffffffffffffff));
}

// A bfloat16 is the upper half of a float, rounded to the nearest even.
union FloatBits {
    unsigned bits;
    float value;
};

__device__ inline float from_bfloat16(unsigned short bits) { return FloatBits{unsigned(bits) << 16}.value; }

__device__ inline unsigned short to_bfloat16(float value) {
    FloatBits both;
    both.value = value;
    return value != value ? both.bits >> 16 | 0x40 : (both.bits + 0x7fff + (both.bits >> 16 & 1)) >> 16;
}

template <class N> __device__ inline void store(void *output, int dtype, Word i, N value) {
    switch (dtype) {
        case F32: ((float *)output)[i] = float(value); break;
        case F64: ((double *)output)[i] = double(value); break;
        case F16: ((Half *)output)[i] = Half(float(value)); break;
        case I32: ((int *)output)[i] = int(whole(value, 0x7fffffff)); break;
        case I64: ((long long *)output)[i] = whole(value, 0x7fffffffffffffff); break;
        case BF16: ((unsigned short *)output)[i] = to_bfloat16(float(value)); break;
        case I16:
        case U16: ((unsigned short *)output)[i] = (unsigned short)whole(value, 0x7fffffff); break;
        case U32: ((unsigned *)output)[i] = unsigned(whole(value, 0x7fffffffffffffff)); break;
        case U64: ((Word *)output)[i] = whole_word(value); break;
        case BOOL: ((unsigned char *)output)[i] = value != 0; break;
        default: ((unsigned char *)output)[i] = (unsigned char)whole(value, 0x7fffffff);
    }
}

KERNEL(cast, void *output, int to, const void *input, int from, Word count) {
    FOR_EACH(i, count) switch (from) {
        case F32: store<double>(output, to, i, ((const float *)input)[i]); break;
        case F64: store<double>(output, to, i, ((const double *)input)[i]); break;
        case F16: store<double>(output, to, i, float(((const Half *)input)[i])); break;
        case I32: store<long long>(output, to, i, ((const int *)input)[i]); break;
        case I8: store<long long>(output, to, i, ((const signed char *)input)[i]); break;
        case I64: store<long long>(output, to, i, ((const long long *)input)[i]); break;
        case BF16: store<double>(output, to, i, from_bfloat16(((const unsigned short *)input)[i])); break;
        case I16: store<long long>(output, to, i, ((const short *)input)[i]); break;
        case U16: store<long long>(output, to, i, ((const unsigned short *)input)[i]); break;
        case U32: store<long long>(output, to, i, ((const unsigned *)input)[i]); break;
        case U64: store<Word>(output, to, i, ((const Word *)input)[i]); break;
        default: store<long long>(output, to, i, ((const unsigned char *)input)[i]);
    }
}
