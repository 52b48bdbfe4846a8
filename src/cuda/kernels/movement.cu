// Moving and converting elements of any dtype. Where a kernel takes a `size`, it moves units of so many bytes, which
// may each hold several elements. The counts and walks are then in units.

KERNEL(fill, void *output, Word count, int size, Word bits) {
    WITH_BITS(size, FOR_EACH(i, count) ((Bits *)output)[i] = Bits(bits))
}

KERNEL(cast, void *output, int to, const void *input, int from, Word count) {
    FOR_EACH(i, count) with_dtype(from, [&](auto source) {
        auto value = widen(((const decltype(source) *)input)[i]);
        with_dtype(to, [&](auto target) { ((decltype(target) *)output)[i] = convert<decltype(target)>(value); });
    });
}

KERNEL(copy, void *output, Walk to, const void *input, Walk from, unsigned count, int size) {
    FOR_EACH(i, count) {
        int target = to(i), source = from(i);
        WITH_BITS(size, ((Bits *)output)[target] = ((const Bits *)input)[source])
    }
}

// Matrices whose rows are contiguous in the input, and whose columns are in the output.
struct Matrices {
    unsigned rows, columns;
    int input_pitch, output_pitch;
    Divisor tiles_across, tiles_down;
};

template <class Bits>
__device__ inline void turn_tile(Bits *output, const Bits *input, const Matrices &matrices, unsigned top, unsigned left) {
    // The spare column spreads a column over all banks.
    __shared__ Bits tile[WARP][WARP + (sizeof(Bits) < 4 ? 4 / sizeof(Bits) : 1)];
    unsigned lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
#pragma unroll
    for (unsigned step = 0; step < WARP; step += THREADS / WARP)
        if (top + step + warp < matrices.rows && left + lane < matrices.columns)
            tile[step + warp][lane] = input[int(top + step + warp) * matrices.input_pitch + int(left + lane)];
    __syncthreads();
#pragma unroll
    for (unsigned step = 0; step < WARP; step += THREADS / WARP)
        if (left + step + warp < matrices.columns && top + lane < matrices.rows)
            output[int(left + step + warp) * matrices.output_pitch + int(top + lane)] = tile[lane][step + warp];
}

// A block turns a tile, so that both its reads and its writes are of neighbours. The walks find each matrix.
KERNEL(transpose, void *output, Walk to, const void *input, Walk from, Matrices matrices, int size) {
    unsigned matrix = blockIdx.x, left = matrices.tiles_across.take_from(matrix) * WARP;
    unsigned top = matrices.tiles_down.take_from(matrix) * WARP;
    auto turn = [&](auto bits) {
        turn_tile((decltype(bits) *)output + to(matrix), (const decltype(bits) *)input + from(matrix), matrices, top, left);
    };
    size == 1 ? turn((unsigned char)0) : size == 2 ? turn((unsigned short)0) : size == 4 ? turn(0u) : turn(Word());
}

// Some parts of a concatenation, which lie side by side from column `left` of rows that are `pitch` apart.
struct Parts {
    static const int MOST = 8;
    Divisor width;
    unsigned left, pitch, widths[MOST];
};

KERNEL(join, void *output, unsigned count, int size, Parts parts, const void *a, const void *b, const void *c,
       const void *d, const void *e, const void *f, const void *g, const void *h) {
    const void *inputs[Parts::MOST] = {a, b, c, d, e, f, g, h};
    FOR_EACH(i, count) {
        unsigned row = i, column = parts.width.take_from(row), target = row * parts.pitch + parts.left + column;
        unsigned width = parts.widths[0];
        const void *input = a;
#pragma unroll
        for (int part = 1; part < Parts::MOST; part++)
            if (column >= width) column -= width, width = parts.widths[part], input = inputs[part];
        WITH_BITS(size, ((Bits *)output)[target] = ((const Bits *)input)[row * width + column])
    }
}

// The innermost axis comes first.
struct Borders {
    enum Kind { CONSTANT, EDGE, REFLECT, WRAP } kind;
    int rank;
    struct {
        Divisor padded;
        int before, extent;
    } axes[Walk::MOST_AXES];
};

// An element of `size` bytes, as often as it fits in a word.
__device__ inline Word repeat(const unsigned char *element, int size) {
    Word bits = 0;
#pragma unroll
    for (int byte = 0; byte < 8; byte++) bits |= Word(element[byte & (size - 1)]) << 8 * byte;
    return bits;
}

KERNEL(pad, void *output, const void *input, unsigned count, int size, Borders borders, const unsigned char *constant,
       int constant_size) {
    FOR_EACH(i, count) {
        unsigned rest = i, source = 0, stride = 1;
        bool is_constant = false;
#pragma unroll
        for (int axis = 0; axis < Walk::MOST_AXES; axis++) {
            if (axis >= borders.rank) break;
            int extent = borders.axes[axis].extent;
            int at = int(borders.axes[axis].padded.take_from(rest)) - borders.axes[axis].before;
            if (at < 0 || at >= extent) {
                unsigned period = borders.kind == Borders::REFLECT ? greater(2u * extent - 2, 1u) : extent;
                unsigned phase = at < 0 ? period - 1 - unsigned(-at - 1) % period : at % period;
                is_constant = borders.kind == Borders::CONSTANT;
                if (borders.kind == Borders::EDGE) at = at < 0 ? 0 : extent - 1;
                else at = phase < unsigned(extent) ? phase : period - phase;
            }
            source += at * stride;
            stride *= extent;
        }
        Word filler = is_constant && constant ? repeat(constant, constant_size) : 0;
        WITH_BITS(size, ((Bits *)output)[i] = is_constant ? Bits(filler) : ((const Bits *)input)[source])
    }
}
