// From a photo's bytes to a model's input. Each sum has the order and the roundings of src/image, so the values
// are the CPU's to the last bit.

typedef unsigned char Level;

#ifdef __CUDACC_RTC__
__device__ inline float add_product(float sum, float a, float b) { return __fadd_rn(sum, __fmul_rn(a, b)); }
#else
inline float add_product(float sum, float a, float b) { return sum + a * b; }
#endif

__device__ inline Level rounded(float sum) {
    float level = sum + 0.5f;
    return Level(level < 0 ? 0 : level > 255 ? 255 : level);
}

// The source positions that one target position reads along an axis.
struct Run {
    int first, count;
    const float *weights;

    // `taps` holds, for each target, the first position, the count, and `longest` weights.
    __device__ Run(const float *taps, int longest, int target) {
        const float *own = taps + target * (longest + 2);
        first = int(own[0]), count = int(own[1]), weights = own + 2;
    }
};

// Pillow's first pass, whose result is rounded to levels.
KERNEL(resize_across, Level *out, const Level *in, const float *taps, int longest, int from, int to, int channels,
       unsigned count) {
    FOR_EACH(index, count) {
        int pixel = index / channels;
        Run run(taps, longest, pixel % to);
        const Level *levels = in + (pixel / to * from + run.first) * channels + index % channels;
        float sum = 0;
        for (int tap = 0; tap < run.count; tap++) sum = add_product(sum, run.weights[tap], levels[tap * channels]);
        out[index] = rounded(sum);
    }
}

struct Picture {
    long long width, channels, colours[3], longest_across, longest_down, is_fixed_point;
};

struct Turn {
    long long reverses_columns, reverses_rows, is_transposed;
};

// The resized photo lies upright at `left` and `top`. A `border` below 0 stands for values of 0.
struct Canvas {
    long long width, channels, pixel_step, offsets[3], left, top, photo_width, photo_height, border;
};

__device__ inline Level blend(const Level *levels, int step, int stride, Run across, Run down) {
    float sum = 0;
    for (int x = 0; x < across.count; x++) {
        float column = 0;
        for (int y = 0; y < down.count; y++) column = add_product(column, down.weights[y], levels[y * stride + x * step]);
        sum = add_product(sum, across.weights[x], column);
    }
    return rounded(sum);
}

// OpenCV's. There are always two weights, which at a border are for the same pixel.
__device__ inline Level blend_fixed_point(const Level *levels, int step, int stride, Run across, Run down) {
    unsigned sum = 2;
    for (int y = 0; y < 2; y++) {
        const Level *row = levels + y * (down.count - 1) * stride;
        unsigned blended = row[0] * unsigned(across.weights[0]) + row[(across.count - 1) * step] * unsigned(across.weights[1]);
        sum += (blended >> 4) * unsigned(down.weights[y]) >> 16;
    }
    return Level(sum >> 2);
}

// `values` holds what each of the 256 levels of red, green and blue becomes.
KERNEL(compose_input, float *out, const Level *in, const float *taps_across, const float *taps_down,
       const float *values, Picture picture, Turn turn, Canvas canvas, unsigned count) {
    int step = int(picture.channels), stride = int(picture.width) * step;
    FOR_EACH(index, count) {
        long long x = index % unsigned(canvas.width) - canvas.left, y = index / unsigned(canvas.width) - canvas.top;
        bool is_border = x < 0 || y < 0 || x >= canvas.photo_width || y >= canvas.photo_height;
        int rgb[3] = {int(canvas.border), int(canvas.border), int(canvas.border)};
        if (!is_border) {
            if (turn.is_transposed ? turn.reverses_rows : turn.reverses_columns) x = canvas.photo_width - 1 - x;
            if (turn.is_transposed ? turn.reverses_columns : turn.reverses_rows) y = canvas.photo_height - 1 - y;
            Run across(taps_across, int(picture.longest_across), int(turn.is_transposed ? y : x));
            Run down(taps_down, int(picture.longest_down), int(turn.is_transposed ? x : y));
#pragma unroll
            for (int colour = 0; colour < 3; colour++) {
                const Level *levels = in + down.first * stride + across.first * step + picture.colours[colour];
                rgb[colour] = picture.is_fixed_point ? blend_fixed_point(levels, step, stride, across, down)
                                                     : blend(levels, step, stride, across, down);
            }
            if (canvas.channels == 1) rgb[0] = (299 * rgb[0] + 587 * rgb[1] + 114 * rgb[2] + 500) / 1000;
        }
#pragma unroll
        for (int colour = 0; colour < 3; colour++) {
            if (colour >= canvas.channels) break;
            out[index * canvas.pixel_step + canvas.offsets[colour]] = rgb[colour] < 0 ? 0 : values[256 * colour + rgb[colour]];
        }
    }
}
