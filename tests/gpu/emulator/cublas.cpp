// cuBLAS: products of column-major matrices, by their definition.

#include "device.h"

enum Status { SUCCESS = 0, INVALID_VALUE = 7 };
enum Compute { SINGLE = 68, WIDE = 70, FAST_16F = 74, FAST_TF32 = 77 };

struct Handle {
    Stream *stream;
};

// The columns of a matrix or, if `transposes`, its rows.
static std::vector<double> lines(const std::vector<double> &all, size_t start, int pitch, bool transposes, int count,
                                 int len) {
    std::vector<double> values;
    for (size_t line = 0; line < size_t(count); line++)
        for (size_t at = 0; at < size_t(len); at++)
            values.push_back(all.at(start + (transposes ? at * pitch + line : line * pitch + at)));
    return values;
}

extern "C" {
int cublasGetProperty(int, int *major) { return *major = 12, SUCCESS; }
const char *cublasGetStatusString(int) { return "refused by the emulator"; }

int cublasCreate_v2(Handle **handle) { return expect_no_capture(), *handle = new Handle(), SUCCESS; }
int cublasDestroy_v2(Handle *handle) { return delete handle, SUCCESS; }
int cublasSetStream_v2(Handle *handle, Stream *stream) { return handle->stream = stream, SUCCESS; }
int cublasSetWorkspace_v2(Handle *, uintptr_t start, size_t) { return start % 256 ? INVALID_VALUE : SUCCESS; }

int cublasGemmStridedBatchedEx(Handle *handle, int transposes_a, int transposes_b, int m, int n, int k,
                               const void *alpha, const void *a, int a_type, int a_pitch, long long a_step,
                               const void *b, int b_type, int b_pitch, long long b_step, const void *beta, void *c,
                               int c_type, int c_pitch, long long c_step, int batch, int compute, int) {
    auto factor = [&](const void *at) { return compute == WIDE ? *(const double *)at : *(const float *)at; };
    if (a_pitch < (transposes_a ? k : m) || b_pitch < (transposes_b ? n : k)) return INVALID_VALUE;
    EXPECT(a_type == c_type && b_type == c_type && (compute == WIDE) == (c_type == DOUBLE));
    EXPECT(factor(alpha) == 1 && factor(beta) == 0 && c_pitch == m && c_step == 1LL * m * n);
    enqueue(handle->stream, [=] {
        std::vector<double> all_a = load(a, a_type, batch * a_step), all_b = load(b, b_type, batch * b_step);
        if (compute == FAST_16F || compute == FAST_TF32) coarsen(all_a), coarsen(all_b);
        std::vector<double> sums(batch * c_step);
        for (int item = 0; item < batch; item++) {
            std::vector<double> left = lines(all_a, item * a_step, a_pitch, transposes_a, k, m);
            std::vector<double> right = lines(all_b, item * b_step, b_pitch, transposes_b, n, k);
            for (long column = 0; column < n; column++)
                for (long at = 0; at < k; at++)
                    for (long row = 0; row < m; row++)
                        sums[item * c_step + column * m + row] += left[at * m + row] * right[column * k + at];
        }
        store(c, c_type, sums);
    });
    return SUCCESS;
}
}
