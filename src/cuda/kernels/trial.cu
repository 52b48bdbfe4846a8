// Making up the data of a trial, and judging its results.

// Each element follows from its index alone, through the finaliser of SplitMix64.
KERNEL(seed, T *output, unsigned count, unsigned long long salt, double spread, double lift) {
    FOR_EACH(i, count) {
        unsigned long long bits = ((salt << 32) + i + 1) * 0x9e3779b97f4a7c15;
        bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
        bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
        Real uniform = Real((long long)(bits ^ bits >> 31)) * Real(0x1p-63);
        output[i] = T(uniform * Real(spread) + (i % 8 == 1 ? Real(lift) : 0));
    }
}

// A NaN differs from everything.
KERNEL(compare, unsigned *differs, const T *got, const T *wanted, unsigned count, double tolerance) {
    FOR_EACH(i, count) {
        Real want = Real(wanted[i]);
        if (!(fabs(Real(got[i]) - want) <= Real(tolerance) * (1 + fabs(want)))) *differs = 1;
    }
}
