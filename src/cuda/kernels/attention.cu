// Attention that stores no scores. A block takes some queries of one head through all its keys, a tile at a time. Each
// query keeps the greatest score so far and the total of its weights, and rescales its sums when the former grows.
// The heads are padded with zeros to WIDTH.

struct Problem {
    unsigned queries, keys, heads, key_heads, key_width, value_width, interleaves_heads;
    // A query sees only the keys up to so many past its own position.
    unsigned lookahead;
    // Between the mask's terms for neighbouring keys: 0 or 1.
    unsigned mask_step;
};

// One head of one array.
template <class E> struct Matrix {
    E *start;
    unsigned rows, width, pitch;

    __device__ Matrix(E *all, unsigned sample, unsigned head, unsigned heads, unsigned rows, unsigned width, bool is_interleaved)
        : start(all + (sample * heads * rows + head * (is_interleaved ? 1 : rows)) * width), rows(rows), width(width),
          pitch(is_interleaved ? heads * width : width) {}
};

// The spare pack spreads eight rows over all banks.
const int PITCH = WIDTH + LANES;

// Rows on their way to shared memory. The next ones are fetched while the last are multiplied.
template <int ROWS> struct Tile {
    static const int ACROSS = WIDTH / LANES, PACKS = ROWS * ACROSS / THREADS;
    Pack<T, LANES> packs[PACKS];

    __device__ __forceinline__ void fetch(const Matrix<const T> &matrix, unsigned top) {
#pragma unroll
        for (int turn = 0; turn < PACKS; turn++) {
            unsigned slot = turn * THREADS + threadIdx.x, row = top + slot / ACROSS, column = slot % ACROSS * LANES;
            packs[turn] = {};
            if (row < matrix.rows && column < matrix.width)
                packs[turn] = Pack<T, LANES>::load(matrix.start + row * matrix.pitch + column);
        }
    }

    __device__ __forceinline__ void store(T *shared) const {
#pragma unroll
        for (int turn = 0; turn < PACKS; turn++) {
            unsigned slot = turn * THREADS + threadIdx.x;
            packs[turn].store(shared + slot / ACROSS * PITCH + slot % ACROSS * LANES);
        }
    }
};

// A thread's part in a query, which it shares with SHARERS neighbours.
template <int SHARERS> struct Query {
    float peak, total;
    unsigned position, visible;
    const T *mask;

    // Turns this thread's scores of a tile into weights. Gives the factor for the sums so far.
    template <int N, class Key>
    __device__ __forceinline__ float weigh(float (&scores)[N], float scale, unsigned mask_step, Key key) {
        float former = peak;
#pragma unroll
        for (int at = 0; at < N; at++) scores[at] = product(scores[at], scale);
        if (mask) {
#pragma unroll
            for (int at = 0; at < N; at++)
                if (key(at) < visible) scores[at] += float(mask[key(at) * mask_step]);
        }
#pragma unroll
        for (int at = 0; at < N; at++) {
            if (key(at) >= visible) scores[at] = -INFINITY;
            peak = fmaxf(peak, scores[at]);
        }
#pragma unroll
        for (int distance = 1; distance < SHARERS; distance *= 2) peak = fmaxf(peak, __shfl_xor_sync(ALL_LANES, peak, distance));
        float base = peak == -INFINITY ? 0 : peak, factor = __expf(former - base);
        total *= factor;
#pragma unroll
        for (int at = 0; at < N; at++) total += scores[at] = __expf(scores[at] - base);
        return factor;
    }

    // The last factor for the sums. A query that saw no key gives zeros.
    __device__ __forceinline__ float finish() {
#pragma unroll
        for (int distance = 1; distance < SHARERS; distance *= 2) total += __shfl_xor_sync(ALL_LANES, total, distance);
        return total == 0 ? 0 : 1 / total;
    }
};

#if IS_NARROW
// Tensor cores. A warp takes 16 queries. Of each 8 by 8 matrix, lane `4 * row + pair` has the two elements of `row`
// from column `2 * pair` on.
const int QUERIES = 64, KEYS = 64, ROWS = 2, SHARERS = 4;

// The quarters of 16 by 16 elements: upper left, lower left, upper right, lower right.
struct Quarters {
    unsigned at[4];
};

struct Sums {
    float at[4];
};

__device__ inline unsigned paired(T first, T second) {
    Pack<T, 2> pair = {{first, second}};
    return *reinterpret_cast<unsigned *>(&pair);
}

