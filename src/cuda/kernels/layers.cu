// Convolutions and matrix products. The plain kernels are what every faster way is compared with.

// The few functions that end a layer, which need far fewer registers than all of them.
__device__ inline Real activate(int function, Real x, Real y, Real z) {
    switch (function) { ACTIVATION_CASES }
    return x;
}

// What follows a layer's sums. The bias and the two residuals may each be absent.
#define TAIL const T *bias, const T *before, const T *after, int function, double y, double z
#define FINISH(sum, channel, index) finish(sum, channel, index, bias, before, after, function, y, z)

__device__ inline T finish(Real sum, unsigned channel, unsigned index, TAIL) {
    if (bias) sum += Real(bias[channel]);
    if (before) sum += Real(before[index]);
    sum = activate(function, sum, Real(y), Real(z));
    return T(after ? sum + Real(after[index]) : sum);
}

// Neighbours that are loaded and stored as one.
struct alignas(sizeof(T) < 8 ? 4 * sizeof(T) : 16) Four {
    T at[4];
};

// `FINISH` for four neighbouring channels.
__device__ inline Four finish_four(const Real (&sums)[4], unsigned channel_four, unsigned index, TAIL) {
    Four zeros = {{T(0), T(0), T(0), T(0)}}, result;
    Four biases = bias ? ((const Four *)bias)[channel_four] : zeros;
    Four residuals = before || after ? ((const Four *)(before ? before : after))[index] : zeros;
#pragma unroll
    for (int at = 0; at < 4; at++) {
        Real sum = sums[at] + Real(biases.at[at]), residual = Real(residuals.at[at]);
        sum = activate(function, before ? sum + residual : sum, Real(y), Real(z));
        result.at[at] = T(after ? sum + residual : sum);
    }
    return result;
}

KERNEL(tail, T *sums, unsigned count, unsigned channels, unsigned inner, TAIL) {
    FOR_EACH(i, count) sums[i] = FINISH(Real(sums[i]), i / inner % channels, i);
}

// For channels that come last. Both counts are of fours.
KERNEL(tail_of_fours, Four *sums, unsigned count, unsigned channels, TAIL) {
    FOR_EACH(i, count) {
        Four stored = sums[i];
        Real values[4] = {Real(stored.at[0]), Real(stored.at[1]), Real(stored.at[2]), Real(stored.at[3])};
        sums[i] = finish_four(values, i % channels, i, bias, before, after, function, y, z);
    }
}

// It adds in runs, which keeps the error of a long sum near that of the libraries.
__device__ inline Real dot(const T *left, unsigned left_step, const T *right, unsigned right_step, unsigned count) {
    Real total = 0;
    for (unsigned at = 0; at < count;) {
        Real sum = 0;
        for (unsigned end = lesser(at + 512, count); at < end; at++)
            sum += Real(left[at * left_step]) * Real(right[at * right_step]);
        total += sum;
    }
    return total;
}

KERNEL(plain_product, T *output, const T *a, const T *b, unsigned count, unsigned m, unsigned n, unsigned k,
       int transposes_a, int transposes_b, TAIL) {
    FOR_EACH(i, count) {
        unsigned column = i % n, row = i / n % m, item = i / n / m;
        const T *left = a + item * m * k + row * (transposes_a ? 1 : k);
        const T *right = b + item * k * n + column * (transposes_b ? k : 1);
        output[i] = FINISH(dot(left, transposes_a ? m : 1, right, transposes_b ? 1 : n, k), column, i);
    }
}

struct Layer {
    struct Axis {
        long long input, output, kernel, stride, dilation, padding;
    };

    // The inputs and outputs are the channels of one group.
    long long groups, inputs, outputs, has_channels_last, has_filters_last, is_transposed;
    Axis depth, height, width;

