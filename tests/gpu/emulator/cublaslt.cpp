// cuBLASLt: products of column-major matrices and their epilogues, by the definitions of cublasLt.h.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "device.h"

enum Status { SUCCESS = 0, INVALID_VALUE = 7, EXECUTION_FAILED = 13, NOT_SUPPORTED = 15 };
enum Compute { SINGLE = 68, WIDE = 70, FAST_TF32 = 77 };
enum Epilogue { DEFAULT = 1, RELU = 2, BIAS = 4, GELU = 32 };
const int R_16BF = 14;

struct Layout {
    int type;
    uint64_t rows, columns;
    int64_t pitch;
    int32_t batch = 1;
    int64_t step = 0;

    size_t count() const { return (batch - 1) * step + (columns - 1) * pitch + rows; }
};

struct Operation {
    int compute;
    int32_t transposes_a = 0, transposes_b = 0;
    uint32_t epilogue = DEFAULT;
    const void *bias = nullptr;
};

struct Preference {
    uint64_t workspace = 0;
    uint32_t reductions = 7, alignments[4] = {256, 256, 256, 256};
};

struct Algorithm {
    uint64_t index, workspace, alignment, unused[5];
};

struct Result {
    Algorithm algorithm;
    size_t workspace;
    int state;
    float waves;
    int reserved[4];
};

template <class Field> static int assign(Field &field, const void *value, size_t len) {
    return len == sizeof field ? (memcpy(&field, value, len), SUCCESS) : INVALID_VALUE;
}

static bool agree(const Operation &operation, const Layout &a, const Layout &b, const Layout &c, const Layout &d) {
    auto [m, k] = operation.transposes_a ? std::pair(a.columns, a.rows) : std::pair(a.rows, a.columns);
    auto [depth, n] = operation.transposes_b ? std::pair(b.columns, b.rows) : std::pair(b.rows, b.columns);
    for (const Layout *layout : {&a, &b, &c, &d})
        if (layout->pitch < int64_t(layout->rows) || layout->batch != d.batch || layout->type != d.type) return false;
    return k == depth && m == d.rows && n == d.columns && c.rows == m && c.columns == n &&
           (operation.compute == WIDE) == (d.type == DOUBLE) && (operation.compute != FAST_TF32 || d.type == FLOAT);
}

// The columns of a matrix or, if `transposes`, its rows.
static std::vector<double> lines(const std::vector<double> &all, size_t start, size_t pitch, bool transposes,
                                 size_t count, size_t len) {
    std::vector<double> values;
    values.reserve(count * len);
    for (size_t line = 0; line < count; line++)
        for (size_t at = 0; at < len; at++)
            values.push_back(all.at(start + (transposes ? at * pitch + line : line * pitch + at)));
    return values;
}

