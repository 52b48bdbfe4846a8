// cuDNN: convolution and pooling by their definitions, with the checks of shape that its manual states.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "device.h"

enum Status { SUCCESS = 0, BAD_PARAM = 2000, NOT_SUPPORTED = 3000 };
enum Math { DEFAULT_MATH, TENSOR_OP_MATH, ALLOW_CONVERSION, FMA_MATH };
enum Mode { MAX, AVERAGE_WITH_PADDING, AVERAGE };

using Ints = std::vector<int>;

static size_t product(const Ints &extents, int first = 0) {
    return std::accumulate(extents.begin() + first, extents.end(), size_t(1), std::multiplies<>());
}

struct Handle {
    Stream *stream;
};

struct Tensor {
    int type;
    Ints shape, strides;

    // It holds for both dense layouts.
    size_t at(size_t image, size_t channel, size_t pixel) const {
        return image * strides[0] + channel * strides[1] + pixel * strides.back();
    }
};

struct Window {
    Ints kernel, padding, stride, dilation;
    int groups = 1, math = DEFAULT_MATH, mode = MAX;

    bool fits(const Tensor &x, const Tensor &y) const {
        if (x.shape.size() != kernel.size() + 2 || y.shape.size() != x.shape.size()) return false;
        for (size_t axis = 0; axis < kernel.size(); axis++) {
            int room = x.shape[axis + 2] + 2 * padding[axis] - (kernel[axis] - 1) * dilation[axis] - 1;
            if (room < 0 || y.shape[axis + 2] != 1 + room / stride[axis]) return false;
        }
        return x.shape[0] == y.shape[0] && x.type == y.type;
    }

    // The pixel of `x` that a tap of the window at a pixel of `y` covers, or -1 in the padding.
    long source(const Tensor &x, const Tensor &y, size_t pixel, size_t tap) const {
        long found = 0, step = 1;
        for (int axis = kernel.size() - 1; axis >= 0; axis--) {
            long extent = x.shape[axis + 2], place = pixel % y.shape[axis + 2] * stride[axis];
            place += long(tap % kernel[axis]) * dilation[axis] - padding[axis];
            if (place < 0 || place >= extent) return -1;
            found += place * step, step *= extent;
            pixel /= y.shape[axis + 2], tap /= kernel[axis];
        }
        return found;
    }
};

struct Performance {
    int algorithm, status;
    float time;
    size_t memory;
    int determinism, math, reserved[3];
};

static bool are_one_and_zero(const void *alpha, const void *beta, int type) {
    auto factor = [&](const void *at) { return type == DOUBLE ? *(const double *)at : *(const float *)at; };
    return factor(alpha) == 1 && factor(beta) == 0;
}

// Forwards it computes `y` from `x`. Backwards it spreads `y` over `x`.
static int convolve(Handle *handle, Tensor x, Tensor w, Tensor y, Window window, const void *input, const void *weights,
                    void *output, bool is_backward) {
    window.kernel.assign(w.shape.begin() + 2, w.shape.end());
    if (!window.fits(x, y) || w.type != x.type || w.shape[0] != y.shape[1] || w.shape[0] % window.groups ||
        w.shape[1] * window.groups != x.shape[1] || (uintptr_t(input) | uintptr_t(weights) | uintptr_t(output)) % 16)
        return BAD_PARAM;
    enqueue(handle->stream, [=] {
        const Tensor &from = is_backward ? y : x, &to = is_backward ? x : y;
        std::vector<double> values = load(input, x.type, product(from.shape));
        std::vector<double> factors = load(weights, w.type, product(w.shape)), results(product(to.shape));
        if (x.type == FLOAT && window.math != FMA_MATH) coarsen(values), coarsen(factors);
        size_t ins = from.shape[1] / window.groups, outs = to.shape[1] / window.groups, taps = product(window.kernel);
        size_t pixels = product(y.shape, 2), result_pixels = product(to.shape, 2);
        std::vector<double> matrix(ins * outs), sums(result_pixels * outs);
        for (size_t image = 0; image < size_t(x.shape[0]); image++)
            for (size_t group = 0; group < size_t(window.groups); group++) {
                std::fill(sums.begin(), sums.end(), 0);
                for (size_t tap = 0; tap < taps; tap++) {
                    for (size_t out = 0; out < outs; out++)
                        for (size_t in = 0; in < ins; in++) {
                            size_t filter = group * ins * outs + (is_backward ? in * outs + out : out * ins + in);
                            matrix[in * outs + out] = factors[filter * taps + tap];
                        }
                    for (size_t pixel = 0; pixel < pixels; pixel++) {
                        long covered = window.source(x, y, pixel, tap);
                        for (size_t in = 0; in < ins && covered >= 0; in++) {
                            double value = values[from.at(image, group * ins + in, is_backward ? pixel : covered)];
                            double *row = &sums[(is_backward ? covered : pixel) * outs];
                            for (size_t out = 0; out < outs; out++) row[out] += value * matrix[in * outs + out];
                        }
                    }
                }
                for (size_t at = 0; at < sums.size(); at++)
                    results[to.at(image, group * outs + at % outs, at / outs)] = sums[at];
            }
        store(output, x.type, results);
    });
    return SUCCESS;
}

// Like cuDNN, it offers the default arithmetic whatever was asked for.
static int offer(int *count, Performance *results) {
    return *count = 1, *results = {0, SUCCESS, 0, 0, 0, DEFAULT_MATH, {}}, SUCCESS;
}

