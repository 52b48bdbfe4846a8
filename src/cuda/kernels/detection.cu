// The tails of detectors. Each image has `rows` candidates, which are scored, compacted, ranked and suppressed.
// How many pass each stage stays on the device, so the host never waits and the launches can be replayed.

struct Box {
    Real v[4];

    __device__ static Box at(const Real *values) { return {{values[0], values[1], values[2], values[3]}}; }

    __device__ Box to_corners() const { return {{v[0] - v[2] / 2, v[1] - v[3] / 2, v[0] + v[2] / 2, v[1] + v[3] / 2}}; }
    __device__ Box to_center() const { return {{(v[0] + v[2]) / 2, (v[1] + v[3]) / 2, v[2] - v[0], v[3] - v[1]}}; }

    // The area that two boxes, given by their corners, have in common.
    __device__ Real shared_with(const Box &other) const {
        return greater(lesser(v[2], other.v[2]) - greater(v[0], other.v[0]), Real(0)) *
               greater(lesser(v[3], other.v[3]) - greater(v[1], other.v[1]), Real(0));
    }

    __device__ void store(Real *values, int clips) const {
        for (int i = 0; i < 4; i++) values[i] = clips ? lesser(greater(v[i], Real(0)), Real(1)) : v[i];
    }
};

// One of each pixel's `kinds` of anchor.
KERNEL(anchors, Real *output, unsigned pixels, unsigned width, unsigned kinds, unsigned kind, double offset_y,
       double offset_x, double step_y, double step_x, double box_width, double box_height, int clips) {
    FOR_EACH(i, pixels) {
        float y = (float(i / width) + float(offset_y)) * float(step_y), half_height = float(box_height) / 2;
        float x = (float(i % width) + float(offset_x)) * float(step_x), half_width = float(box_width) / 2;
        Box box = {{x - half_width, y - half_height, x + half_width, y + half_height}};
        box.store(output + 4 * (i * kinds + kind), clips);
    }
}

// Each anchor's best class. The score is NaN if there is none, as it is for any row that is left out.
KERNEL(classify, Real *scores, Real *best_classes, const Real *probabilities, unsigned count, unsigned rows,
       int classes, int background, double threshold) {
    FOR_EACH(i, count) {
        Real best = -1, best_class = -1, object = 0;
        for (int line = 0; line < classes; line++) {
            if (line == background) continue;
            Real score = probabilities[(i / rows * classes + line) * rows + i % rows];
            if (score > best) best = score, best_class = object;
            object += 1;
        }
        scores[i] = best_class < 0 || best < Real(threshold) ? Real(NAN) : best;
        best_classes[i] = best_class;
    }
}

KERNEL(read_scores, Real *scores, const Real *data, unsigned count, unsigned width, unsigned score_column,
       int class_column, int background, double threshold) {
    FOR_EACH(i, count) {
        const Real *row = data + i * width;
        bool is_object = class_column < 0 || row[class_column] != Real(background);
        scores[i] = is_object && row[score_column] > Real(threshold) ? row[score_column] : Real(NAN);
    }
}

// Lists in order the rows that have a score. A block takes an image, and each thread a run of its rows.
KERNEL(compact, unsigned *found, Real *found_scores, unsigned *counts, const Real *scores, unsigned rows) {
    __shared__ unsigned shares[THREADS];
    unsigned image = blockIdx.x * rows, run = (rows + THREADS - 1) / THREADS;
    unsigned first = lesser(threadIdx.x * run, rows), end = lesser(first + run, rows), share = 0, place = 0;
    for (unsigned row = first; row < end; row++) share += scores[image + row] == scores[image + row];
    shares[threadIdx.x] = share;
    __syncthreads();
    for (unsigned earlier = 0; earlier < threadIdx.x; earlier++) place += shares[earlier];
    for (unsigned row = first; row < end; row++) {
        Real score = scores[image + row];
        if (score == score) found[image + place] = row, found_scores[image + place++] = score;
    }
    if (threadIdx.x == THREADS - 1) counts[blockIdx.x] = place;
}

