// Kernels that combine the elements of a line. A team of neighbouring threads takes each line.

struct Lines {
    // The lines, the elements of each, the distance between those, and a team's threads: a power of two.
    long long count, len, inner, team;
};

// This thread's part in its line. Teams beyond the last line have no elements, but still meet every barrier.
struct Line {
    unsigned number, len, inner, team, member;

    __device__ explicit Line(const Lines &lines) : inner(lines.inner), team(lines.team), member(threadIdx.x % team) {
        number = blockIdx.x * (THREADS / team) + threadIdx.x / team;
        len = number < lines.count ? lines.len : 0;
    }

    __device__ unsigned at(unsigned index) const { return (number / inner * len + index) * inner + number % inner; }
    __device__ bool leads() const { return member == 0 && len > 0; }

    // Combines `term(index)` over the line, and gives the result to the whole team.
    template <class N, class Term, class Combine> __device__ N fold(N total, Term term, Combine combine) const {
        __shared__ N totals[THREADS];
        for (unsigned index = member; index < len; index += team) total = combine(total, N(term(index)));
        if (team == 1) return total;
        totals[threadIdx.x] = total;
        __syncthreads();
        for (unsigned distance = team / 2; distance > 0; distance /= 2) {
            if (member < distance) totals[threadIdx.x] = combine(totals[threadIdx.x], totals[threadIdx.x + distance]);
            __syncthreads();
        }
        total = totals[threadIdx.x - member];
        __syncthreads();
        return total;
    }

    template <class Term> __device__ Real sum(Term term) const {
        return fold(Real(0), term, [](Real a, Real b) { return a + b; });
    }

    template <class Term> __device__ Real peak(Term term) const {
        return fold(Real(-INFINITY), term, [](Real a, Real b) { return greater(a, b); });
    }

    template <class Term> __device__ void write(T *output, Term term) const {
        for (unsigned index = member; index < len; index += team) output[at(index)] = T(Real(term(index)));
    }
};

// In the order of the Rust enums of the same names.
enum Fold { SUM, SUM_OF_NUMBERS, SUM_OF_MAGNITUDES, SUM_OF_SQUARES, HYPOT, PRODUCT, PRODUCT_OF_NUMBERS, MAX, MIN };
enum Last { NOTHING, DIVIDE, ROOT };

// Any axes may be reduced, so `kept` finds each line and `reduced` its elements.
KERNEL(reduce, T *output, const T *data, Lines lines, Walk kept, Walk reduced, int fold, int last) {
    Line line(lines);
    int start = line.len ? kept(line.number) : 0;
    bool multiplies = fold == PRODUCT || fold == PRODUCT_OF_NUMBERS;
    bool skips_nans = fold == SUM_OF_NUMBERS || fold == PRODUCT_OF_NUMBERS;
    double neutral = fold == MAX ? -INFINITY : fold == MIN ? INFINITY : multiplies ? 1 : 0;
    auto term = [&](unsigned index) {
        double x = Real(data[start + reduced(index)]);
        return skips_nans && x != x ? neutral : fold == SUM_OF_MAGNITUDES ? fabs(x) : fold == SUM_OF_SQUARES ? x * x : x;
    };
    auto combine = [&](double a, double b) {
        if (fold == MAX) return greater(a, b);
        if (fold == MIN) return lesser(a, b);
        return fold == HYPOT ? hypot(a, b) : multiplies ? a * b : a + b;
    };
    double total = line.fold(neutral, term, combine);
    if (line.leads()) output[line.number] = T(Real(last == DIVIDE ? total / line.len : last == ROOT ? sqrt(total) : total));
}

// The first index of the greatest of `sign * x`. A NaN is greater than any number.
KERNEL(search, T *output, const T *data, Lines lines, double sign) {
    Line line(lines);
    auto value = [&](unsigned index) { return Real(sign) * Real(data[line.at(index)]); };
    Real peak = line.peak(value);
    auto place = [&](unsigned index) { return value(index) == peak || value(index) != value(index) ? index : ~0u; };
    unsigned first = line.fold(~0u, place, [](unsigned a, unsigned b) { return a < b ? a : b; });
    if (line.leads()) output[line.number] = T(Real(first));
}

KERNEL(softmax, T *output, const T *data, Lines lines, double sign, double scale, int takes_log) {
    Line line(lines);
    auto value = [&](unsigned index) { return Real(sign) * Real(data[line.at(index)]); };
    Real peak = line.peak(value);
    auto exponent = [&](unsigned index) { return (value(index) - peak) * Real(scale); };
    Real total = line.sum([&](unsigned index) { return exp(exponent(index)); });
    line.write(output, [&](unsigned index) { return takes_log ? exponent(index) - log(total) : exp(exponent(index)) / total; });
}

// Turns attention's scores into weights, in place. Each line is a query, and those of a head are neighbours. If
// `lookahead` is not negative, a query sees only the keys up to so many past its own position.
KERNEL(attend, T *output, const T *scores, Lines lines, double scale, const T *mask, Walk mask_walk, unsigned queries,
       int lookahead) {
    Line line(lines);
    auto value = [&](unsigned index) {
        if (lookahead >= 0 && index > line.number % queries + lookahead) return Real(-INFINITY);
        return Real(scores[line.at(index)]) * Real(scale) + (mask ? Real(mask[mask_walk(line.at(index))]) : 0);
    };
    Real peak = line.peak(value);
    Real total = line.sum([&](unsigned index) { return exp(value(index) - peak); });
    line.write(output, [&](unsigned index) { return peak == -INFINITY ? 0 : exp(value(index) - peak) / total; });
}

enum Spread { DEVIATION, ROOT_MEAN_SQUARE, LENGTH };

// The `count` parameters repeat along the lines, and `run` neighbours share each. Either array may be absent.
KERNEL(normalise, T *output, const T *data, Lines lines, const T *scale, const T *shift, unsigned count, unsigned run,
       int spread, double epsilon) {
    Line line(lines);
    auto value = [&](unsigned index) { return Real(data[line.at(index)]); };
    Real mean = spread == DEVIATION ? line.sum(value) / Real(lines.len) : 0;
    Real squares = line.sum([&](unsigned index) { return (value(index) - mean) * (value(index) - mean); });
    Real factor = 1 / sqrt(squares / Real(spread == LENGTH ? 1 : lines.len) + Real(epsilon));
    line.write(output, [&](unsigned index) {
        unsigned at = (line.number * line.len + index) / run % count;
        return (value(index) - mean) * factor * (scale ? Real(scale[at]) : 1) + (shift ? Real(shift[at]) : 0);
    });
}
