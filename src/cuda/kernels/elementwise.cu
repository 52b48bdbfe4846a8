// Kernels in which each element is computed on its own. An output may also be an input.

// It has the sign of the divisor, and is 0 if that is.
__device__ inline Real modulo(Real x, Real y) {
    Real rest = y == 0 ? 0 : fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

__device__ inline Real apply(int function, Real x, Real y, Real z) {
    switch (function) { FUNCTION_CASES }
    return x;
}

// `scalar` stands in for an operand that is absent.
KERNEL(map, T *output, unsigned count, int function, const T *left, Walk left_walk, const T *right, Walk right_walk,
       double scalar, double parameter) {
    FOR_EACH(i, count) {
        Real x = left ? Real(left[left_walk(i)]) : Real(scalar);
        Real y = right ? Real(right[right_walk(i)]) : Real(scalar);
        output[i] = T(apply(function, x, y, Real(parameter)));
    }
}

// Without `gamma`, it counts as 1.
KERNEL(batch_norm, T *output, const T *data, unsigned count, unsigned channels, unsigned inner, const Real *gamma,
       const Real *beta, const Real *mean, const Real *variance, double epsilon) {
    FOR_EACH(i, count) {
        unsigned channel = i / inner % channels;
        Real scale = 1 / sqrt(variance[channel] + Real(epsilon)) * (gamma ? gamma[channel] : 1);
        output[i] = T((Real(data[i]) - mean[channel]) * scale + beta[channel]);
    }
}

KERNEL(choose, T *output, unsigned count, const unsigned char *truths, Walk truth_walk, const T *x, Walk x_walk,
       const T *y, Walk y_walk) {
    FOR_EACH(i, count) output[i] = truths[truth_walk(i)] ? x[x_walk(i)] : y[y_walk(i)];
}

KERNEL(count_up, T *output, unsigned count, double start, double step) {
    FOR_EACH(i, count) output[i] = T(Real(start) + Real(i) * Real(step));
}