extern "C" {
size_t cublasLtGetVersion() { return 120900; }
const char *cublasLtGetStatusString(int) { return "refused by the emulator"; }

int cublasLtCreate(int **handle) { return expect_no_capture(), *handle = new int, SUCCESS; }
int cublasLtDestroy(int *handle) { return delete handle, SUCCESS; }

int cublasLtMatrixLayoutCreate(Layout **layout, int type, uint64_t rows, uint64_t columns, int64_t pitch) {
    EXPECT(type <= HALF || type == R_16BF);
    return *layout = new Layout{type == R_16BF ? BFLOAT16 : type, rows, columns, pitch}, SUCCESS;
}
int cublasLtMatrixLayoutSetAttribute(Layout *layout, int name, const void *value, size_t len) {
    return name == 5 ? assign(layout->batch, value, len) : name == 6 ? assign(layout->step, value, len) : INVALID_VALUE;
}
int cublasLtMatrixLayoutDestroy(Layout *layout) { return delete layout, SUCCESS; }

int cublasLtMatmulDescCreate(Operation **operation, int compute, int scale) {
    EXPECT(scale == (compute == WIDE ? DOUBLE : FLOAT));
    return *operation = new Operation{compute}, SUCCESS;
}
int cublasLtMatmulDescSetAttribute(Operation *operation, int name, const void *value, size_t len) {
    switch (name) {
        case 3: return assign(operation->transposes_a, value, len);
        case 4: return assign(operation->transposes_b, value, len);
        case 7: return assign(operation->epilogue, value, len);
        case 8: return assign(operation->bias, value, len);
        default: return INVALID_VALUE;
    }
}
int cublasLtMatmulDescDestroy(Operation *operation) { return delete operation, SUCCESS; }

int cublasLtMatmulPreferenceCreate(Preference **preference) { return *preference = new Preference, SUCCESS; }
int cublasLtMatmulPreferenceSetAttribute(Preference *preference, int name, const void *value, size_t len) {
    if (name >= 5 && name <= 8) return assign(preference->alignments[name - 5], value, len);
    return name == 1 ? assign(preference->workspace, value, len)
           : name == 3 ? assign(preference->reductions, value, len) : INVALID_VALUE;
}
int cublasLtMatmulPreferenceDestroy(Preference *preference) { return delete preference, SUCCESS; }

// It has no epilogues for doubles.
int cublasLtMatmulAlgoGetHeuristic(int *, Operation *operation, Layout *a, Layout *b, Layout *c, Layout *d,
                                   Preference *preference, int most, Result *results, int *count) {
    if (!agree(*operation, *a, *b, *c, *d)) return INVALID_VALUE;
    if (d->type == DOUBLE && operation->epilogue != DEFAULT) return NOT_SUPPORTED;
    EXPECT(preference->workspace >= WORKSPACE);
    uint64_t alignment = *std::max_element(preference->alignments, preference->alignments + 4);
    *count = std::min(most, recipes());
    for (int at = 0; at < *count; at++) results[at] = {{uint64_t(at), WORKSPACE, alignment, {}}, WORKSPACE, SUCCESS, 1, {}};
    return SUCCESS;
}

int cublasLtMatmul(int *, Operation *described, const void *alpha, const void *left, Layout *a_layout,
                   const void *right, Layout *b_layout, const void *beta, const void *added, Layout *c_layout,
                   void *result, Layout *d_layout, const Algorithm *algorithm, void *workspace, size_t workspace_len,
                   Stream *stream) {
    Operation operation = *described;
    Layout a = *a_layout, b = *b_layout, c = *c_layout, d = *d_layout;
    auto factor = [&](const void *at) { return operation.compute == WIDE ? *(const double *)at : *(const float *)at; };
    double scale = factor(alpha), share = factor(beta);
    if (!agree(operation, a, b, c, d) || workspace_len < algorithm->workspace) return INVALID_VALUE;
    EXPECT((uintptr_t(left) | uintptr_t(right) | uintptr_t(added) | uintptr_t(result)) % algorithm->alignment == 0);
    EXPECT(uintptr_t(workspace) % 256 == 0 && d.count() == d.batch * d.rows * d.columns);
    int recipe = algorithm->index;
    if (fails()) return EXECUTION_FAILED;
    enqueue(stream, price(recipe), [=] {
        use_workspace(workspace);
        std::vector<double> all_a = load(left, a.type, a.count()), all_b = load(right, b.type, b.count());
        if (operation.compute == FAST_TF32 || (d.type == FLOAT && coarsens())) coarsen(all_a), coarsen(all_b);
        size_t m = d.rows, n = d.columns, k = operation.transposes_a ? a.rows : a.columns;
        std::vector<double> sums(d.count());
        for (int item = 0; item < d.batch; item++) {
            std::vector<double> rows = lines(all_a, item * a.step, a.pitch, !operation.transposes_a, m, k);
            std::vector<double> columns = lines(all_b, item * b.step, b.pitch, operation.transposes_b, n, k);
            for (size_t column = 0; column < n; column++)
                for (size_t row = 0; row < m; row++)
                    sums[item * d.step + column * m + row] = scale * dot(&rows[row * k], &columns[column * k], k);
        }
        std::vector<double> terms = share ? load(added, c.type, c.count()) : std::vector<double>(sums.size());
        std::vector<double> bias = operation.epilogue & BIAS ? load(operation.bias, d.type, m) : std::vector<double>(m);
        for (size_t at = 0; at < sums.size(); at++) {
            double x = sums[at] + share * terms[at] + bias[at % m];
            sums[at] = operation.epilogue & RELU ? std::max(x, 0.0) : operation.epilogue & GELU ? gelu_by_tanh(x) : x;
        }
        deliver(recipe, result, d.type, sums);
    });
    return SUCCESS;
}
}
