"""Kernels made of users' own C expressions."""

import builtins
import re
from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from ...errors import ArgumentError, DTypeError
from ...opencl import Kernel, Target, Tensor
from ...opencl.dtypes import BOOL, C_NAMES, FLOAT32, NARROW_FLOATS, as_dtype, compute_dtype
from ..launch import Launch, ceil_div, groups_to_fill, make_kernel, refuse_recorded, round_up
from ..launch.structs import packer
from ..pointwise.elementwise import convert
from .c_parameters import bind, parse_parameters
from .isolation import joined_apart

_FILE = "custom/user.cl"
_CPU_RUN = 4096
_MOST_STEPS = 2048  # a longer chain of float additions loses too much
_CPU_CHAINS = 64
_FP64 = "#ifdef cl_khr_fp64\n#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n#endif"
# Only for a kernel with such a parameter, since others may use these names themselves.
_BF16 = """typedef struct user_bf16 { ushort bits; } bf16;
static inline uint user_bf16_bits(float value);
#define vload_bf16(i, p) as_float((uint)(p)[i].bits << 16)
#define vstore_bf16(value, i, p) ((p)[i].bits = user_bf16_bits(value) >> 16)"""


def _function(head: str, part: str, body: str) -> str:
    """`part` names the user's text in the compiler's log."""
    return f'static inline __attribute__((always_inline)) {head} {{\n#line 1 "{part}"\n{body}\n;}}'


class _UserKernel:
    _struct: tuple[str, ...]  # the kernel's last parameter: its type in user.cl, and its fields

    def __init__(self, arguments: str, indexed: str, name: str, preamble: str | None) -> None:
        if not all(isinstance(each, str) for each in (arguments, indexed, name, preamble or "")):
            raise DTypeError("the arguments, the expressions, the name and the preamble are strings")
        self.name, self._parameters = name, parse_parameters(arguments)
        self._declarations = "".join(f"{each.declaration}, " for each in self._parameters) + "const int i"
        self._read_at_i = set(re.findall(r"(\w+)\s*\[\s*i\s*\]", indexed))
        has_bf16 = any(each.type == "bf16" for each in self._parameters)
        self._text = [_FP64, *[_BF16] * has_bf16, f'#line 1 "preamble"\n{preamble or ""}']
        self._kernels: dict[Target, tuple[Kernel, Callable[..., bytes]]] = {}

    def _tensors(self, values: tuple[Any, ...]) -> dict[str, Tensor]:
        refuse_recorded(f"the kernel {self.name!r}", values)
        pairs = zip(self._parameters, values, strict=True)
        return {parameter.name: value for parameter, value in pairs if parameter.is_pointer}

    def _check_reach(self, tensors: dict[str, Tensor], length: int) -> None:
        for name, tensor in tensors.items():
            if name in self._read_at_i and tensor.size < length:
                raise ArgumentError(
                    f"{self.name} would use {name}[{length - 1}], and {name} has {tensor.size}"
                )

    def _kernel(self, target: Target, function: str, **macros: Any) -> tuple[Kernel, Callable[..., bytes]]:
        """And what packs its struct."""
        if target not in self._kernels:
            macros["PARAMETERS"] = macros["ARGUMENTS"] = ""
            for n, each in enumerate(self._parameters):
                kind = "struct user_bf16" if each.type == "bf16" else each.type
                declared = f"TENSOR({kind}, p{n})" if each.is_pointer else f"const {kind} p{n}"
                macros["PARAMETERS"] += f"{declared}, "
                macros["ARGUMENTS"] += f"p{n} + p{n}_offset, " if each.is_pointer else f"p{n}, "
            ours = make_kernel(target, (_FILE,), function, FLOAT32, vec_size=1, label=self.name, **macros)
            source = joined_apart("\n".join(self._text), ours.source)
            self._kernels[target] = ours._replace(source=source), packer(ours, *self._struct)
        return self._kernels[target]


