// The steps of batch normalisation and its relatives, as functions for map.cl.

// The residue is what rounding takes from the mean. It matters where the mean dwarfs the deviation.
INLINE realv finish_statistics(realv relative_mean, realv first, realv variance, realv eps, realv *residue,
                               realv *inverse_std) {
    const realv mean = first + relative_mean;
    *residue = (first - mean) + relative_mean;
    *inverse_std = ONE / sqrt(variance + eps);
    return mean;
}

// A batch that overflows, or holds NaN, must not spoil these for good.
INLINE realv running_statistics(realv running_mean, realv running_var, realv mean, realv variance,
                                realv momentum, realv correction, realv *new_var) {
    const realv unbiased = variance * correction;
    const realintv is_finite = IS_FINITE(mean) & IS_FINITE(unbiased);
    *new_var = is_finite ? (ONE - momentum) * running_var + momentum * unbiased : running_var;
    return is_finite ? (ONE - momentum) * running_mean + momentum * mean : running_mean;
}

INLINE realv standardize(realv x, realv mean, realv residue, realv inverse_std, realv weight, realv bias) {
    return (x - mean - residue) * (inverse_std * weight) + bias;
}

// The weight varies among the values that share their statistics, so it is already in the two means.
INLINE realv row_norm_backward(realv dy, realv x, realv mean, realv inverse_std, realv weight,
                               realv along_value, realv through_mean) {
    return (dy * weight - (x - mean) * inverse_std * along_value - through_mean) * inverse_std;
}

INLINE realv batch_norm_backward(realv dy, realv x, realv mean, realv inverse_std, realv weight,
                                 realv dweight, realv dbias, realv inverse_count) {
    return (dy - ((x - mean) * inverse_std * dweight + dbias) * inverse_count) * (inverse_std * weight);
}

// With fixed statistics, they do not depend on x.
INLINE realv batch_norm_fixed_backward(realv dy, realv inverse_std, realv weight) {
    return dy * (inverse_std * weight);
}

// A layer's weight and bias, with the fixed statistics of the batch norm behind it folded in.
INLINE realv folded_weight(realv weight, realv variance, realv eps, realv gain) {
    return weight * (gain / sqrt(variance + eps));
}
INLINE realv folded_bias(realv bias, realv mean, realv variance, realv eps, realv gain, realv shift) {
    return folded_weight(bias - mean, variance, eps, gain) + shift;
}

// The terms of sums.
INLINE realv squared(realv x) { return x * x; }

INLINE realv gradient_terms(realv dy, realv x, realv mean, realv inverse_std, realv *for_bias) {
    *for_bias = dy;
    return dy * ((x - mean) * inverse_std);
}

INLINE realv weighted_gradient_terms(realv dy, realv x, realv mean, realv inverse_std, realv weight,
                                     realv *for_bias) {
    return gradient_terms(dy * weight, x, mean, inverse_std, for_bias);
}

INLINE realv weighted_terms(realv a, realv b, realv weight, realv *second) {
    *second = b * weight;
    return a * weight;
}
