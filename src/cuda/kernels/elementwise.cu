// One function of floats. A call on arrays has only that, so all functions share a kernel and are compiled once.

__device__ __noinline__ Real apply_any(int function, Real x, Real y, Real z) {
    switch (function) { FUNCTION_CASES }
    return x;
}

// `scalar` stands in for an operand that is absent.
KERNEL(map, T *output, unsigned count, unsigned packs, int function, const T *left, Walk left_walk, const T *right,
       Walk right_walk, Real scalar, Real z) {
    each_pack<LANES>(count, packs, [&](auto width, unsigned first) {
        decltype(load(width, left, left_walk, first)) lefts = {}, rights = {};
        if (left) lefts = load(width, left, left_walk, first);
        if (right) rights = load(width, right, right_walk, first);
        store(width, output + first, [&](int lane) -> Real {
            Real x = left ? Real(lefts.at[lane]) : scalar, y = right ? Real(rights.at[lane]) : scalar;
            switch (function) { CHEAP_CASES }
            return apply_any(function, x, y, z);
        });
    });
}
