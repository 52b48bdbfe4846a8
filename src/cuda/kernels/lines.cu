// Softmax and normalisations. A team holds its line in registers, so each element is read once and written once. Only
// what exceeds the registers of a whole block is read again. The output may be the input.

template <int N> struct Line : Team {
    static const int HELD = 16 / N;
    typedef Pack<T, N> Run;
    const T *data;
    Run held[HELD];

    __device__ Line(const Lines &lines, const T *data) : Team(lines), data(data) {
#pragma unroll
        for (int turn = 0; turn < HELD; turn++)
            if (first_of(turn) < len) held[turn] = Run::load(data + at(first_of(turn)));
    }

    __device__ unsigned first_of(unsigned turn) const { return (member + turn * size) * N; }

    template <class Visit> __device__ __forceinline__ void each_run(Visit visit) const {
#pragma unroll
        for (int turn = 0; turn < HELD; turn++)
            if (first_of(turn) < len) visit(held[turn], first_of(turn));
        for (unsigned first = first_of(HELD); first < len; first += size * N) visit(Run::load(data + at(first)), first);
    }

    // A term is a function of an element and its index.
    template <class Term, class Combine> __device__ __forceinline__ Real fold(Real share, Term term, Combine combine) const {
        each_run([&](const Run &run, unsigned first) {
#pragma unroll
            for (int lane = 0; lane < N; lane++) share = combine(share, term(Real(run.at[lane]), first + lane));
        });
        return total(share, combine);
    }

    template <class Term> __device__ __forceinline__ Real sum(Term term) const {
        return fold(0, term, [](Real a, Real b) { return a + b; });
    }

    template <class Term> __device__ __forceinline__ Real peak(Term term) const {
        return fold(-INFINITY, term, [](Real a, Real b) { return greater(a, b); });
    }

    template <class Term> __device__ __forceinline__ void write(T *output, Term term) const {
        each_run([&](Run run, unsigned first) {
#pragma unroll
            for (int lane = 0; lane < N; lane++) run.at[lane] = T(term(Real(run.at[lane]), first + lane));
            run.store(output + at(first));
        });
    }
};

template <class Use> __device__ __forceinline__ void with_line(const Lines &lines, const T *data, Use use) {
    if (lines.are_packed) use(Line<LANES>(lines, data));
    else use(Line<1>(lines, data));
}

KERNEL(softmax, T *output, const T *data, Lines lines, Real sign, Real scale, int takes_log) {
    with_line(lines, data, [&](const auto &line) {
        Real peak = line.peak([&](Real x, unsigned) { return sign * x; });
        auto exponent = [&](Real x) { return (sign * x - peak) * scale; };
        Real total = line.sum([&](Real x, unsigned) { return exp(exponent(x)); }), share = 1 / total;
        Real shift = takes_log ? log(total) : 0;
        line.write(output, [&](Real x, unsigned) { return takes_log ? exponent(x) - shift : exp(exponent(x)) * share; });
    });
}

// Turns attention's scores into weights. Each line is a query, and those of a head are neighbours. A query sees only
// the keys up to `lookahead` past its own position.
KERNEL(weigh_scores, T *output, const T *scores, Lines lines, Real scale, const T *mask, Walk mask_rows,
       unsigned mask_step, Divisor queries, unsigned lookahead) {
    Line<1> line(lines, scores);
    unsigned head = line.line, last = queries.take_from(head) + lookahead;
    const T *terms = mask && line.len ? mask + mask_rows(line.line) : nullptr;
    auto score = [&](Real x, unsigned key) {
        return key > last ? Real(-INFINITY) : product(x, scale) + (terms ? Real(terms[key * mask_step]) : 0);
    };
    Real peak = line.peak(score);
    Real share = 1 / line.sum([&](Real x, unsigned key) { return exp(score(x, key) - peak); });
    line.write(output, [&](Real x, unsigned key) { return peak == -INFINITY ? 0 : exp(score(x, key) - peak) * share; });
}

enum Spread { DEVIATION, ROOT_MEAN_SQUARE, LENGTH };

// The `count` parameters repeat along the lines, and `shared_by` neighbours have the same. Either array may be absent.
KERNEL(normalise, T *output, const T *data, Lines lines, const T *scale, const T *shift, Divisor count,
       Divisor shared_by, int spread, Real epsilon) {
    with_line(lines, data, [&](const auto &line) {
        Real mean = spread == DEVIATION ? line.sum([](Real x, unsigned) { return x; }) / Real(lines.len) : 0;
        Real squares = line.sum([&](Real x, unsigned) { return (x - mean) * (x - mean); });
        Real factor = 1 / sqrt(squares / Real(spread == LENGTH ? 1 : lines.len) + epsilon);
        auto normalised = [&](Real x, Real gain, Real bias) { return (x - mean) * factor * (scale ? gain : 1) + bias; };
        if (shared_by.value == 1 && count.value == lines.len) {
            return line.each_run([&](auto run, unsigned first) {
                decltype(run) gains = {}, biases = {};
                if (scale) gains = run.load(scale + first);
                if (shift) biases = run.load(shift + first);
#pragma unroll
                for (unsigned lane = 0; lane < sizeof run / sizeof(T); lane++)
                    run.at[lane] = T(normalised(run.at[lane], gains.at[lane], biases.at[lane]));
                run.store(output + line.at(first));
            });
        }
        line.write(output, [&](Real x, unsigned index) {
            unsigned group = shared_by.into(line.line * line.len + index), at = count.take_from(group);
            return normalised(x, scale ? Real(scale[at]) : 0, shift ? Real(shift[at]) : 0);
        });
    });
}
