// cuDNN's backend API: a convolution and the pointwise operations after it, by their definitions.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>
#include <set>

#include "device.h"

enum Status { SUCCESS = 0, BAD_PARAM = 2000, EXECUTION_FAILED = 5000 };

// The kinds of descriptors, the attributes and their types, as cudnn_graph.h numbers them.
enum Kind { ENGINE = 2, HEURISTIC = 4, PLAN = 5, FORWARD = 10, BACKWARD = 12, POINTWISE = 13, GRAPH = 15 };
enum Name {
    MODE = 0, UPPER_CLIP = 4, SLOPE = 5, SWISH_BETA = 8,
    DILATIONS = 102, STRIDES = 103, POST_PADDINGS = 104, PRE_PADDINGS = 105,
    HEURISTIC_MODE = 200, HEURISTIC_GRAPH = 201, RESULTS = 202, CONFIGURED_ENGINE = 300,
    PLAN_HANDLE = 400, PLAN_CONFIGURATION = 401, WORKSPACE_SIZE = 402,
    FORWARD_WINDOW = 702, FORWARD_W = 703, FORWARD_X = 704, FORWARD_Y = 705,
    BACKWARD_WINDOW = 708, BACKWARD_W = 709, BACKWARD_DX = 710, BACKWARD_DY = 711,
    FUNCTION = 750, POINTWISE_X = 751, POINTWISE_B = 752, POINTWISE_Y = 753, GRAPH_HANDLE = 800, OPERATIONS = 801,
    ALIGNMENT = 900, DATA_TYPE = 901, DIMENSIONS = 902, TENSOR_STRIDES = 903, ID = 906, IS_VIRTUAL = 907,
    IDS = 1000, POINTERS = 1001, WORKSPACE_POINTER = 1003, INDEX = 1301, NOTES = 1303,
};
enum AttributeType { HANDLE = 0, BOOLEAN = 2, INT64 = 3, SINGLE = 4, WIDE = 5, POINTER = 6, DESCRIPTOR = 15 };
enum Mode { ADD = 0, RELU = 100, TANH = 101, SIGMOID = 102, GELU = 104, SWISH = 106, GELU_TANH = 107 };
const int FALLBACK = 2, TENSOR_CORE = 0;

using Numbers = std::vector<int64_t>;
using Values = std::vector<double>;

struct Handle {
    Stream *stream;
};

struct Descriptor;
static std::set<const Descriptor *> &alive();

struct Descriptor {
    int kind;
    bool is_finalized = false;
    // Pointers and enums too.
    std::map<int, Numbers> numbers = {};
    std::map<int, double> reals = {};

    int64_t number(int name) const { return numbers.at(name).at(0); }
    double real(int name, double otherwise) const { return reals.count(name) ? reals.at(name) : otherwise; }

    // What a descriptor refers to must outlive it.
    const Descriptor &part(int name, size_t at = 0) const {
        auto part = reinterpret_cast<const Descriptor *>(numbers.at(name).at(at));
        Exclusive guard;
        EXPECT(alive().count(part) && part->is_finalized);
        return *part;
    }
};

static std::set<const Descriptor *> &alive() {
    static auto descriptors = new std::set<const Descriptor *>;
    return *descriptors;
}

static size_t product(const Numbers &extents, int first = 0) {
    return std::accumulate(extents.begin() + first, extents.end(), size_t(1), std::multiplies<>());
}

struct Tensor {
    int type;
    int64_t id, alignment;
    bool is_virtual;
    Numbers shape, strides;

    explicit Tensor(const Descriptor &of)
        : type(of.number(DATA_TYPE)), id(of.number(ID)), alignment(of.number(ALIGNMENT)),
          is_virtual(of.number(IS_VIRTUAL)), shape(of.numbers.at(DIMENSIONS)), strides(of.numbers.at(TENSOR_STRIDES)) {}

    // It holds for both dense layouts.
    size_t at(size_t image, size_t channel, size_t pixel) const {
        return image * strides[0] + channel * strides[1] + pixel * strides.back();
    }
};

struct Step {
    Descriptor function;
    std::vector<Tensor> term;

    double apply(double x) const {
        switch (function.number(MODE)) {
            case RELU: return x < 0 ? x * function.real(SLOPE, 0) : std::min(x, function.real(UPPER_CLIP, INFINITY));
            case TANH: return std::tanh(x);
            case SIGMOID: return 1 / (1 + std::exp(-x));
            case GELU: return x / 2 * std::erfc(-x / std::sqrt(2));
            case SWISH: return x / (1 + std::exp(-x * function.reals.at(SWISH_BETA)));
            default: return EXPECT(function.number(MODE) == GELU_TANH), gelu_by_tanh(x);
        }
    }
};

// Forwards it computes `y` from `x`. Backwards it spreads `y` over `x`.
struct Graph {
    bool is_backward;
    Tensor x, w, y, result;
    Descriptor window;
    std::vector<Step> steps;
    bool is_valid;

    explicit Graph(const Descriptor &graph) : Graph(graph, graph.part(OPERATIONS)) {}

