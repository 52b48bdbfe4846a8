// What element-wise kernels are made of, the generated ones included.

template <int N> struct Width {};

// Calls `compute` for the first `packs` runs of N elements, and then for each element that is left.
template <int N, class Compute> __device__ inline void each_pack(unsigned count, unsigned packs, Compute compute) {
    FOR_EACH(i, packs) compute(Width<N>(), i * N);
    unsigned rest = count - packs * N;
    FOR_EACH(i, rest) compute(Width<1>(), packs * N + i);
}

// Within a pack, an operand either has neighbouring elements or repeats one.
template <int N, class E> __device__ inline Pack<E, N> load(Width<N>, const E *data, const Walk &walk, unsigned first) {
    data += walk(first);
    if (N == 1 || walk.axes[0].stride != 0) return Pack<E, N>::load(data);
    Pack<E, N> pack;
    E repeated = *data;
#pragma unroll
    for (int lane = 0; lane < N; lane++) pack.at[lane] = repeated;
    return pack;
}

template <int N, class E, class Element> __device__ inline void store(Width<N>, E *output, Element element) {
    Pack<E, N> pack;
#pragma unroll
    for (int lane = 0; lane < N; lane++) pack.at[lane] = convert<E>(element(lane));
    pack.store(output);
}

// Integers are `long long` or `Word`, and wrap around.
template <class N> __device__ inline bool is_negative(N x) { return !Same<N, Word>::holds && (long long)x < 0; }

template <class N> __device__ inline N quotient(N x, N y, const Faults &faults) {
    if (y == 0) faults.note(Faults::DIVISION, 0, 0);
    return y == 0 ? 0 : is_negative(y) && y == N(-1) ? N(0 - Word(x)) : x / y;
}

template <class N> __device__ inline N left_over(N x, N y) {
    if constexpr (Traits<N>::is_real) return fmod(x, y);
    else return y == 0 || (is_negative(y) && y == N(-1)) ? 0 : x % y;
}

// It has the sign of the divisor, and is 0 if that is.
template <class N> __device__ inline N modulo(N x, N y) {
    N rest = y == 0 ? 0 : left_over(x, y);
    return rest != 0 && (rest > 0) != (y > 0) ? rest + y : rest;
}

// With a negative exponent, it is rounded towards zero.
template <class N> __device__ inline N whole_power(N base, N exponent) {
    if (is_negative(exponent) && base != 1 && base != N(-1)) return 0;
    Word power = 1, square = base;
    for (Word rest = is_negative(exponent) ? exponent & 1 : exponent; rest; rest /= 2, square *= square)
        if (rest & 1) power *= square;
    return power;
}

template <class N> __device__ inline N shifted_right(N x, N places) {
    return Word(places) < 64 ? x >> places : is_negative(x) ? N(-1) : 0;
}
