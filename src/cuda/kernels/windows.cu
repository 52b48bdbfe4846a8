// Kernels in which each element comes from its neighbourhood. Images of either layout are stored as
// [plane, depth, height, width, inner]. Where `inner` consists of whole packs, a thread takes a pack of channels.

// Calls `compute` with a pack of zeros of the right width, and the index of the pack.
template <class Compute> __device__ __forceinline__ void each_pixel(unsigned count, bool are_packed, Compute compute) {
    if (are_packed) FOR_EACH(i, count) compute(Pack<T, LANES>(), i);
    else FOR_EACH(i, count) compute(Pack<T, 1>(), i);
}

// A kernel of 0 divides its axis evenly among the outputs.
struct Slide {
    Divisor outputs;
    unsigned extent, kernel, stride, dilation, before, after;
};

struct Slides {
    Slide axes[3];
};

// What a window covers along an axis: its first pixel, its taps inside the image, and with those in the padding.
struct Span {
    unsigned first, taps, padded;

    __device__ Span(const Slide &slide, unsigned position) {
        if (slide.kernel == 0) {
            Word parts = slide.outputs.value;
            first = Word(position) * slide.extent / parts;
            padded = taps = (Word(position + 1) * slide.extent + parts - 1) / parts - first;
            return;
        }
        unsigned start = position * slide.stride;
        auto taps_before = [&](unsigned bound) {
            unsigned room = bound > start ? bound - start : 0;
            return lesser(slide.dilation == 1 ? room : (room + slide.dilation - 1) / slide.dilation, slide.kernel);
        };
        unsigned skipped = taps_before(slide.before);
        first = start + skipped * slide.dilation - slide.before;
        taps = taps_before(slide.before + slide.extent) - skipped;
        padded = taps_before(slide.before + slide.extent + slide.after);
    }
};

enum Reduction { MAX, SUM, AVERAGE_WITH_PADDING, AVERAGE, NORM };

__device__ __noinline__ Real raised(Real x, int power) { return power == 2 ? x * x : pow(x, Real(power)); }
__device__ __noinline__ Real root(Real x, int power) { return power == 2 ? sqrt(x) : power == 3 ? cbrt(x) : pow(x, 1 / Real(power)); }

KERNEL(pool, T *output, const T *data, unsigned count, int are_packed, Divisor inner, Slides slides, int reduction, int power) {
    const Real least = sizeof(Real) == sizeof(float) ? -3.4028234663852886e38 : -1.7976931348623157e308;
    const Slide &deep = slides.axes[0], &down = slides.axes[1], &across = slides.axes[2];
    each_pixel(count, are_packed, [&](auto pack, unsigned i) {
        constexpr int N = sizeof pack / sizeof(T);
        unsigned plane = i, channel = inner.take_from(plane);
        Span xs(across, across.outputs.take_from(plane));
        Span ys(down, down.outputs.take_from(plane));
        Span zs(deep, deep.outputs.take_from(plane));
        Real totals[N];
#pragma unroll
        for (int lane = 0; lane < N; lane++) totals[lane] = reduction == MAX ? least : 0;
        for (unsigned z = 0; z < zs.taps; z++)
            for (unsigned y = 0; y < ys.taps; y++) {
                unsigned line = (plane * deep.extent + zs.first + z * deep.dilation) * down.extent + ys.first + y * down.dilation;
                for (unsigned x = 0; x < xs.taps; x++) {
                    pack = pack.load(data + ((line * across.extent + xs.first + x * across.dilation) * inner.value + channel) * N);
#pragma unroll
                    for (int lane = 0; lane < N; lane++) {
                        Real value = Real(pack.at[lane]);
                        if (reduction == NORM) value = raised(value, power);
                        totals[lane] = reduction == MAX ? fmax(totals[lane], value) : totals[lane] + value;
                    }
                }
            }
        Real taps = reduction == AVERAGE ? Real(zs.taps * ys.taps * xs.taps) : Real(zs.padded) * Real(ys.padded) * Real(xs.padded);
#pragma unroll
        for (int lane = 0; lane < N; lane++) {
            if (reduction == AVERAGE || reduction == AVERAGE_WITH_PADDING) totals[lane] /= fmax(taps, Real(1));
            pack.at[lane] = T(reduction == NORM ? root(totals[lane], power) : totals[lane]);
        }
        pack.store(output + i * N);
    });
}