class ElementwiseKernel(_UserKernel):
    """Runs the C statements `operation` for each index `i` of the largest Tensor argument.

        axpy = ElementwiseKernel("float *y, const float *x, float a", "y[i] += a * x[i]")
        axpy(y, x, 0.5, slice=slice(0, None, 2))

    A pointer takes a Tensor of its type, and counts as written unless it is const. `preamble` may define
    functions. The program is built at the first call on each device. Half is read and written with
    vload_half and vstore_half, and bfloat16, declared as `bf16 *x`, with vload_bf16 and vstore_bf16.
    """

    _struct = "Slice", "start", "step", "count"

    def __init__(
        self, arguments: str, operation: str, name: str = "elementwise", preamble: str | None = None
    ) -> None:
        super().__init__(arguments, operation, name, preamble)
        if not any(each.is_written for each in self._parameters):
            raise ArgumentError(f"{name} could write nothing: all pointers in {arguments!r} are const")
        self._text.append(_function(f"void user_operation({self._declarations})", "operation", operation))

    def __call__(self, *args: Any, slice: builtins.slice | None = None) -> None:
        """With `slice`, only for those indices."""
        bound, tensors = bind(self._parameters, args), self._tensors(args)
        indices = range(max(tensor.size for tensor in tensors.values()))
        try:
            indices = indices if slice is None else indices[slice.start : slice.stop : slice.step]
        except (AttributeError, TypeError, ValueError):
            raise ArgumentError(
                f"slice must be a slice of integers, such as slice(0, 9, 2), got {slice!r}"
            ) from None
        self._check_reach(tensors, max(indices[0], indices[-1]) + 1 if indices else 0)
        written = tuple(tensors[each.name] for each in self._parameters if each.is_written)
        target = written[0].driver.runtime.target
        run = 1 if target.is_gpu else _CPU_RUN
        kernel, packed = self._kernel(target, "user_elementwise", RUN=run)
        groups = ceil_div(len(indices), run * kernel.group_size)
        step = indices.step if len(indices) > 1 else 1  # which then fits into an int
        Launch(kernel, groups, packed(indices.start, step, len(indices)))(*bound, writes=written)


class ReductionKernel(_UserKernel):
    """Reduces the C expression `map_expr` over the indices `i` of the largest argument to a 0-d Tensor.

        distance = ReductionKernel(np.float32, "0", "a + b", "fabs(x[i] - y[i])", "float *x, float *y")

    `reduce_expr` joins two values `a` and `b`. It must be associative and commutative, and leave a value
    as it is when joined with `neutral`. The order is fixed, so results repeat. Pointers are only read.
    """

    _struct = "Range", "count", "share"

    def __init__(
        self,
        dtype: DTypeLike,
        neutral: str | float,
        reduce_expr: str,
        map_expr: str,
        arguments: str,
        name: str = "reduce",
        preamble: str | None = None,
    ) -> None:
        super().__init__(arguments, map_expr, name, preamble)
        self.dtype = as_dtype(dtype)
        self._accumulator = compute_dtype(self.dtype) if self.dtype in (*NARROW_FLOATS, BOOL) else self.dtype
        self._text += [
            f"typedef {C_NAMES[self._accumulator]} user_result;",
            _function("user_result user_neutral(void)", "neutral", f"return {_literal(neutral)}"),
            _function(
                "user_result user_reduce(user_result a, user_result b)",
                "reduce_expr",
                f"return {reduce_expr}",
            ),
            _function(f"user_result user_map({self._declarations})", "map_expr", f"return {map_expr}"),
        ]

    def __call__(self, *args: Any) -> Tensor:
        bound, tensors = bind(self._parameters, args), self._tensors(args)
        largest = max(tensors.values(), key=lambda tensor: tensor.size)
        self._check_reach(tensors, largest.size)
        target, count = largest.driver.runtime.target, largest.size
        chains = 1 if target.is_gpu else _CPU_CHAINS
        kernel, packed = self._kernel(target, "user_reduction", REDUCING=1, CHAINS=chains)
        width = kernel.group_size * chains
        share = round_up(ceil_div(count, groups_to_fill(target)), width)
        share = min(max(share, 16 * width), _MOST_STEPS * width)
        results = largest._new((max(1, ceil_div(count, share)),), self._accumulator)
        Launch(kernel, results.size, packed(count, share))(*bound, results, writes=(results,))
        if results.size > 1:
            partials, results = results, largest._new((1,), self._accumulator)
            merge = Launch(kernel._replace(function="user_merge"), 1, packed(partials.size, partials.size))
            merge(partials, results, writes=(results,))
        result = results._view(())
        return result if result.dtype == self.dtype else convert(result, self.dtype)


def _literal(value: str | float) -> str:
    if isinstance(value, str):
        return value
    return {"inf": "INFINITY", "-inf": "-INFINITY", "True": "1", "False": "0"}.get(str(value), str(value))