// Orders the best `limit` by falling score, and equal scores by position. A candidate's rank is the number that beat
// it, and most stop counting early. With `found`, the order names rows; without, positions among the candidates.
KERNEL(rank, unsigned *order, const unsigned *found, const Real *found_scores, const unsigned *counts, unsigned count,
       unsigned rows, unsigned limit) {
    const unsigned BATCH = 32;
    FOR_EACH(i, count) {
        unsigned position = i % rows, image = i - position, candidates = counts[i / rows], better = 0;
        if (position >= candidates) continue;
        Real own = found_scores[i];
        for (unsigned first = 0; first < candidates && better < limit; first += BATCH) {
#pragma unroll
            for (unsigned step = 0; step < BATCH; step++) {
                unsigned other = first + step;
                Real score = other < candidates ? found_scores[image + other] : Real(NAN);
                better += score > own || (score == own && other < position);
            }
        }
        if (better < limit) order[image + better] = found ? found[i] : position;
    }
}

// Greedy suppression, a block for each image. It marks the ranks that are hidden, and lists the rows that are not.
// Without a class column, any box can hide any other.
KERNEL(suppress, unsigned *hidden, unsigned *kept, unsigned *kept_counts, const Real *data, const unsigned *order,
       const unsigned *counts, unsigned rows, unsigned limit, unsigned width, unsigned box_column, int class_column,
       int is_centered, double threshold, int is_inclusive) {
    unsigned image = blockIdx.x * rows, ranked = lesser(counts[blockIdx.x], limit), survivors = 0;
    auto row = [&](unsigned rank) { return data + (image + order[image + rank]) * width; };
    auto group = [&](unsigned rank) { return class_column < 0 ? Real(0) : trunc(row(rank)[class_column]); };
    auto corners = [&](Box given) { return is_centered ? given.to_corners() : given; };
    auto area = [&](Box given) {
        Box centered = is_centered ? given : given.to_center();
        return greater(centered.v[2], Real(0)) * greater(centered.v[3], Real(0));
    };
    for (unsigned rank = threadIdx.x; rank < ranked; rank += THREADS) hidden[image + rank] = 0;
    __syncthreads();
    for (unsigned rank = 0; rank < ranked; rank++) {
        // All threads agree, since the marks up to a survivor are not written after the barrier before it.
        if (hidden[image + rank]) continue;
        Box best = Box::at(row(rank) + box_column);
        for (unsigned later = rank + 1 + threadIdx.x; later < ranked; later += THREADS) {
            Box other = Box::at(row(later) + box_column);
            Real shared = corners(best).shared_with(corners(other));
            Real iou = shared / (area(best) + area(other) - shared);
            bool overlaps = iou > Real(threshold) || (is_inclusive && iou == Real(threshold));
            if (overlaps && group(rank) == group(later)) hidden[image + later] = 1;
        }
        if (threadIdx.x == 0) kept[image + survivors] = order[image + rank];
        survivors++;
        __syncthreads();
    }
    if (threadIdx.x == 0) kept_counts[blockIdx.x] = survivors;
}

// The survivors' rows, and then rows of -1.
KERNEL(write_survivors, Real *output, const Real *data, const unsigned *kept, const unsigned *kept_counts,
       unsigned count, unsigned rows, unsigned width, unsigned box_column, int from_center, int to_center) {
    FOR_EACH(i, count) {
        Real *target = output + i * width;
        const Real *source = i % rows < kept_counts[i / rows] ? data + (i - i % rows + kept[i]) * width : nullptr;
        for (unsigned column = 0; column < width; column++) target[column] = source ? source[column] : -1;
        // A negative first coordinate marks a row of -1, whose box stays as it is.
        if (source && from_center != to_center && source[box_column] >= 0) {
            Box given = Box::at(source + box_column);
            (to_center ? given.to_center() : given.to_corners()).store(target + box_column, false);
        }
    }
}

// SSD's rows are a class, a score and four corners.
const unsigned COLUMNS = 6;

// A row for each candidate, and then rows of -1.
KERNEL(decode, Real *output, const unsigned *found, const Real *found_scores, const unsigned *counts,
       const Real *best_classes, const Real *offsets, const Real *anchors, unsigned count, unsigned rows,
       double scale_x, double scale_y, double scale_width, double scale_height, int clips) {
    FOR_EACH(i, count) {
        Real *row = output + i * COLUMNS;
        if (i % rows >= counts[i / rows]) {
            for (unsigned column = 0; column < COLUMNS; column++) row[column] = -1;
            continue;
        }
        unsigned source = i - i % rows + found[i];
        Box anchor = Box::at(anchors + 4 * found[i]).to_center(), offset = Box::at(offsets + 4 * source);
        Box box = {{offset.v[0] * Real(scale_x) * anchor.v[2] + anchor.v[0],
                    offset.v[1] * Real(scale_y) * anchor.v[3] + anchor.v[1],
                    exp(offset.v[2] * Real(scale_width)) * anchor.v[2],
                    exp(offset.v[3] * Real(scale_height)) * anchor.v[3]}};
        row[0] = best_classes[source], row[1] = found_scores[i];
        box.to_corners().store(row + 2, clips);
    }
}

