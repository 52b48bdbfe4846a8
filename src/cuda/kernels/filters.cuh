// How a place is rounded to a pixel, or else the filter that blends pixels.
struct Filter {
    enum Kind { FLOOR, CEILING, HALF_DOWN, HALF_UP, HALF_EVEN, LINEAR, CUBIC } kind;
    float coefficient;

    template <class N> __device__ N nearest(N place) const {
        N below = floor(place), above = place - below;
        if (kind == HALF_EVEN) return rint(place);
        return below + N(kind == CEILING ? place > below : kind == HALF_DOWN ? above > N(0.5) : kind == HALF_UP && above >= N(0.5));
    }

    __device__ Real weight(Real distance) const {
        Real x = fabs(distance);
        if (kind == CUBIC && x <= 1) return (Real(coefficient + 2) * x - Real(coefficient + 3)) * x * x + 1;
        if (kind == CUBIC && x < 2) return (((x - 5) * x + 8) * x - 4) * Real(coefficient);
        return greater(1 - x, Real(0));
    }
};
