// A team of a block's threads takes each line of an array that is `[outer, len, inner]`.

struct Lines {
    unsigned count, len;
    Divisor inner;
    // The logarithms of a team's size and of the distance between its members. Along the last axis they are neighbours.
    // Along any other they are as far apart as can be, so that neighbouring threads read neighbouring lines.
    unsigned size_bits, spacing_bits;
    // Whether the lines are contiguous, and consist of whole packs.
    unsigned are_packed;
};

// Teams beyond the last line have no elements, but still take part in every exchange.
struct Team {
    unsigned size, spacing, member, line, len, start, step;

    __device__ explicit Team(const Lines &lines) : size(1 << lines.size_bits), spacing(1 << lines.spacing_bits) {
        member = threadIdx.x >> lines.spacing_bits & (size - 1);
        line = blockIdx.x * (THREADS >> lines.size_bits);
        line += spacing > 1 ? threadIdx.x & (spacing - 1) : threadIdx.x >> lines.size_bits;
        len = line < lines.count ? lines.len : 0;
        unsigned outer = line, column = lines.inner.take_from(outer);
        step = lines.inner.value;
        start = outer * len * step + column;
    }

    __device__ unsigned at(unsigned index) const { return start + index * step; }
    __device__ bool leads() const { return member == 0 && len > 0; }

    // Gives each member the same total of all their shares.
    template <class N, class Combine> __device__ N total(N share, Combine combine) const {
        __shared__ N shares[THREADS];
        unsigned span = size * spacing, gap = greater(spacing, unsigned(WARP));
        for (unsigned distance = spacing; distance < span && distance < WARP; distance *= 2)
            share = combine(share, __shfl_xor_sync(ALL_LANES, share, distance));
        if (span <= gap) return share;
        shares[threadIdx.x] = share;
        __syncthreads();
        const N *own = shares + (threadIdx.x & ~(span - 1)) + (threadIdx.x & (gap - 1));
        share = own[0];
        for (unsigned other = gap; other < span; other += gap) share = combine(share, own[other]);
        __syncthreads();
        return share;
    }
};