// With TURNS, each quarter is transposed in its place.
template <bool TURNS> __device__ __forceinline__ Quarters load_quarters(const T *corner) {
    Quarters loaded;
    unsigned lane = threadIdx.x % WARP;
#if __CUDA_ARCH__ >= 750
    unsigned row = __cvta_generic_to_shared(corner + lane % 16 * PITCH + lane / 16 * 8);
#define LOAD(modifier)                                                                             \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" modifier ".shared.b16 {%0, %1, %2, %3}, [%4];"    \
                 : "=r"(loaded.at[0]), "=r"(loaded.at[1]), "=r"(loaded.at[2]), "=r"(loaded.at[3]) \
                 : "r"(row) : "memory")
    if (TURNS) LOAD(".trans");
    else LOAD("");
#else
    for (int quarter = 0; quarter < 4; quarter++) {
        const T *start = corner + quarter % 2 * 8 * PITCH + quarter / 2 * 8;
        start += TURNS ? lane % 4 * 2 * PITCH + lane / 4 : lane / 4 * PITCH + lane % 4 * 2;
        loaded.at[quarter] = paired(start[0], start[TURNS ? PITCH : 1]);
    }
#endif
    return loaded;
}

// Adds the product of `a` and a matrix of 16 by 8, whose upper and lower halves come transposed. The first two sums
// are of the upper half of the result.
#if __CUDA_ARCH__ >= 800
#if IS_HALF
#define FACTORS "f16.f16"
#else
#define FACTORS "bf16.bf16"
#endif
__device__ __forceinline__ Sums add_product(Sums sums, Quarters a, unsigned upper, unsigned lower) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." FACTORS ".f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3])
                 : "r"(a.at[0]), "r"(a.at[1]), "r"(a.at[2]), "r"(a.at[3]), "r"(upper), "r"(lower));
    return sums;
}
#elif __CUDA_ARCH__ >= 750 && IS_HALF
__device__ __forceinline__ Sums add_product(Sums sums, Quarters a, unsigned upper, unsigned lower) {
#pragma unroll
    for (int half = 0; half < 2; half++)
        asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, {%0, %1, %2, %3};"
                     : "+f"(sums.at[0]), "+f"(sums.at[1]), "+f"(sums.at[2]), "+f"(sums.at[3])
                     : "r"(a.at[2 * half]), "r"(a.at[2 * half + 1]), "r"(half ? lower : upper));
    return sums;
}
#else
// The same without the instruction. It is slow, so the plain attention is then chosen.
__device__ __noinline__ Sums add_product(Sums sums, Quarters a, unsigned upper, unsigned lower) {
    unsigned lane = threadIdx.x % WARP;
    auto of_lane = [](unsigned first, unsigned second, unsigned source) {
        Word both = __shfl_sync(ALL_LANES, Word(second) << 32 | first, source);
        return *reinterpret_cast<Pack<T, 4> *>(&both);
    };
    for (int pair = 0; pair < 4; pair++) {
        Pack<T, 4> rows[2], columns[2];
        for (int side = 0; side < 2; side++) {
            rows[side] = of_lane(a.at[side], a.at[side + 2], lane / 4 * 4 + pair);
            columns[side] = of_lane(upper, lower, (lane % 4 * 2 + side) * 4 + pair);
        }
        for (int sum = 0; sum < 4; sum++)
            for (int term = 0; term < 4; term++) sums.at[sum] += float(rows[sum / 2].at[term]) * float(columns[sum % 2].at[term]);
    }
    return sums;
}
#endif

struct Products {
    // Of a thread's scores and sums, so many are neighbours, and so far apart are such runs.
    static const int RUN = 2, GAP = 8;
    Quarters queries[WIDTH / 16];

    __device__ static unsigned row(int own) { return threadIdx.x / WARP * 16 + threadIdx.x % WARP / 4 + 8 * own; }
    __device__ static unsigned column(int at) { return at / RUN * GAP + threadIdx.x % SHARERS * RUN + at % RUN; }
    __device__ static unsigned key(int at) { return column(at); }

    // The queries stay in registers, so they only pass through the keys' memory.
    __device__ static T *room_for_queries(T *keys) { return keys; }

    __device__ __forceinline__ explicit Products(const T *shared) {
#pragma unroll
        for (int part = 0; part < WIDTH / 16; part++)
            queries[part] = load_quarters<false>(shared + threadIdx.x / WARP * 16 * PITCH + 16 * part);
    }

