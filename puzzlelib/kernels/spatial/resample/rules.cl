// Which inputs each output of a resampling takes along an axis, and with what weights. The backward pass
// inverts these same functions, so the passes cannot disagree. There are three axes, innermost first.

// A fused multiply-add would round positions differently from one device to the next.
#pragma OPENCL FP_CONTRACT OFF

#include "spatial/cubic.cl"

enum { NEAREST, LINEAR, CUBIC, ADAPTIVE };  // the values of KIND

// Output o lies at (o + before) * scale + after among the inputs.
typedef struct {
    real scale[3], inverse[3], before, after;
} Grid;

typedef struct {
    Divisor from[3], to[3];  // the sizes read and written
    int rank;
    int planes, from_pixels, to_pixels;
} Rule;

typedef struct {
    intv begin, end;
} Span;

INLINE void set_span(Span *to, Span span) { to->begin = span.begin, to->end = span.end; }

#define INPUTS(r, axis) (BACKWARD ? (r)->to[axis].value : (r)->from[axis].value)

INLINE realv position_of(const Rule *r, const Grid *g, int axis, intv output) {
    const realv scaled = (CONVERT(real, output) + g->before) * g->scale[axis];
    // The nearest pixel is chosen in float32 whatever the dtype.
    realv position =
        KIND == NEAREST ? CONVERT(real, CONVERT(float, scaled) + (float)g->after) : scaled + g->after;
    if (KIND == CUBIC) return position;  // whose taps are clamped instead
    const realv last = (realv)(INPUTS(r, axis) - 1);
    position = MAX(position, ZERO);
    return MIN(position, last);
}

INLINE intv floored(realv position) {
    const intv truncated = CONVERT(int, position);
    return truncated + CONVERT(int, position < CONVERT(real, truncated));  // true is -1
}

INLINE intv cubic_input(const Rule *r, int axis, intv below, int tap) {
    const intv input = MAX(below + (tap - 1), (intv)(0));
    return MIN(input, (intv)(INPUTS(r, axis) - 1));
}

INLINE Span inputs_around(const Rule *r, const Grid *g, int axis, intv output) {
    const realv position = position_of(r, g, axis, output);
    if (KIND == CUBIC) {
        const intv below = floored(position);
        return (Span){cubic_input(r, axis, below, 0), cubic_input(r, axis, below, 3) + 1};
    }
    const intv below = CONVERT(int, position), begin = MIN(below, (intv)(INPUTS(r, axis) - 1));
    if (KIND == NEAREST) return (Span){begin, begin + 1};
    return (Span){begin, begin + 1 - CONVERT(int, position > CONVERT(real, below))};  // true is -1
}

#define REACH (KIND == CUBIC ? 2 : KIND == LINEAR ? 1 : 0)

// The first output whose span begins, or ends, after `input`. Rounding can spoil a guess, so it then steps.
INLINE intv first_output_past(const Rule *r, const Grid *g, int axis, intv input, bool by_end) {
    const intv outputs = (intv)(r->from[axis].value);
    const realv edge = CONVERT(real, input + (by_end ? -REACH : MAX(REACH, 1)));
    const realv guess = (edge - g->after) * g->inverse[axis] - g->before + (real)0.999f;
    intv first = CONVERT(int, MAX(guess, ZERO));
    first = MIN(first, outputs);
    if (by_end) first = input == 0 ? (intv)(0) : first;
    else first = input == r->to[axis].value - 1 ? outputs : first;
    for (;;) {
        const Span own = inputs_around(r, g, axis, first), previous = inputs_around(r, g, axis, first - 1);
        const intv too_near = (first < outputs) & ((by_end ? own.end : own.begin) <= input);
        const intv too_far = (first > 0) & ((by_end ? previous.end : previous.begin) > input);
        if (!mask_where(too_near | too_far)) return first;
        first += CONVERT(int, too_far) - CONVERT(int, too_near);  // true is -1
    }
}

INLINE intv quotients(intv n, Divisor d) {
    divmod_vector(&n, d);
    return n;
}

// From floor(i * other / own) to ceil((i + 1) * other / own). With the sizes exchanged it is its own inverse.
INLINE Span share_of(intv index, Divisor own, Divisor other) {
    const intv start = index * other.value;
    return (Span){quotients(start, own), quotients(start + (other.value + own.value - 1), own)};
}

// What is read for the pixels `index` that are written.
INLINE Span span_of(const Rule *r, const Grid *g, int axis, intv index) {
    if (axis >= r->rank) return (Span){(intv)(0), (intv)(1)};
    if (KIND == ADAPTIVE) return share_of(index, r->to[axis], r->from[axis]);
    if (!BACKWARD) return inputs_around(r, g, axis, index);
    return (Span){first_output_past(r, g, axis, index, true), first_output_past(r, g, axis, index, false)};
}

// Of the pixels `read` in the pixels `written`. An average's forward pass divides once, at the end.
INLINE realv weight_of(const Rule *r, const Grid *g, int axis, intv written, intv read) {
    if (MAXIMUM || axis >= r->rank) return ONE;
    if (KIND == LINEAR) {
        const realv position = position_of(r, g, axis, BACKWARD ? read : written);
        return ONE - fabs(position - CONVERT(real, BACKWARD ? written : read));
    }
    if (KIND == CUBIC) {  // a pixel at the border also stands for those beyond it
        const realv position = position_of(r, g, axis, BACKWARD ? read : written);
        const intv below = floored(position), input = BACKWARD ? written : read;
        realv weight = ZERO;
        EACH(tap, 4) {
            const realintv is_input = CONVERT(realint, cubic_input(r, axis, below, tap) == input);
            weight += is_input ? cubic_weight(position - CONVERT(real, below), tap) : ZERO;
        }
        return weight;
    }
    if ((KIND == NEAREST) | !BACKWARD) return ONE;
    const Span window = share_of(read, r->from[axis], r->to[axis]);
    return ONE / CONVERT(real, window.end - window.begin);
}

#define AVERAGES (!MAXIMUM && KIND == ADAPTIVE && !BACKWARD)

// The span of one pixel.
typedef struct {
    int begin, end;
} Range;

INLINE void set_range(Range *to, Range range) { to->begin = range.begin, to->end = range.end; }

INLINE Range range_of(const Rule *r, const Grid *g, int axis, int index) {
    const Span span = span_of(r, g, axis, (intv)(index));
    return (Range){span.begin.s0, span.end.s0};
}

#define LENGTH(span) ((span).end - (span).begin)
