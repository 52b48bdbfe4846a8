// Totals, the places of extremes and running totals. It is also compiled for integers, as `long long`.

// What holds the products and squares that might overflow a float, and the totals of parts of a line.
template <bool is_real> struct Widest { typedef double Type; };
template <> struct Widest<false> { typedef long long Type; };
typedef Widest<Traits<T>::is_real>::Type Wide;

// Integers wrap around.
template <class N> __device__ inline N plus(N a, N b) { return a + b; }
template <class N> __device__ inline N times(N a, N b) { return a * b; }
__device__ inline long long plus(long long a, long long b) { return Word(a) + Word(b); }
__device__ inline long long times(long long a, long long b) { return Word(a) * Word(b); }

template <class N> __device__ inline bool is_nan(N x) { return x != x; }

__device__ inline Real utmost(bool is_greatest) { return convert<Real>(is_greatest ? INFINITY : -INFINITY); }

// In the order of the Rust enums of the same names.
enum Fold { SUM, SUM_OF_NUMBERS, SUM_OF_MAGNITUDES, SUM_OF_SQUARES, HYPOT, PRODUCT, PRODUCT_OF_NUMBERS, MAX, MIN };
enum Last { NOTHING, DIVIDE, ROOT };

// Any axes may be reduced, so `kept` finds each of the `results` and `reduced` its `len` elements. A few long lines
// would leave the device idle, so they are cut: the teams then take parts, and write `partial` in place of `output`.
KERNEL(reduce, T *output, Wide *partial, const T *data, Lines lines, Divisor results, unsigned len, Walk kept,
       Walk reduced, int fold, int last, unsigned divisor) {
    Team team(lines);
    unsigned part = team.line, result = results.take_from(part);
    unsigned first = team.len ? part * team.len : 0, end = lesser(first + team.len, len);
    data += team.len ? kept(result) : 0;
    auto run = [&](auto share, auto term, auto combine) {
        const unsigned BATCH = 4;
        for (unsigned index = first + team.member; index < end; index += BATCH * team.size) {
            T batch[BATCH] = {};
#pragma unroll
            for (unsigned turn = 0; turn < BATCH; turn++)
                if (index + turn * team.size < end) batch[turn] = data[reduced(index + turn * team.size)];
#pragma unroll
            for (unsigned turn = 0; turn < BATCH; turn++)
                if (index + turn * team.size < end) share = combine(share, term(Real(batch[turn])));
        }
        return Wide(team.total(share, combine));
    };
    Wide total;
    if (fold == SUM || fold == SUM_OF_NUMBERS || fold == SUM_OF_MAGNITUDES) {
        auto term = [&](Real x) { return fold == SUM_OF_NUMBERS && is_nan(x) ? 0 : fold == SUM_OF_MAGNITUDES && x < 0 ? times(x, Real(-1)) : x; };
        total = run(Real(0), term, [](Real a, Real b) { return plus(a, b); });
    } else if (fold == MAX || fold == MIN) {
        auto combine = [&](Real a, Real b) { return fold == MAX ? greater(a, b) : lesser(a, b); };
        total = run(utmost(fold == MIN), [](Real x) { return x; }, combine);
    } else {
        bool multiplies = fold == PRODUCT || fold == PRODUCT_OF_NUMBERS;
        auto term = [&](Wide x) { return fold == PRODUCT_OF_NUMBERS && is_nan(x) ? 1 : fold == SUM_OF_SQUARES ? times(x, x) : x; };
        auto combine = [&](Wide a, Wide b) {
            if constexpr (Same<T, double>::holds)
                if (fold == HYPOT) return Wide(hypot(double(a), double(b)));
            return multiplies ? times(a, b) : plus(a, b);
        };
        total = run(Wide(multiplies), term, combine);
    }
    if (!team.leads()) return;
    if (partial) partial[team.line] = total;
    else output[result] = convert<T>(last == DIVIDE ? total / Wide(divisor) : last == ROOT ? Wide(sqrt(double(total))) : total);
}

// The first index of the extreme. A NaN is more extreme than any number.
KERNEL(search, long long *output, const T *data, Lines lines, int finds_greatest) {
    Team team(lines);
    auto extreme = [&](Real a, Real b) { return finds_greatest ? greater(a, b) : lesser(a, b); };
    auto are_alike = [](Real a, Real b) { return a == b || (is_nan(a) && is_nan(b)); };
    Real best = utmost(!finds_greatest);
    unsigned place = ~0u;
#pragma unroll 4
    for (unsigned index = team.member; index < team.len; index += team.size) {
        Real next = extreme(best, Real(data[team.at(index)]));
        if (place == ~0u || !are_alike(next, best)) best = next, place = index;
    }
    bool has_it = are_alike(team.total(best, extreme), best);
    place = team.total(has_it ? place : ~0u, [](unsigned a, unsigned b) { return lesser(a, b); });
    if (team.leads()) output[team.line] = place;
}

// A thread takes a line, since each total is rounded to the array's dtype before the next is made from it.
KERNEL(accumulate, T *output, const T *data, unsigned count, unsigned len, Divisor inner, int multiplies) {
    FOR_EACH(line, count) {
        unsigned outer = line, column = inner.take_from(outer), at = outer * len * inner.value + column;
        T total = output[at] = data[at];
        for (unsigned index = 1; index < len; index++) {
            at += inner.value;
            output[at] = total = T(multiplies ? times(Real(total), Real(data[at])) : plus(Real(total), Real(data[at])));
        }
    }
}
