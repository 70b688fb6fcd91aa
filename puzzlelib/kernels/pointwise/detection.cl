// The overlap of two boxes and the focal loss, for map.cl and reduce.cl.

#ifndef DETECTION_INCLUDED
#define DETECTION_INCLUDED

#include "include/decay.cl"
#include "pointwise/elementwise.cl"

#define TWO_BOXES realv x1, realv y1, realv x2, realv y2, realv u1, realv v1, realv u2, realv v2

// Negative if there is a gap between them.
INLINE realv common_length(realv low, realv high, realv other_low, realv other_high) {
    return smaller(high, other_high) - larger(low, other_low);
}

// With a fused multiply-add, a box would not overlap itself by exactly 1.
INLINE realv box_union(realv shared, TWO_BOXES) {
#pragma OPENCL FP_CONTRACT OFF
    return (x2 - x1) * (y2 - y1) + (u2 - u1) * (v2 - v1) - shared;
}

INLINE realv box_iou(realv x1, realv y1, realv x2, realv y2, realv u1, realv v1, realv u2, realv v2) {
#pragma OPENCL FP_CONTRACT OFF
    const realv shared = relu(common_length(x1, x2, u1, u2)) * relu(common_length(y1, y2, v1, v2));
    return rounded_divide(shared, box_union(shared, x1, y1, x2, y2, u1, v1, u2, v2));
}

// By the edges of the first box, of which x1's is returned. Equal edges share a gradient.
INLINE realv box_iou_backward(realv dy, TWO_BOXES, realv *dy1, realv *dx2, realv *dy2) {
    const realv width = common_length(x1, x2, u1, u2), height = common_length(y1, y2, v1, v2);
    const realv shared = relu(width) * relu(height);
    const realv whole = box_union(shared, x1, y1, x2, y2, u1, v1, u2, v2);
    const realv scale = dy / whole, darea = -scale * (shared / whole), dshared = scale - darea;
    const realv dwidth = width < ZERO ? ZERO : dshared * relu(height);
    const realv dheight = height < ZERO ? ZERO : dshared * relu(width);
    *dx2 = larger_backward(dwidth, u2, x2) + darea * (y2 - y1);
    *dy2 = larger_backward(dheight, v2, y2) + darea * (x2 - x1);
    *dy1 = -larger_backward(dheight, y1, v1) - darea * (x2 - x1);
    return -larger_backward(dwidth, x1, u1) - darea * (y2 - y1);
}

// With its derivatives by the logit and the target. `of_yes` and `of_no` weigh targets of 1 and 0.
INLINE realv focal_terms(realv x, realv target, realv of_yes, realv of_no, realv gamma, realv *dx,
                         realv *dtarget) {
    const realv small = decay(-fabs(x)), likelier = ONE / (ONE + small), no = ONE - target;
    const realv p = x < ZERO ? small * likelier : likelier, q = x < ZERO ? likelier : small * likelier;
    const realv entropy = no * relu(x) + target * relu(-x) + log_one_plus(small), miss = no * p + target * q;
    const realv weight = of_yes * target + of_no * no;
    realv focus = miss * miss, slope = 2 * miss;
    if (mask_where(CONVERT(int, gamma != 2))) {
        focus = power(miss, gamma);
        // Below 1, the power's slope at 0 is infinite. The loss there is 0 in any case.
        slope = gamma * focus / (fabs(miss) < (real)1e-30f ? ONE : miss);
    }
    *dx = weight * ((no * p - target * q) * focus + entropy * slope * p * q * (no - target));
    *dtarget = weight * (entropy * slope * (q - p) - x * focus) + (of_yes - of_no) * entropy * focus;
    return weight * entropy * focus;
}

INLINE realv focal_loss(realv x, realv target, realv of_yes, realv of_no, realv gamma) {
    realv dx, dtarget;
    return focal_terms(x, target, of_yes, of_no, gamma, &dx, &dtarget);
}

INLINE realv focal_loss_backward(realv dy, realv x, realv target, realv of_yes, realv of_no, realv gamma) {
    realv dx, dtarget;
    focal_terms(x, target, of_yes, of_no, gamma, &dx, &dtarget);
    return dy * dx;
}

INLINE realv focal_target_backward(realv dy, realv x, realv target, realv of_yes, realv of_no, realv gamma) {
    realv dx, dtarget;
    focal_terms(x, target, of_yes, of_no, gamma, &dx, &dtarget);
    return dy * dtarget;
}

#endif