// The ranked rows move to the front. All others, and those that are hidden, lose their class.
KERNEL(write_detections, Real *output, const Real *decoded, const unsigned *order, const unsigned *hidden,
       const unsigned *counts, unsigned count, unsigned rows, unsigned limit) {
    FOR_EACH(i, count) {
        bool is_ranked = i % rows < lesser(counts[i / rows], limit);
        const Real *source = decoded + (is_ranked ? i - i % rows + order[i] : i) * COLUMNS;
        for (unsigned column = 0; column < COLUMNS; column++) output[i * COLUMNS + column] = source[column];
        if (!is_ranked || hidden[i]) output[i * COLUMNS] = -1;
    }
}

// Greedy suppression within one class of one image, for which a block takes the boxes in `order`, a run at a time.
// Corners may come either way round. It lists up to `room` boxes that stay.
KERNEL(select_boxes, unsigned *kept, unsigned *counts, const Real *boxes, const Real *scores, const long long *order,
       unsigned rows, unsigned classes, unsigned room, int is_centered, Real min_score, Real max_overlap) {
    __shared__ Box run[THREADS];
    __shared__ unsigned standing[THREADS / WARP];
    boxes += blockIdx.x / classes * rows * 4, scores += blockIdx.x * rows, order += blockIdx.x * rows, kept += blockIdx.x * room;
    auto corners = [&](unsigned row) {
        Box box = is_centered ? Box::at(boxes + 4 * row).to_corners() : Box::at(boxes + 4 * row);
        return Box{{fmin(box.v[0], box.v[2]), fmin(box.v[1], box.v[3]), fmax(box.v[0], box.v[2]), fmax(box.v[1], box.v[3])}};
    };
    auto area = [](Box box) { return (box.v[2] - box.v[0]) * (box.v[3] - box.v[1]); };
    auto hides = [&](Box a, Box b) { return a.shared_with(b) / (area(a) + area(b) - a.shared_with(b)) > max_overlap; };
    unsigned survivors = 0;
    // NaNs come first in the order, and are passed over.
    for (unsigned first = 0; first < rows && survivors < room && !(scores[order[first]] <= min_score); first += THREADS) {
        unsigned rank = first + threadIdx.x, row = order[lesser(rank, rows - 1)];
        bool stands = rank < rows && scores[row] > min_score;
        Box own = run[threadIdx.x] = corners(row);
        for (unsigned earlier = 0; stands && earlier < survivors; earlier++) stands = !hides(corners(kept[earlier]), own);
        for (; survivors < room; survivors++) {
            unsigned votes = __ballot_sync(ALL_LANES, stands), best = THREADS;
            if (threadIdx.x % WARP == 0) standing[threadIdx.x / WARP] = votes;
            __syncthreads();
            for (int warp = THREADS / WARP - 1; warp >= 0; warp--)
                if (standing[warp]) best = warp * WARP + __ffs(standing[warp]) - 1;
            if (threadIdx.x == best) kept[survivors] = row;
            stands = stands && threadIdx.x != best && !hides(run[best], own);
            __syncthreads();
            if (best == THREADS) break;
        }
    }
    if (threadIdx.x == 0) counts[blockIdx.x] = survivors;
}

// A row of an image, a class and a box for each that stays. `before` counts those of the earlier lines.
KERNEL(list_boxes, long long *output, unsigned count, Divisor room, unsigned classes, const unsigned *kept,
       const unsigned *before, const long long *total) {
    FOR_EACH(i, count) {
        unsigned line = i, rank = room.take_from(line), row = before[line] + rank;
        if (row >= ((line + 1) * room.value < count ? before[line + 1] : *total)) continue;
        output[3 * row] = line / classes, output[3 * row + 1] = line % classes, output[3 * row + 2] = kept[i];
    }
}