    template <int N>
    __device__ __forceinline__ static void add(float (&sums)[ROWS][N], int at, Quarters a, unsigned upper, unsigned lower) {
        Sums added = add_product({{sums[0][at], sums[0][at + 1], sums[1][at], sums[1][at + 1]}}, a, upper, lower);
        sums[0][at] = added.at[0], sums[0][at + 1] = added.at[1], sums[1][at] = added.at[2], sums[1][at + 1] = added.at[3];
    }

    __device__ __forceinline__ void score(float (&scores)[ROWS][KEYS / SHARERS], const T *keys) const {
#pragma unroll
        for (int part = 0; part < WIDTH / 16; part++)
#pragma unroll
            for (int group = 0; group < KEYS / 16; group++) {
                Quarters b = load_quarters<false>(keys + 16 * group * PITCH + 16 * part);
                add(scores, 4 * group, queries[part], b.at[0], b.at[2]);
                add(scores, 4 * group + 2, queries[part], b.at[1], b.at[3]);
            }
    }

    __device__ __forceinline__ void mix(float (&sums)[ROWS][WIDTH / SHARERS], const float (&weights)[ROWS][KEYS / SHARERS],
                                        const T *values) const {
#pragma unroll
        for (int group = 0; group < KEYS / 16; group++) {
            Quarters a;
#pragma unroll
            for (int quarter = 0; quarter < 4; quarter++) {
                int at = 4 * group + quarter / 2 * 2;
                a.at[quarter] = paired(T(weights[quarter % 2][at]), T(weights[quarter % 2][at + 1]));
            }
#pragma unroll
            for (int part = 0; part < WIDTH / 16; part++) {
                Quarters b = load_quarters<true>(values + 16 * group * PITCH + 16 * part);
                add(sums, 4 * part, a, b.at[0], b.at[1]);
                add(sums, 4 * part + 2, a, b.at[2], b.at[3]);
            }
        }
    }
};
#else
// True float32. Eight neighbouring threads share some queries, and the tiles fit in 48 KB.
const int ROWS = WIDTH > 64 ? 2 : 4, SHARERS = 8, QUERIES = ROWS * THREADS / SHARERS, KEYS = WIDTH > 64 ? 16 : 32;

struct Products {
    static const int RUN = 4, GAP = RUN * SHARERS;
    typedef Pack<float, RUN> Run;
    const float *queries;

    __device__ static unsigned row(int own) { return threadIdx.x / SHARERS + THREADS / SHARERS * own; }
    __device__ static unsigned column(int at) { return at / RUN * GAP + threadIdx.x % SHARERS * RUN + at % RUN; }
    __device__ static unsigned key(int at) { return at * SHARERS + threadIdx.x % SHARERS; }

    __device__ static float *room_for_queries(float *) {
        __shared__ Run room[QUERIES * PITCH / RUN];
        return reinterpret_cast<float *>(room);
    }

    __device__ explicit Products(const float *shared) : queries(shared) {}

    __device__ __forceinline__ void score(float (&scores)[ROWS][KEYS / SHARERS], const float *keys) const {
#pragma unroll 4
        for (int first = 0; first < WIDTH; first += RUN) {
            Run rows[ROWS];
#pragma unroll
            for (int own = 0; own < ROWS; own++) rows[own] = Run::load(queries + row(own) * PITCH + first);
#pragma unroll
            for (int at = 0; at < KEYS / SHARERS; at++) {
                Run run = Run::load(keys + key(at) * PITCH + first);
#pragma unroll
                for (int term = 0; term < ROWS * RUN; term++) scores[term % ROWS][at] += rows[term % ROWS].at[term / ROWS] * run.at[term / ROWS];
            }
        }
    }