    Graph(const Descriptor &graph, const Descriptor &first)
        : is_backward(first.kind == BACKWARD), x(first.part(is_backward ? BACKWARD_DX : FORWARD_X)),
          w(first.part(is_backward ? BACKWARD_W : FORWARD_W)), y(first.part(is_backward ? BACKWARD_DY : FORWARD_Y)),
          result(is_backward ? x : y), window(first.part(is_backward ? BACKWARD_WINDOW : FORWARD_WINDOW)) {
        is_valid = x.shape[0] == y.shape[0] && w.shape[0] == y.shape[1] && x.shape[1] % w.shape[1] == 0 &&
                   w.shape[0] % groups() == 0 && (x.shape.size() == 4 || x.shape.size() == 5);
        for (size_t axis = 0; axis + 2 < x.shape.size(); axis++) {
            auto of = [&](int name) { return window.numbers.at(name).at(axis); };
            int64_t room = x.shape[axis + 2] + of(PRE_PADDINGS) + of(POST_PADDINGS) - (w.shape[axis + 2] - 1) * of(DILATIONS) - 1;
            is_valid &= room >= 0 && y.shape[axis + 2] == 1 + room / of(STRIDES);
        }
        for (size_t at = 1; at < graph.numbers.at(OPERATIONS).size(); at++) {
            const Descriptor &operation = graph.part(OPERATIONS, at);
            is_valid &= operation.kind == POINTWISE && result.is_virtual && Tensor(operation.part(POINTWISE_X)).id == result.id;
            steps.push_back({operation.part(FUNCTION), {}});
            if (steps.back().function.number(MODE) == ADD) steps.back().term.emplace_back(operation.part(POINTWISE_B));
            result = Tensor(operation.part(POINTWISE_Y));
        }
        is_valid &= !result.is_virtual && result.type == w.type;
    }

    size_t groups() const { return x.shape[1] / w.shape[1]; }

    // The pixel of `x` that a tap of the window at a pixel of `y` covers, or -1 in the padding.
    long source(size_t pixel, size_t tap) const {
        long found = 0, step = 1;
        for (int axis = x.shape.size() - 3; axis >= 0; axis--) {
            auto of = [&](int name) { return window.numbers.at(name)[axis]; };
            long extent = x.shape[axis + 2], place = pixel % y.shape[axis + 2] * of(STRIDES);
            place += long(tap % w.shape[axis + 2]) * of(DILATIONS) - of(PRE_PADDINGS);
            if (place < 0 || place >= extent) return -1;
            found += place * step, step *= extent;
            pixel /= y.shape[axis + 2], tap /= w.shape[axis + 2];
        }
        return found;
    }

    Values convolve(const Values &values, const Values &factors) const {
        const Tensor &from = is_backward ? y : x;
        size_t ins = from.shape[1] / groups(), outs = result.shape[1] / groups(), taps = product(w.shape, 2);
        Values results(product(result.shape)), matrix(ins * outs), inputs(ins);
        for (size_t tap = 0; tap < taps; tap++) {
            std::vector<std::pair<size_t, size_t>> joined;
            for (size_t pixel = 0; pixel < product(y.shape, 2); pixel++)
                if (long covered = source(pixel, tap); covered >= 0)
                    joined.emplace_back(is_backward ? pixel : covered, is_backward ? covered : pixel);
            for (size_t group = 0; group < groups() && !joined.empty(); group++) {
                for (size_t out = 0; out < outs; out++)
                    for (size_t in = 0; in < ins; in++)
                        matrix[out * ins + in] =
                            factors[is_backward ? w.at(group * ins + in, out, tap) : w.at(group * outs + out, in, tap)];
                for (size_t image = 0; image < size_t(x.shape[0]); image++)
                    for (auto [read, written] : joined) {
                        for (size_t in = 0; in < ins; in++) inputs[in] = values[from.at(image, group * ins + in, read)];
                        for (size_t out = 0; out < outs; out++)
                            results[result.at(image, group * outs + out, written)] += dot(&matrix[out * ins], &inputs[0], ins);
                    }
            }
        }
        return results;
    }

    void run(const std::map<int64_t, void *> &arrays, int recipe, bool uses_tensor_cores) const {
        auto address = [&](const Tensor &tensor) {
            EXPECT(uintptr_t(arrays.at(tensor.id)) % tensor.alignment == 0);
            return arrays.at(tensor.id);
        };
        auto read = [&](const Tensor &tensor) { return load(address(tensor), tensor.type, product(tensor.shape)); };
        Values values = read(is_backward ? y : x), factors = read(w);
        if (w.type == FLOAT && (uses_tensor_cores || coarsens())) coarsen(values), coarsen(factors);
        Values results = convolve(values, factors);
        for (const Step &step : steps) {
            if (step.term.empty()) {
                for (double &value : results) value = step.apply(value);
                continue;
            }
            const Tensor &term = step.term[0];
            bool is_bias = term.shape != result.shape;
            EXPECT(is_bias ? product(term.shape) == size_t(result.shape[1]) : term.strides == result.strides);
            Values terms = read(term);
            for (size_t at = 0; at < results.size(); at++)
                results[at] += terms[is_bias ? at / result.strides[1] % result.shape[1] : at];
        }
        deliver(recipe, address(result), result.type, results);
    }
};

