// How the driver sees a kernel that was built for the host.

#pragma once

#include <cstddef>

struct Kernel {
    // Of each parameter, and then zeros.
    size_t sizes[96];
    void (*run)(unsigned blocks, unsigned threads, const void **arguments);
};