    // The position of the input that a tap joins with one of the output, or -1.
    __device__ int source(const Axis &axis, unsigned position, int tap) const {
        long long place = position * axis.stride + tap * axis.dilation - axis.padding;
        if (is_transposed) {
            place = position + axis.padding - tap * axis.dilation;
            place = place % axis.stride ? -1 : place / axis.stride;
        }
        return place < 0 || place >= axis.input ? -1 : int(place);
    }
};

KERNEL(plain_convolution, T *output, const T *data, const T *weight, unsigned count, Layer layer, TAIL) {
    const Layer::Axis depth = layer.depth, height = layer.height, width = layer.width;
    unsigned inputs = layer.inputs, outputs = layer.outputs, channels = layer.groups * outputs;
    unsigned lines = height.output, columns = width.output, pixels = depth.output * lines * columns;
    unsigned sources = depth.input * height.input * width.input, taps = depth.kernel * height.kernel * width.kernel;
    // The steps along the data's axes and the weight's, whose first two are swapped if it is transposed.
    unsigned data_channels = layer.groups * inputs, second = layer.is_transposed ? outputs : inputs;
    unsigned channel_step = layer.has_channels_last ? 1 : sources, pixel_step = layer.has_channels_last ? data_channels : 1;
    unsigned second_step = layer.has_filters_last ? 1 : taps, tap_step = layer.has_filters_last ? second : 1;
    FOR_EACH(i, count) {
        unsigned channel = (layer.has_channels_last ? i : i / pixels) % channels, group = channel / outputs;
        unsigned pixel = (layer.has_channels_last ? i / channels : i) % pixels;
        const T *image = data + i / pixels / channels * sources * data_channels + group * inputs * channel_step;
        const T *filter = weight + (layer.is_transposed ? group * inputs * second * taps + channel % outputs * second_step
                                                        : channel * second * taps);
        Real sum = 0;
        for (int front = 0; front < depth.kernel; front++) {
            int plane = layer.source(depth, pixel / columns / lines, front);
            for (int top = 0; top < height.kernel && plane >= 0; top++) {
                int line = layer.source(height, pixel / columns % lines, top);
                for (int left = 0; left < width.kernel && line >= 0; left++) {
                    int column = layer.source(width, pixel % columns, left);
                    if (column < 0) continue;
                    unsigned source = (plane * height.input + line) * width.input + column;
                    unsigned tap = (front * height.kernel + top) * width.kernel + left;
                    sum += dot(image + source * pixel_step, channel_step, filter + tap * tap_step,
                               layer.is_transposed ? second * taps : second_step, inputs);
                }
            }
        }
        output[i] = FINISH(sum, channel, i);
    }
}

// A filter for each channel of flat images, whose channels come last. The weight has been transposed to
// [taps, channels], and a thread takes four channels of one pixel. Every position fits in an `int`.
KERNEL(depthwise, Four *output, const Four *data, const Four *weight, unsigned count, Layer layer, TAIL) {
    const Layer::Axis height = layer.height, width = layer.width;
    unsigned fours = layer.groups / 4, lines = height.output, columns = width.output;
    unsigned data_lines = height.input, data_columns = width.input;
    FOR_EACH(i, count) {
        unsigned four = i % fours, pixel = i / fours, row = pixel / columns;
        int first_line = row % lines * int(height.stride) - int(height.padding);
        int first_column = pixel % columns * int(width.stride) - int(width.padding);
        const Four *image = data + row / lines * data_lines * data_columns * fours + four;
        Real sums[4] = {};
        for (int top = 0; top < int(height.kernel); top++) {
            unsigned line = first_line + top * int(height.dilation);
            for (int left = 0; left < int(width.kernel) && line < data_lines; left++) {
                unsigned column = first_column + left * int(width.dilation);
                if (column >= data_columns) continue;
                Four values = image[(line * data_columns + column) * fours];
                Four factors = weight[(top * int(width.kernel) + left) * fours + four];
#pragma unroll
                for (int at = 0; at < 4; at++) sums[at] += Real(values.at[at]) * Real(factors.at[at]);
            }
        }
        output[i] = finish_four(sums, four, i, bias, before, after, function, y, z);
    }
}
