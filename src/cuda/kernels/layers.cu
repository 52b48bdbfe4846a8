// Convolutions and matrix products.

// The few functions that end a layer, which need far fewer registers than all of them.
__device__ inline Real activate(int function, Real x, Real y, Real z) {
    switch (function) { ACTIVATION_CASES }
    return x;
}

// All that follows a layer's sums, in one pass. The bias and the two residuals may each be absent.
KERNEL(tail, T *sums, unsigned count, const T *bias, unsigned channels, unsigned inner, const T *before, const T *after,
       int function, double first_parameter, double second_parameter) {
    Real y = Real(first_parameter), z = Real(second_parameter);
    FOR_EACH(i, count) {
        Real x = Real(sums[i]);
        if (bias) x += Real(bias[i / inner % channels]);
        if (before) x += Real(before[i]);
        x = activate(function, x, y, z);
        sums[i] = T(after ? x + Real(after[i]) : x);
    }
}