    // Each of a query's threads needs all its weights. The block's barriers keep the next tile's from overwriting them.
    __device__ __forceinline__ void mix(float (&sums)[ROWS][WIDTH / SHARERS], const float (&weights)[ROWS][KEYS / SHARERS],
                                        const float *values) const {
        const int SPAN = KEYS + 2 * RUN;
        __shared__ Run room[QUERIES * SPAN / RUN];
        float *all = reinterpret_cast<float *>(room);
#pragma unroll
        for (int own = 0; own < ROWS; own++)
#pragma unroll
            for (int at = 0; at < KEYS / SHARERS; at++) all[row(own) * SPAN + key(at)] = weights[own][at];
        __syncwarp();
#pragma unroll 2
        for (int first = 0; first < KEYS; first += RUN) {
            Run rows[ROWS];
#pragma unroll
            for (int own = 0; own < ROWS; own++) rows[own] = Run::load(all + row(own) * SPAN + first);
#pragma unroll
            for (int step = 0; step < RUN; step++)
#pragma unroll
                for (int at = 0; at < WIDTH / SHARERS; at += RUN) {
                    Run run = Run::load(values + (first + step) * PITCH + column(at));
#pragma unroll
                    for (int term = 0; term < ROWS * RUN; term++) sums[term / RUN][at + term % RUN] += rows[term / RUN].at[step] * run.at[term % RUN];
                }
        }
    }
};
#endif

// Both widths are multiples of LANES. `mask_rows` finds the mask's terms for each query of each head.
KERNEL(attend, T *output, const T *all_queries, const T *all_keys, const T *all_values, Problem problem, float scale,
       const T *mask, Walk mask_rows) {
    __shared__ Pack<T, LANES> key_room[KEYS * PITCH / LANES], value_room[KEYS * PITCH / LANES];
    T *shared_keys = reinterpret_cast<T *>(key_room), *shared_values = reinterpret_cast<T *>(value_room);
    unsigned tiles = (problem.queries + QUERIES - 1) / QUERIES, matrix = blockIdx.x / tiles, top = blockIdx.x % tiles * QUERIES;
    unsigned sample = matrix / problem.heads, head = matrix % problem.heads, key_head = head / (problem.heads / problem.key_heads);
    bool mingles = problem.interleaves_heads;
    Matrix<const T> keys(all_keys, sample, key_head, problem.key_heads, problem.keys, problem.key_width, mingles);
    Matrix<const T> values(all_values, sample, key_head, problem.key_heads, problem.keys, problem.value_width, mingles);
    auto visible_to = [&](unsigned position) { return lesser(position + problem.lookahead + 1, problem.keys); };

    Tile<QUERIES> own_queries;
    Tile<KEYS> next_keys, next_values;
    own_queries.fetch({all_queries, sample, head, problem.heads, problem.queries, problem.key_width, mingles}, top);
    next_keys.fetch(keys, 0), next_values.fetch(values, 0);
    T *shared_queries = Products::room_for_queries(shared_keys);
    own_queries.store(shared_queries);
    __syncthreads();
    Products products(shared_queries);

    Query<SHARERS> queries[ROWS];
#pragma unroll
    for (int own = 0; own < ROWS; own++) {
        unsigned position = top + Products::row(own), inside = lesser(position, problem.queries - 1);
        queries[own] = {-INFINITY, 0, position, visible_to(inside), mask ? mask + mask_rows(matrix * problem.queries + inside) : nullptr};
    }
    float sums[ROWS][WIDTH / SHARERS] = {};
    for (unsigned first = 0, end = visible_to(lesser(top + QUERIES, problem.queries) - 1); first < end; first += KEYS) {
        __syncthreads();
        next_keys.store(shared_keys), next_values.store(shared_values);
        __syncthreads();
        if (first + KEYS < end) next_keys.fetch(keys, first + KEYS), next_values.fetch(values, first + KEYS);
        float scores[ROWS][KEYS / SHARERS] = {};
        products.score(scores, shared_keys);
#pragma unroll
        for (int own = 0; own < ROWS; own++) {
            float factor = queries[own].weigh(scores[own], scale, problem.mask_step, [&](int at) { return first + Products::key(at); });
#pragma unroll
            for (int at = 0; at < WIDTH / SHARERS; at++) sums[own][at] *= factor;
        }
        products.mix(sums, scores, shared_values);
    }

    Matrix<T> results(output, sample, head, problem.heads, problem.queries, problem.value_width, mingles);
#pragma unroll
    for (int own = 0; own < ROWS; own++) {
        float factor = queries[own].finish();
#pragma unroll
        for (int at = 0; at < WIDTH / SHARERS; at += Products::RUN) {
            Pack<T, Products::RUN> run;
#pragma unroll
            for (int lane = 0; lane < Products::RUN; lane++) run.at[lane] = T(sums[own][at + lane] * factor);
            if (queries[own].position < results.rows && Products::column(at) < results.width)
                run.store(results.start + queries[own].position * results.pitch + Products::column(at));
        }
    }
}
