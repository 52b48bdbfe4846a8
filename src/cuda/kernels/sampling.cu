// Sampling images at the points of a grid.

__device__ __noinline__ Real reflected(Real place, Real span) { return span - fabs(fmod(fabs(place), span + span) - span); }

// Channels-first images of one to three axes, and the points at which they are sampled.
struct Sampling {
    enum Outside { ZEROS, EDGE, REFLECTION } outside;
    unsigned aligns_corners, channels, channels_per_thread;
    Divisor points, channel_groups;
    // The last axis comes first, as in a point. Those that are lacking have one pixel.
    unsigned extents[3];

    __device__ Real confine(Real place, unsigned extent) const {
        if (outside == ZEROS) return place;
        Real last = Real(extent - 1), margin = aligns_corners ? 0 : Real(0.5), span = last + margin + margin;
        if (outside == REFLECTION) place = reflected(place + margin, span) - margin;
        return fmin(fmax(place, Real(0)), last);
    }
};

// A thread finds a point's taps once for a few channels.
template <int RANK, int TAPS>
__device__ __forceinline__ void sample(T *output, const T *data, const Real *grid, unsigned i, const Sampling &sampling, const Filter &filter) {
    const unsigned NOWHERE = ~0u;
    unsigned image = i, point = sampling.points.take_from(image), group = sampling.channel_groups.take_from(image);
    unsigned pixels[3][TAPS] = {}, plane_len = sampling.extents[0] * sampling.extents[1] * sampling.extents[2];
    Real weights[3][TAPS] = {{}, {1}, {1}};
#pragma unroll
    for (int axis = 0; axis < RANK; axis++) {
        unsigned extent = sampling.extents[axis];
        Real size = Real(extent), stretch = grid[(image * sampling.points.value + point) * RANK + axis] + 1;
        Real place = product(sampling.aligns_corners ? product(stretch, size - 1) : product(stretch, size) - 1, Real(0.5));
        Real first = TAPS == 1 ? filter.nearest(sampling.confine(place, extent)) : floor(place) + 1 - TAPS / 2;
#pragma unroll
        for (int tap = 0; tap < TAPS; tap++) {
            Real at = sampling.confine(first + tap, extent);
            pixels[axis][tap] = at >= 0 && at < size ? lesser(unsigned(at), extent - 1) : NOWHERE;
            weights[axis][tap] = TAPS == 1 ? 1 : filter.weight(first + tap - place);
        }
    }
    unsigned first = group * sampling.channels_per_thread, end = lesser(first + sampling.channels_per_thread, sampling.channels);
    for (unsigned plane = image * sampling.channels + first; plane < image * sampling.channels + end; plane++) {
        Real sum = 0;
#pragma unroll
        for (int tap = 0; tap < TAPS * (RANK > 1 ? TAPS : 1) * (RANK > 2 ? TAPS : 1); tap++) {
            int x = tap % TAPS, y = tap / TAPS % TAPS, z = tap / TAPS / TAPS;
            if (pixels[0][x] == NOWHERE || pixels[1][y] == NOWHERE || pixels[2][z] == NOWHERE) continue;
            unsigned pixel = (pixels[2][z] * sampling.extents[1] + pixels[1][y]) * sampling.extents[0] + pixels[0][x];
            sum += Real(data[plane * plane_len + pixel]) * (weights[2][z] * weights[1][y] * weights[0][x]);
        }
        output[plane * sampling.points.value + point] = T(sum);
    }
}

#define SAMPLER(name, RANK)                                                                                          \
    KERNEL(name, T *output, const T *data, const Real *grid, unsigned count, Sampling sampling, Filter filter) {     \
        FOR_EACH(i, count) {                                                                                         \
            if (filter.kind == Filter::LINEAR) sample<RANK, 2>(output, data, grid, i, sampling, filter);             \
            else if (filter.kind == Filter::CUBIC) sample<RANK, 4>(output, data, grid, i, sampling, filter);         \
            else sample<RANK, 1>(output, data, grid, i, sampling, filter);                                           \
        }                                                                                                            \
    }
SAMPLER(sample_lines, 1)
SAMPLER(sample_planes, 2)
SAMPLER(sample_volumes, 3)
