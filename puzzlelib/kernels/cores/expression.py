"""The expression generator: calls of element-wise functions, joined into one function of OpenCL C.

The map core, the reduction core and the epilogue of products each run such a function.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ..launch import Generated, planned


def is_joinable_file(file: str) -> bool:
    """Whether it can stand in one program with all others of its kind, and with any core.

    The files of other families also hold kernels and reductions, which need definitions of their own.
    """
    return file.startswith("pointwise/") or file == "norms/normalize.cl"


class Call(NamedTuple):
    """`realv function(realv argument, ..., realv *second_result, ...)` in `file`."""

    file: str
    function: str
    arguments: tuple[int, ...]
    results: int = 1


class Expression(NamedTuple):
    """Values are numbered: first the operands, then the results of each call in turn."""

    operands: int
    calls: tuple[Call, ...]
    outputs: tuple[int, ...]

    @property
    def functions(self) -> list[str]:
        return list(dict.fromkeys(call.function for call in self.calls))

    @property
    def is_joinable(self) -> bool:
        return all(is_joinable_file(call.file) for call in self.calls)

    def sources(self, name: str) -> tuple[str, ...]:
        """For make_kernel: the files that it needs, and its own text as a function like those it calls."""
        parameters = [f"realv v{index}" for index in range(self.operands)]
        parameters += [f"realv *out{index}" for index in range(1, len(self.outputs))]
        lines, count = [], self.operands
        for call in self.calls:
            first, *others = (f"v{count + index}" for index in range(call.results))
            arguments = [*(f"v{index}" for index in call.arguments), *(f"&{other}" for other in others)]
            lines += [f"realv {other};" for other in others]
            lines.append(f"const realv {first} = {call.function}({', '.join(arguments)});")
            count += call.results
        lines += [f"*out{index} = v{value};" for index, value in enumerate(self.outputs) if index]
        lines.append(f"return v{self.outputs[0]};")
        text = "\n    ".join([f"INLINE realv {name}({', '.join(parameters)}) {{", *lines]) + "\n}"
        return *sorted({call.file for call in self.calls}), Generated(text)


@planned
def one_call(file: str, function: str, operands: int, results: int = 1) -> Expression:
    call = Call(file, function, tuple(range(operands)), results)
    return Expression(operands, (call,), tuple(range(operands, operands + results)))


Value: TypeAlias = tuple[int, int]  # an entry of a Builder, and which of its results


class _Operand(NamedTuple):
    key: Hashable


class _Applied(NamedTuple):
    call: Call  # without its arguments
    arguments: tuple[Value, ...]


class Builder:
    """Makes an Expression. What is asked for twice is computed once, and what no output needs is dropped."""

    def __init__(self) -> None:
        self._entries: dict[_Operand | _Applied, int] = {}

    def operand(self, key: Hashable) -> Value:
        return self._entries.setdefault(_Operand(key), len(self._entries)), 0

    def call(self, file: str, function: str, *arguments: Value) -> Value:
        return self.inline(one_call(file, function, len(arguments)), arguments)[0]

    def inline(self, expression: Expression, arguments: Sequence[Value]) -> list[Value]:
        values = list(arguments)
        for call in expression.calls:
            entry = _Applied(call._replace(arguments=()), tuple(values[index] for index in call.arguments))
            number = self._entries.setdefault(entry, len(self._entries))
            values += [(number, result) for result in range(call.results)]
        return [values[index] for index in expression.outputs]

    def finish(self, outputs: Sequence[Value], keep: Sequence[Value] = ()) -> tuple[Expression, list[Any]]:
        """With the keys of its operands, oldest first. Those in `keep` stay even if unused."""
        entries, needed = list(self._entries), {number for number, _ in (*outputs, *keep)}
        for number, entry in reversed(list(enumerate(entries))):
            if number in needed and isinstance(entry, _Applied):
                needed.update(source for source, _ in entry.arguments)
        first: dict[int, int] = {}  # of each entry's values
        keys: list[Any] = []
        calls = []
        for number in sorted(needed):
            if isinstance(entry := entries[number], _Operand):
                first[number] = len(keys)
                keys.append(entry.key)
        count = len(keys)
        for number in sorted(needed):
            if isinstance(entry := entries[number], _Applied):
                calls.append(entry.call._replace(arguments=tuple(first[n] + i for n, i in entry.arguments)))
                first[number], count = count, count + entry.call.results
        return Expression(len(keys), tuple(calls), tuple(first[n] + i for n, i in outputs)), keys
