"""Which steps of a graph run in half, or likewise in bfloat16.

An exporter writes a norm, an activation or a loss as several operators, and what passes between them need
not fit half though the result does. So arithmetic runs in float32 unless it is listed here, and its results
stay float32 until a layer or an output takes them.
"""

from collections.abc import Iterable, Sequence

from ..opencl.dtypes import is_float
from .operators import OPERATORS
from .step import Precision, Step

_PRODUCTS = {"Conv", "ConvTranspose", "DeformConv", "Gemm", "MatMul", "GRU", "LSTM", "RNN"}
_EXACT_FAMILIES = "constants", "control", "indexing", "random", "scattering", "shapes"
# They round nothing.
_EXACT = {
    *(name for name, each in OPERATORS.items() if each.family in _EXACT_FAMILIES),
    *("Abs", "Neg", "Sign", "Ceil", "Floor", "Round", "Cast", "CastLike", "Dropout"),
    *("Max", "Min", "Where", "Clip", "Relu", "ThresholdedRelu"),
    *("MaxPool", "GlobalMaxPool", "ReduceMax", "ReduceMin", "Hardmax"),
}
# These make most of a convolutional net's activations, and round only their result. They are wide if a wide
# step reads it. A sum can overflow, so it is wide if any arithmetic reads it.
_SUMS = {"Add", "Sub"}
_ROUND_ONCE = {
    *_SUMS,
    *("BatchNormalization", "Elu", "Gelu", "LeakyRelu"),
    *("AveragePool", "GlobalAveragePool", "Resize", "Upsample"),
}
_POWERS = {"Pow", "Exp", "ReduceSumSquare"}
_KEEP_POWERS = {*_EXACT, *_SUMS, "Sum", "Mean", "ReduceSum", "ReduceMean", "CumSum"}


def with_precisions(steps: Sequence[Step], inputs: Iterable[str]) -> list[Step]:
    layers, chosen = _layers(steps, inputs), []
    read_wide: set[str] = set()
    read_by_arithmetic: set[str] = set()
    for step, is_layer in zip(reversed(steps), reversed(layers), strict=True):
        feeds_wide, feeds_arithmetic = (
            not each.isdisjoint(step.outputs) for each in (read_wide, read_by_arithmetic)
        )
        if is_layer:
            chosen.append(Precision.OF_LAYERS)
        elif not is_float(step.dtype) or step.kind == "Relu":
            chosen.append(Precision.OF_INPUTS)  # Relu ends a layer, so that a residual sum stays half
        elif step.kind in _EXACT and not step.is_composite:
            chosen.append(Precision.OF_INPUTS)
            read_wide.update(step.data if feeds_wide else ())
            read_by_arithmetic.update(step.data if feeds_arithmetic else ())
        else:
            is_wide = step.kind not in _ROUND_ONCE or step.is_composite or feeds_wide
            is_read_sum = step.kind in _SUMS and feeds_arithmetic
            chosen.append(Precision.WIDE if is_wide or is_read_sum else Precision.OF_INPUTS)
            read_wide.update(step.data if is_wide else ())
            read_by_arithmetic.update(step.data)
    return [step._replace(precision=each) for step, each in zip(steps, reversed(chosen), strict=True)]


def _layers(steps: Sequence[Step], inputs: Iterable[str]) -> list[bool]:
    """A product of two activations is no layer, and nor is a weighted sum of squares."""
    activations, powers, layers = set(inputs), set[str](), []
    for step in steps:
        has_weight, reads_powers = not activations.issuperset(step.data[:2]), not powers.isdisjoint(step.data)
        layers.append(step.kind in _PRODUCTS and has_weight and not (reads_powers or step.is_composite))
        if not activations.isdisjoint(step.data):
            activations.update(step.outputs)
            is_square = step.kind == "Mul" and len(set(step.data)) == 1
            if is_square or step.kind in _POWERS or (reads_powers and step.kind in _KEEP_POWERS):
                powers.update(step.outputs)
    return layers