#define DESCRIPTOR(name, Type)                                                           \
    int cudnnCreate##name##Descriptor(Type **made) { return *made = new Type(), SUCCESS; } \
    int cudnnDestroy##name##Descriptor(Type *made) { return delete made, SUCCESS; }

extern "C" {
size_t cudnnGetVersion() { return 91000; }
size_t cudnnGetCudartVersion() { return 12090; }
const char *cudnnGetErrorString(int) { return "refused by the emulator"; }

int cudnnCreate(Handle **handle) { return expect_no_capture(), *handle = new Handle(), SUCCESS; }
int cudnnDestroy(Handle *handle) { return delete handle, SUCCESS; }
int cudnnSetStream(Handle *handle, Stream *stream) { return handle->stream = stream, SUCCESS; }

DESCRIPTOR(Tensor, Tensor)
DESCRIPTOR(Filter, Tensor)
DESCRIPTOR(Convolution, Window)
DESCRIPTOR(Pooling, Window)

int cudnnSetTensorNdDescriptor(Tensor *tensor, int type, int rank, const int *shape, const int *strides) {
    *tensor = {type, {shape, shape + rank}, {strides, strides + rank}};
    return rank < 4 ? NOT_SUPPORTED : product(tensor->shape) == 0 ? BAD_PARAM : SUCCESS;
}

int cudnnSetFilterNdDescriptor(Tensor *filter, int type, int has_channels_last, int rank, const int *shape) {
    return *filter = {type, {shape, shape + rank}, {}}, has_channels_last ? NOT_SUPPORTED : SUCCESS;
}

int cudnnSetConvolutionNdDescriptor(Window *window, int rank, const int *padding, const int *stride,
                                    const int *dilation, int correlates, int) {
    *window = {{}, {padding, padding + rank}, {stride, stride + rank}, {dilation, dilation + rank}};
    return correlates ? SUCCESS : NOT_SUPPORTED;
}
int cudnnSetConvolutionGroupCount(Window *window, int groups) { return window->groups = groups, SUCCESS; }
int cudnnSetConvolutionMathType(Window *window, int math) { return window->math = math, SUCCESS; }

int cudnnGetConvolutionForwardAlgorithm_v7(void *, void *, void *, void *, void *, int, int *count, Performance *all) {
    return offer(count, all);
}
int cudnnGetConvolutionBackwardDataAlgorithm_v7(void *, void *, void *, void *, void *, int, int *count,
                                                Performance *all) {
    return offer(count, all);
}
int cudnnFindConvolutionForwardAlgorithmEx(void *, void *, void *, void *, void *, void *, void *, void *, int,
                                           int *count, Performance *all, void *, size_t) {
    return expect_no_capture(), offer(count, all);
}
int cudnnGetConvolutionForwardWorkspaceSize(void *, void *, void *, void *, void *, int, size_t *len) {
    return *len = 0, SUCCESS;
}
int cudnnGetConvolutionBackwardDataWorkspaceSize(void *, void *, void *, void *, void *, int, size_t *len) {
    return *len = 0, SUCCESS;
}

int cudnnConvolutionForward(Handle *handle, const void *alpha, Tensor *x, void *input, Tensor *w, void *weights,
                            Window *window, int, void *, size_t, const void *beta, Tensor *y, void *output) {
    EXPECT(are_one_and_zero(alpha, beta, x->type));
    return convolve(handle, *x, *w, *y, *window, input, weights, output, false);
}

int cudnnConvolutionBackwardData(Handle *handle, const void *alpha, Tensor *w, void *weights, Tensor *y, void *input,
                                 Window *window, int, void *, size_t, const void *beta, Tensor *x, void *output) {
    EXPECT(are_one_and_zero(alpha, beta, x->type));
    return convolve(handle, *x, *w, *y, *window, input, weights, output, true);
}

int cudnnSetPoolingNdDescriptor(Window *window, int mode, int, int rank, const int *kernel, const int *padding,
                                const int *stride) {
    *window = {{kernel, kernel + rank}, {padding, padding + rank}, {stride, stride + rank}, Ints(rank, 1)};
    return window->mode = mode, SUCCESS;
}

int cudnnPoolingForward(Handle *handle, Window *pool, const void *alpha, Tensor *from, void *input, const void *beta,
                        Tensor *to, void *output) {
    EXPECT(are_one_and_zero(alpha, beta, from->type) && pool->fits(*from, *to));
    // So that the way back to remx's own kernel is taken too.
    if (from->type == DOUBLE) return NOT_SUPPORTED;
    enqueue(handle->stream, [window = *pool, x = *from, y = *to, input, output] {
        std::vector<double> values = load(input, x.type, product(x.shape)), results(product(y.shape));
        size_t taps = product(window.kernel), channels = y.shape[1], pixels = product(y.shape, 2);
        for (size_t at = 0; at < results.size(); at++) {
            size_t image = at / pixels / channels, channel = at / pixels % channels, inside = 0;
            double sum = 0, peak = -INFINITY;
            for (size_t tap = 0; tap < taps; tap++) {
                long covered = window.source(x, y, at % pixels, tap);
                if (covered < 0) continue;
                double value = values[x.at(image, channel, covered)];
                sum += value, peak = std::max(peak, value), inside++;
            }
            results[y.at(image, channel, at % pixels)] =
                window.mode == MAX ? peak : sum / (window.mode == AVERAGE ? inside : taps);
        }
        store(output, y.type, results);
    });
    return SUCCESS;
}
}
