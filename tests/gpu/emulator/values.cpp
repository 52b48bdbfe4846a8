// What the two libraries share: arrays in a device's memory as doubles, and their faults.

#include <algorithm>
#include <cmath>
#include <cstring>

#include "device.h"

struct BFloat16 {
    uint16_t bits;

    BFloat16(double wide = 0) {
        float value = wide;
        uint32_t whole;
        memcpy(&whole, &value, sizeof whole);
        bits = value != value ? 0x7fff : (whole + 0x7fff + (whole >> 16 & 1)) >> 16;
    }

    operator double() const {
        uint32_t whole = uint32_t(bits) << 16;
        float value;
        return memcpy(&value, &whole, sizeof value), value;
    }
};

template <class Use> static void with_type(int type, Use use) {
    if (type == BFLOAT16) return use(BFloat16());
    EXPECT(type == FLOAT || type == DOUBLE || type == HALF);
    type == FLOAT ? use(float()) : type == DOUBLE ? use(double()) : use(_Float16());
}

std::vector<double> load(const void *start, int type, size_t count) {
    std::vector<double> values(count);
    with_type(type, [&](auto element) {
        expect_on_device(start, count * sizeof element);
        std::copy_n(static_cast<const decltype(element) *>(start), count, values.begin());
    });
    return values;
}

void store(void *start, int type, const std::vector<double> &values) {
    with_type(type, [&](auto element) {
        expect_on_device(start, values.size() * sizeof element);
        std::copy(values.begin(), values.end(), static_cast<decltype(element) *>(start));
    });
}

void coarsen(std::vector<double> &values) {
    for (double &value : values) {
        int exponent;
        double fraction = std::frexp(value, &exponent);
        value = std::ldexp(std::nearbyint(fraction * 2048) / 2048, exponent);
    }
}

double dot(const double *left, const double *right, size_t count) {
    double sums[4] = {};
    size_t at = 0;
    for (; at + 4 <= count; at += 4)
        for (size_t lane = 0; lane < 4; lane++) sums[lane] += left[at + lane] * right[at + lane];
    for (; at < count; at++) sums[0] += left[at] * right[at];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

double gelu_by_tanh(double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))); }

static bool has_fault(const char *name) {
    const char *fault = getenv("EMULATED_FAULT");
    return fault && strcmp(fault, name) == 0;
}

int recipes() { return has_fault("first") ? 2 : 1; }
double price(int recipe) { return 1 + recipe / 2.0; }
bool fails() { return has_fault("failing"); }
bool coarsens() { return has_fault("coarse"); }

void use_workspace(void *start) {
    expect_on_device(start, WORKSPACE);
    memset(start, -1, WORKSPACE);
}

void deliver(int recipe, void *start, int type, std::vector<double> values) {
    if (has_fault("wrong") || (has_fault("first") && recipe == 0)) values.back() += 1;
    if (!has_fault("silent")) store(start, type, values);
}
