// The best elements of each line, in order. A radix selection finds them, and a bitonic network sorts them.

// A lesser key is a better element. No two entries of a line are equal, so the order is the CPU's.
struct alignas(16) Entry {
    Word key, index;

    __device__ bool precedes(const Entry &other) const { return key < other.key || (key == other.key && index < other.index); }
    __device__ static Entry padding() { return {~Word(0), ~Word(0)}; }
};

// In ascending order, with NaN last and the two zeros equal. A float's key is in the upper half.
__device__ inline Word key_of(Word value) { return value; }
__device__ inline Word key_of(long long value) { return Word(value) ^ Word(1) << 63; }
__device__ inline Word key_of(double value) {
    long long size = __double_as_longlong(fabs(value));
    return value != value ? ~Word(0) : key_of(value < 0 ? -size : size);
}
__device__ inline Word key_of(float value) {
    long long size = Word(__float_as_uint(fabs(value))) << 32;
    return value != value ? ~Word(0) << 32 : key_of(value < 0 ? -size : size);
}

// Each line of `[outer, len, inner]` gets `pitch` entries.
KERNEL(list_entries, Entry *entries, unsigned count, Divisor pitch, const void *data, int dtype, unsigned len,
       Divisor inner, int descends) {
    FOR_EACH(i, count) {
        unsigned outer = i, index = pitch.take_from(outer), column = inner.take_from(outer);
        Entry entry = Entry::padding();
        if (index < len) {
            unsigned at = (outer * len + index) * inner.value + column;
            Word key = with_dtype(dtype, [&](auto element) { return key_of(widen(((const decltype(element) *)data)[at])); });
            entry = {descends ? ~key : key, index};
        }
        entries[i] = entry;
    }
}

// A block takes a line. Byte by byte, through the key's first `key_bytes` and then the index's four, it narrows down
// the last entry that is taken. Those up to there go to `best` in any order, and padding fills its `pitch`.
KERNEL(select_entries, Entry *best, unsigned taken, unsigned pitch, const Entry *entries, unsigned len, int key_bytes) {
    const unsigned DIGITS = 256;
    __shared__ unsigned counts[DIGITS], found_digit, found_before, found_count, written;
    entries += blockIdx.x * len, best += blockIdx.x * pitch;
    Entry prefix = {0, 0}, mask = {0, 0};
    auto masked = [&](unsigned index) { return Entry{entries[index].key & mask.key, index & mask.index}; };
    if (threadIdx.x == 0) written = 0;
    for (unsigned byte = 0, wanted = taken;; byte++) {
        bool is_key = int(byte) < key_bytes;
        unsigned shift = is_key ? 56 - 8 * byte : 24 - 8 * (byte - key_bytes);
        if (threadIdx.x < DIGITS) counts[threadIdx.x] = 0;
        __syncthreads();
        // Scores mostly share their first byte, so a run of one digit is added at once.
        unsigned last = 0, run = 0;
#pragma unroll 4
        for (unsigned index = threadIdx.x; index < len; index += THREADS) {
            Word key = entries[index].key;
            if ((key & mask.key) != prefix.key || (index & mask.index) != prefix.index) continue;
            unsigned digit = (is_key ? key : index) >> shift & (DIGITS - 1);
            if (digit != last && run) atomicAdd(counts + last, run), run = 0;
            last = digit, run++;
        }
        if (run) atomicAdd(counts + last, run);
        __syncthreads();
        if (threadIdx.x < DIGITS && counts[threadIdx.x]) {
            unsigned before = 0, own = counts[threadIdx.x];
            for (unsigned digit = 0; digit < threadIdx.x; digit++) before += counts[digit];
            if (before < wanted && wanted <= before + own) found_digit = threadIdx.x, found_before = before, found_count = own;
        }
        __syncthreads();
        if (is_key) prefix.key |= Word(found_digit) << shift, mask.key |= Word(DIGITS - 1) << shift;
        else prefix.index |= Word(found_digit) << shift, mask.index |= Word(DIGITS - 1) << shift;
        wanted -= found_before;
        if (wanted == found_count) break;
    }
    for (unsigned index = threadIdx.x; index < len; index += THREADS)
        if (!prefix.precedes(masked(index))) best[atomicAdd(&written, 1u)] = entries[index];
    for (unsigned index = taken + threadIdx.x; index < pitch; index += THREADS) best[index] = Entry::padding();
}

// Orders one pair of a step of the network. `first` is where `entries` starts among all, whose lines have `pitch`.
__device__ inline void exchange(Entry *entries, unsigned first, unsigned pair, unsigned distance, unsigned size, unsigned pitch) {
    unsigned low = 2 * pair - (pair & (distance - 1));
    Entry a = entries[low], b = entries[low + distance];
    bool ascends = ((first + low) & (pitch - 1) & size) == 0;
    if (b.precedes(a) == ascends) entries[low] = b, entries[low + distance] = a;
}

// Of the merges from `least` to `most` entries, the steps that stay within a tile. All three are powers of two.
KERNEL(sort_tiles, Entry *entries, unsigned count, unsigned pitch, unsigned least, unsigned most) {
    const unsigned TILE = 4 * THREADS;
    __shared__ Entry tile[TILE];
    unsigned first = blockIdx.x * TILE, len = lesser(count - first, TILE);
    for (unsigned at = threadIdx.x; at < len; at += THREADS) tile[at] = entries[first + at];
    __syncthreads();
    for (unsigned size = least; size <= most; size *= 2)
        for (unsigned distance = lesser(size, TILE) / 2; distance > 0; distance /= 2) {
            for (unsigned pair = threadIdx.x; pair < len / 2; pair += THREADS) exchange(tile, first, pair, distance, size, pitch);
            __syncthreads();
        }
    for (unsigned at = threadIdx.x; at < len; at += THREADS) entries[first + at] = tile[at];
}

KERNEL(sort_across_tiles, Entry *entries, unsigned pairs, unsigned pitch, unsigned size, unsigned distance) {
    FOR_EACH(pair, pairs) exchange(entries, 0, pair, distance, size, pitch);
}

// The output is `[outer, taken, inner]`.
KERNEL(write_order, long long *output, unsigned count, Divisor taken, Divisor inner, const Entry *entries, unsigned pitch) {
    FOR_EACH(i, count) {
        unsigned outer = i, column = inner.take_from(outer), rank = taken.take_from(outer);
        output[i] = entries[(outer * inner.value + column) * pitch + rank].index;
    }
}
