// Arrays in a device's memory, as doubles.

#include <algorithm>
#include <cmath>

#include "device.h"

template <class Use> static void with_type(int type, Use use) {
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