// The output at `position` lies at `start + (position + shift) * factor * second_factor / divisor - back`. Like the
// CPU, it finds that in single precision, and no step of it can be contracted. It has `taps` of the input.
struct Resized {
    Divisor outputs;
    unsigned extent, taps;
    float start, shift, factor, second_factor, divisor, back, widening;
};

struct Taps {
    const Resized &axis;
    float place, first;

    __device__ Taps(const Resized &axis, const Filter &filter, unsigned position) : axis(axis) {
        place = axis.start + (float(position) + axis.shift) * axis.factor * axis.second_factor / axis.divisor - axis.back;
        first = axis.taps == 1 ? filter.nearest(place) : floor(place) + 1 - float(axis.taps / 2);
    }

    __device__ bool holds(float at) const { return at >= 0 && at <= float(axis.extent - 1); }

    __device__ unsigned pixel(unsigned tap) const {
        return lesser(unsigned(fmin(fmax(first + float(tap), 0.0f), 0x1p31f)), axis.extent - 1);
    }

    __device__ Real weight(const Filter &filter, unsigned tap, bool excludes_outside) const {
        if (axis.taps == 1) return 1;
        // Both taps of a place beyond the image are the same pixel.
        if (axis.taps == 2) return tap ? Real(place) - Real(first) : 1 - (Real(place) - Real(first));
        float at = first + float(tap);
        return excludes_outside && !holds(at) ? 0 : filter.weight((Real(at) - Real(place)) / Real(axis.widening));
    }
};

// Resamples two neighbouring axes. If it `crops`, places beyond the image get `filler`.
KERNEL(resize, T *output, const T *data, unsigned count, int are_packed, Divisor inner, Resized down, Resized across,
       Filter filter, int excludes_outside, int crops, Real filler) {
    each_pixel(count, are_packed, [&](auto pack, unsigned i) {
        constexpr int N = sizeof pack / sizeof(T);
        unsigned plane = i, channel = inner.take_from(plane);
        Taps xs(across, filter, across.outputs.take_from(plane));
        Taps ys(down, filter, down.outputs.take_from(plane));
        Real sums[N] = {}, total = 0;
        for (unsigned y = 0; y < down.taps; y++) {
            unsigned line = (plane * down.extent + ys.pixel(y)) * across.extent;
            Real share = ys.weight(filter, y, excludes_outside);
            for (unsigned x = 0; x < across.taps; x++) {
                Real weight = share * xs.weight(filter, x, excludes_outside);
                pack = pack.load(data + ((line + xs.pixel(x)) * inner.value + channel) * N);
                total += weight;
#pragma unroll
                for (int lane = 0; lane < N; lane++) sums[lane] += weight * Real(pack.at[lane]);
            }
        }
        Real factor = down.taps > 2 || across.taps > 2 ? 1 / total : 1;
        bool is_outside = crops && !(ys.holds(ys.place) && xs.holds(xs.place));
#pragma unroll
        for (int lane = 0; lane < N; lane++) pack.at[lane] = T(is_outside ? filler : sums[lane] * factor);
        pack.store(output + i * N);
    });
}

// Neighbouring channels lie `step` apart.
KERNEL(local_response, T *output, const T *data, unsigned count, unsigned channels, unsigned step, unsigned size,
       double alpha, double beta, double offset) {
    FOR_EACH(i, count) {
        unsigned channel = i / step % channels, first = channel - lesser(channel, (size - 1) / 2);
        Real energy = 0;
        for (unsigned other = first; other < lesser(channel + size / 2 + 1, channels); other++) {
            Real value = Real(data[i - channel * step + other * step]);
            energy += value * value;
        }
        output[i] = T(Real(data[i]) * pow(Real(offset) + Real(alpha) / Real(size) * energy, Real(-beta)));
    }
}
