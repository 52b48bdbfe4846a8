// Reading and writing the rows that indices name, and finding indices. A row has `width` units of `size` bytes.

const int INT64 = 6;

__device__ __noinline__ long long index_of_any(const void *indices, int dtype, unsigned at) {
    return with_dtype(dtype, [&](auto element) { return convert<long long>(((const decltype(element) *)indices)[at]); });
}

// How each place among the indices finds its row: `depth` neighbouring indices step on from a first row.
struct Lookup {
    enum Rule { CLIP, WRAP, REFUSE, FROM_END } rule;
    int dtype, depth;
    struct {
        int extent, stride;
    } axes[Walk::MOST_AXES];

    // No axis is empty, so an index that is refused can count as 0.
    __device__ int resolve(long long index, int extent, const Faults &faults) const {
        if (index >= 0 && index < extent) return int(index);
        if (rule == FROM_END && index < 0 && index >= -extent) return int(index) + extent;
        if (rule == CLIP) return index < 0 ? 0 : extent - 1;
        if (rule == WRAP) return int((index % extent + extent) % extent);
        faults.note(Faults::INDEX, index, extent);
        return 0;
    }

    __device__ unsigned row(unsigned first_row, const void *indices, unsigned first_index, const Faults &faults) const {
#pragma unroll
        for (int axis = 0; axis < Walk::MOST_AXES; axis++) {
            if (axis >= depth) break;
            unsigned at = first_index + axis;
            long long index = dtype == INT64 ? ((const long long *)indices)[at] : index_of_any(indices, dtype, at);
            first_row += resolve(index, axes[axis].extent, faults) * axes[axis].stride;
        }
        return first_row;
    }
};

KERNEL(gather, void *output, const void *data, unsigned count, Divisor width, int size, const void *indices,
       Lookup lookup, Walk first_rows, Walk first_indices, Faults faults) {
    FOR_EACH(i, count) {
        unsigned place = i, column = width.take_from(place);
        unsigned row = lookup.row(first_rows(place), indices, first_indices(place), faults);
        WITH_BITS(size, ((Bits *)output)[i] = ((const Bits *)data)[row * width.value + column])
    }
}

// Of several updates for a row the last one stays, so each row first learns which that is. 0 stands for none.
KERNEL(claim, unsigned *claims, unsigned places, const void *indices, Lookup lookup, Walk first_rows,
       Walk first_indices, Faults faults) {
    FOR_EACH(place, places) atomicMax(claims + lookup.row(first_rows(place), indices, first_indices(place), faults), place + 1);
}

KERNEL(scatter, void *output, const void *data, unsigned count, Divisor width, int size, const void *updates,
       const unsigned *claims) {
    FOR_EACH(i, count) {
        unsigned row = i, column = width.take_from(row), claim = claims[row];
        WITH_BITS(size, ((Bits *)output)[i] = claim ? ((const Bits *)updates)[(claim - 1) * width.value + column]
                                                    : ((const Bits *)data)[i])
    }
}

// One block replaces each of `counts` by the sum of those before it.
KERNEL(count_before, unsigned *counts, unsigned len, long long *total) {
    __shared__ unsigned shares[THREADS];
    unsigned run = (len + THREADS - 1) / THREADS, first = lesser(threadIdx.x * run, len), end = lesser(first + run, len);
    unsigned share = 0, before = 0;
    for (unsigned at = first; at < end; at++) share += counts[at];
    shares[threadIdx.x] = share;
    __syncthreads();
    for (unsigned earlier = 0; earlier < threadIdx.x; earlier++) before += shares[earlier];
    for (unsigned at = first; at < end; at++) {
        unsigned own = counts[at];
        counts[at] = before;
        before += own;
    }
    if (threadIdx.x == THREADS - 1) *total = before;
}

KERNEL(count_truths, unsigned *counts, unsigned runs, unsigned run, const bool *truths, unsigned len) {
    FOR_EACH(i, runs) {
        unsigned count = 0;
        for (unsigned at = i * run; at < lesser((i + 1) * run, len); at++) count += truths[at];
        counts[i] = count;
    }
}

// The innermost axis comes first.
struct Extents {
    int rank;
    Divisor axes[Walk::MOST_AXES];
};

// A row for each axis, and a column for each element that holds.
KERNEL(list_truths, long long *output, const unsigned *before, unsigned runs, unsigned run, const bool *truths,
       unsigned len, const long long *total, Extents extents) {
    FOR_EACH(i, runs) {
        for (unsigned at = i * run, column = before[i]; at < lesser((i + 1) * run, len); at++) {
            if (!truths[at]) continue;
            unsigned rest = at;
#pragma unroll
            for (int axis = 0; axis < Walk::MOST_AXES; axis++)
                if (axis < extents.rank) output[(extents.rank - 1 - axis) * *total + column] = extents.axes[axis].take_from(rest);
            column++;
        }
    }
}
