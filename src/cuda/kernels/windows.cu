// Kernels in which each element comes from its neighbourhood. Images of either layout are stored as
// [plane, depth, height, width, inner].

// The sizes of the input and of the output, along depth, height and width.
struct Images {
    long long input[3], output[3], inner;
};

struct Sliding {
    struct {
        long long kernel, stride, before, after;
    } axes[3];
};

struct Pixel {
    unsigned plane, position[3], channel;

    __device__ Pixel(const Images &images, unsigned index) {
        channel = index % unsigned(images.inner);
        plane = index / unsigned(images.inner);
#pragma unroll
        for (int axis = 2; axis >= 0; axis--) {
            position[axis] = plane % unsigned(images.output[axis]);
            plane /= unsigned(images.output[axis]);
        }
    }

    // The input's value at another place of the same plane and channel.
    __device__ Real read(const T *data, const Images &images, unsigned z, unsigned y, unsigned x) const {
        unsigned depth = images.input[0], height = images.input[1], width = images.input[2];
        return Real(data[(((plane * depth + z) * height + y) * width + x) * unsigned(images.inner) + channel]);
    }
};

enum Reduction { MAX, SUM, AVERAGE_WITH_PADDING, AVERAGE, NORM_2, NORM_3 };

// A kernel of 0 divides its axis evenly among the outputs.
KERNEL(pool, T *output, const T *data, unsigned count, Images images, Sliding sliding, int reduction) {
    const Real least = sizeof(Real) == sizeof(float) ? -3.4028234663852886e38 : -1.7976931348623157e308;
    FOR_EACH(i, count) {
        Pixel pixel(images, i);
        unsigned from[3], to[3];
        Real padded = 1, inside = 1;
#pragma unroll
        for (int axis = 0; axis < 3; axis++) {
            long long extent = images.input[axis], parts = images.output[axis], position = pixel.position[axis];
            auto slide = sliding.axes[axis];
            long long start = position * slide.stride - slide.before;
            long long end = greater(lesser(start + slide.kernel, extent + slide.after), start);
            if (slide.kernel == 0) {
                start = position * extent / parts;
                end = ((position + 1) * extent + parts - 1) / parts;
            }
            from[axis] = lesser(greater(start, 0LL), extent);
            to[axis] = lesser(greater(end, 0LL), extent);
            padded *= Real(end - start);
            inside *= Real(to[axis] - from[axis]);
        }
        Real total = reduction == MAX ? least : 0;
        for (unsigned z = from[0]; z < to[0]; z++)
            for (unsigned y = from[1]; y < to[1]; y++)
                for (unsigned x = from[2]; x < to[2]; x++) {
                    Real value = pixel.read(data, images, z, y, x);
                    if (reduction == MAX) total = value > total ? value : total;
                    else total += reduction == NORM_2 ? value * value : reduction == NORM_3 ? value * value * value : value;
                }
        if (reduction == AVERAGE_WITH_PADDING) total /= greater(padded, Real(1));
        if (reduction == AVERAGE) total /= greater(inside, Real(1));
        output[i] = T(reduction == NORM_2 ? sqrt(total) : reduction == NORM_3 ? cbrt(total) : total);
    }
}

// The two pixels of an axis that an output lies between. Like the CPU, it finds the place in single precision.
struct Between {
    unsigned low, high;
    Real fraction;

    __device__ Between(unsigned position, unsigned extent, float step, float shift) {
        float point = greater(step * (float(position) + shift) - shift, 0.0f);
        low = lesser(unsigned(point), extent - 1);
        high = lesser(low + 1, extent - 1);
        fraction = low == high ? 0 : Real(point) - Real(low);
    }
};

KERNEL(resize, T *output, const T *data, unsigned count, Images images, double step_y, double step_x, double shift) {
    FOR_EACH(i, count) {
        Pixel pixel(images, i);
        Between y(pixel.position[1], images.input[1], step_y, shift);
        Between x(pixel.position[2], images.input[2], step_x, shift);
        auto along = [&](unsigned row) {
            return (1 - x.fraction) * pixel.read(data, images, 0, row, x.low) +
                   x.fraction * pixel.read(data, images, 0, row, x.high);
        };
        output[i] = T((1 - y.fraction) * along(y.low) + y.fraction * along(y.high));
    }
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