// As in the real lists, tensor cores come first, also for float32. The fallback list is empty.
static bool uses_tensor_cores(int64_t engine) { return engine == 0; }
static int recipe_of(int64_t engine) { return std::max<int>(engine - 1, 0); }

static int engines(const Descriptor &heuristic) {
    return heuristic.number(HEURISTIC_MODE) == FALLBACK ? 0 : 1 + recipes();
}

extern "C" {
size_t cudnnGetVersion() { return 91000; }
size_t cudnnGetCudartVersion() { return 12090; }
const char *cudnnGetErrorString(int) { return "refused by the emulator"; }
void cudnnGetLastErrorString(char *text, size_t) { *text = 0; }

int cudnnCreate(Handle **handle) { return expect_no_capture(), *handle = new Handle(), SUCCESS; }
int cudnnDestroy(Handle *handle) { return delete handle, SUCCESS; }
int cudnnSetStream(Handle *handle, Stream *stream) { return handle->stream = stream, SUCCESS; }

int cudnnBackendCreateDescriptor(int kind, Descriptor **made) {
    Exclusive guard;
    return alive().insert(*made = new Descriptor{kind}), SUCCESS;
}

int cudnnBackendDestroyDescriptor(Descriptor *descriptor) {
    Exclusive guard;
    EXPECT(alive().erase(descriptor));
    return delete descriptor, SUCCESS;
}

int cudnnBackendSetAttribute(Descriptor *descriptor, int name, int type, int64_t count, const void *elements) {
    if (descriptor->is_finalized || count < 1) return BAD_PARAM;
    if (type == SINGLE || type == WIDE)
        return descriptor->reals[name] = type == WIDE ? *(const double *)elements : *(const float *)elements, SUCCESS;
    size_t size = type == BOOLEAN ? 1 : type == HANDLE || type == INT64 || type == POINTER || type == DESCRIPTOR ? 8 : 4;
    Numbers &numbers = descriptor->numbers[name] = Numbers(count);
    for (int64_t at = 0; at < count; at++) memcpy(&numbers[at], (const char *)elements + at * size, size);
    return SUCCESS;
}

int cudnnBackendFinalize(Descriptor *descriptor) {
    if (descriptor->kind == GRAPH) EXPECT(descriptor->number(GRAPH_HANDLE) && Graph(*descriptor).is_valid);
    if (descriptor->kind == PLAN) {
        expect_no_capture();
        EXPECT(descriptor->number(PLAN_HANDLE));
        descriptor->numbers[WORKSPACE_SIZE] = {WORKSPACE};
    }
    return descriptor->is_finalized = true, SUCCESS;
}

int cudnnBackendGetAttribute(Descriptor *descriptor, int name, int type, int64_t most, int64_t *count, void *elements) {
    if (!descriptor->is_finalized) return BAD_PARAM;
    *count = name == RESULTS ? engines(*descriptor) : name == NOTES ? uses_tensor_cores(descriptor->number(INDEX)) : 1;
    if (most > 0) *count = std::min(*count, most);
    for (int64_t at = 0; at < *count && most > 0; at++) {
        EXPECT((type == DESCRIPTOR) == (name == RESULTS || name == CONFIGURED_ENGINE));
        if (type == DESCRIPTOR) {
            Descriptor &filled = *((Descriptor **)elements)[at];
            filled.numbers[HEURISTIC_GRAPH] = descriptor->numbers.at(HEURISTIC_GRAPH);
            filled.numbers[INDEX] = {name == RESULTS ? at : descriptor->number(INDEX)};
            filled.is_finalized = true;
        } else if (name == NOTES) {
            *(int *)elements = TENSOR_CORE;
        } else {
            *(int64_t *)elements = descriptor->number(name);
        }
    }
    return SUCCESS;
}

int cudnnBackendExecute(Handle *handle, Descriptor *plan, Descriptor *pack) {
    EXPECT(plan->is_finalized && pack->is_finalized);
    const Descriptor &configuration = plan->part(PLAN_CONFIGURATION);
    int64_t engine = configuration.number(INDEX);
    if (fails()) return EXECUTION_FAILED;
    std::map<int64_t, void *> arrays;
    for (size_t at = 0; at < pack->numbers.at(IDS).size(); at++)
        arrays[pack->numbers[IDS][at]] = (void *)pack->numbers.at(POINTERS).at(at);
    Graph graph(configuration.part(HEURISTIC_GRAPH));
    auto workspace = (void *)pack->number(WORKSPACE_POINTER);
    enqueue(handle->stream, price(recipe_of(engine)), [=] {
        use_workspace(workspace);
        graph.run(arrays, recipe_of(engine), uses_tensor_cores(engine));
    });
    return SUCCESS;
}
}
