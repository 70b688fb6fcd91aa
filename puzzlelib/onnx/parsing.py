"""From an ONNX graph to the steps that run it. All that is unsupported is found here."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from ..errors import FormatError
from ..opencl.dtypes import FLOAT32, INT64, DType, is_float
from .operators import OPERATORS
from .operators.control import hand_on
from .operators.node import Node, refuse_if
from .operators.normalization import STATISTICS
from .precision import with_precisions
from .reading import Unsupported, dtype_of, read_tensor
from .scopes import graphs_in, make_names_distinct
from .step import Conditions, Step
from .upgrading import OLDEST_OPSET, aligning, upgraded

NEWEST_OPSET = 29
_MOST_HOST_FLOATS = 64  # in a constant that is not an initializer


class Input(NamedTuple):
    name: str
    dtype: DType
    sizes: tuple[int | None, ...] | None


class ParsedGraph:
    """Of its constants, `trained` and `stored` go to the device, and `host` are shapes and settings."""

    def __init__(self, model: onnx.ModelProto, path: Path) -> None:
        self.steps: list[Step] = []
        self.inputs: list[Input] = []
        self.outputs = [each.name for each in model.graph.output]
        self.trained: dict[str, NDArray[Any]] = {}
        self.stored: dict[str, NDArray[Any]] = {}
        self.host: dict[str, NDArray[Any]] = {}
        self._path, self._problems = path, defaultdict[str, list[str]](list)
        self._dtypes: dict[str, DType | None] = {}  # of all values so far; None after an unsupported node
        self._on_host: set[str] = set()
        self._opset = max(
            (each.version for each in model.opset_import if each.domain in ("", "ai.onnx")), default=0
        )
        self._conditions: Conditions = ()  # of the branch that is being read
        self._old_axes: dict[str, int] = {}
        self._read(model)
        if self._problems:
            lines = [f"  {what} ({_listing(places)})" for what, places in self._problems.items()]
            raise FormatError("\n".join([f"{path} needs what puzzlelib does not support:", *lines]))
        self.steps = with_precisions(self.steps, (each.name for each in self.inputs))
        self.output_dtypes = [self._dtypes[name] for name in self.outputs]

    def _read(self, model: onnx.ModelProto) -> None:
        graph = model.graph
        make_names_distinct(graph)
        if self._opset < OLDEST_OPSET:
            with self._noting(f"opset {self._opset}", "the whole graph", []):
                refuse_if(self._opset < 1, "")
                graph, self._old_axes = upgraded(
                    model, lambda node: self._check(node, node.name or node.op_type)
                )
            if self._problems:
                return
            self._opset = OLDEST_OPSET
        self._read_initializers(graph)
        for each in graph.input:
            if each.name not in self._dtypes:
                with self._noting("an input of", each.name, [each.name]):
                    self._read_input(each)
        self._read_nodes(graph)
        last_readers = {
            name: step
            for step in self.steps
            for name in (*step.outputs, *step.inputs, *dict(step.conditions))
        }
        for name in last_readers.keys() - {"", *self.outputs}:
            last_readers[name].spent.append(name)

    def _read_nodes(self, graph: onnx.GraphProto, place: str = "") -> None:
        for number, node in enumerate(graph.node):
            label = node.name or f"node {number}{place}"
            if missing := [name for name in node.input if name and name not in self._dtypes]:
                raise FormatError(
                    f"{self._path} is damaged: {label} reads {missing[0]!r}, which nothing gives"
                )
            with self._noting(
                ".".join(filter(None, (str(node.domain), str(node.op_type)))), label, node.output
            ):
                self._read_node(node, label)
        if missing := [each.name for each in graph.output if each.name not in self._dtypes]:
            raise FormatError(f"{self._path} is damaged: nothing gives its output {missing[0]!r}{place}")

    @contextmanager
    def _noting(self, subject: str, place: str, results: Sequence[str]) -> Iterator[None]:
        if repeated := [name for name in results if name and name in self._dtypes]:
            raise FormatError(f"{self._path} is damaged: it gives {repeated[0]!r} twice")
        try:
            yield
        except Unsupported as error:
            joint = " " if subject.endswith(" of") else " with " * bool(str(error))
            self._problems[f"{subject}{joint}{error}"].append(str(place))
            self._dtypes |= dict.fromkeys(results)

    def _read_initializers(self, graph: onnx.GraphProto, is_branch: bool = False) -> None:
        uses: dict[str, set[str]] = defaultdict(set)
        graphs = list(graphs_in(graph))
        for output in (output for branch in graphs[0 if is_branch else 1 :] for output in branch.output):
            uses[output.name].add("data")
        for node in (node for each in graphs for node in each.node):
            settings = OPERATORS[node.op_type].settings if node.op_type in OPERATORS else ()
            for index, name in enumerate(node.input):
                is_statistic = index in STATISTICS.get(node.op_type, ())
                uses[name].add("setting" if index in settings else "statistic" if is_statistic else "data")
        for sparse in graph.sparse_initializer:
            with self._noting("a sparse initializer", sparse.values.name, [sparse.values.name]):
                raise Unsupported
        for tensor in graph.initializer:
            with self._noting("an initializer of", tensor.name, [tensor.name]):
                array, own = read_tensor(tensor, self._path), uses[tensor.name]
                # One number, such as an epsilon or an exponent, is part of the formula.
                is_weight = is_float(array.dtype) and array.ndim and own and "setting" not in own
                is_fixed = "statistic" in own or (is_weight and not np.isfinite(array).all())  # a mask
                kind = self.host if not is_weight else self.stored if is_fixed else self.trained
                self._add_constant(tensor.name, array, kind)

    def _add_constant(self, name: str, array: NDArray[Any], kind: dict[str, NDArray[Any]]) -> None:
        kind[name], self._dtypes[name] = array, array.dtype
        if kind is self.host:
            self._on_host.add(name)

    def _read_input(self, value: onnx.ValueInfoProto) -> None:
        refuse_if(not value.type.HasField("tensor_type"), "another kind than a tensor")
        kind = value.type.tensor_type
        sizes = tuple(each.dim_value if each.dim_value > 0 else None for each in kind.shape.dim)
        self.inputs.append(
            Input(value.name, dtype_of(kind.elem_type), sizes if kind.HasField("shape") else None)
        )
        self._dtypes[value.name] = self.inputs[-1].dtype

    def _read_node(self, proto: onnx.NodeProto, label: str) -> None:
        kind = proto.op_type
        refuse_if(proto.domain not in ("", "ai.onnx") or not (kind in OPERATORS or kind == "Constant"), "")
        self._check(proto, label)
        if kind == "If":
            self._read_if(proto, label)
            return
        attributes = {each.name: self._value_of(each) for each in proto.attribute}
        if kind == "Constant":
            self._read_constant(proto.output[0], attributes)
            return
        operator, names = OPERATORS[kind], tuple(proto.input)
        data = [name for index, name in enumerate(names) if name and index not in operator.settings]
        dtypes = [self._dtypes[name] or FLOAT32 if name else None for name in names]
        node = Node(
            *(self._opset, attributes, dtypes, [bool(name) for name in proto.output]),
            on_host=operator.also_on_host and self._on_host.issuperset(data),
            known=[self.host.get(name) for name in names],
        )
        run = operator.build(node)
        if proto.output[0] in self._old_axes:
            run = aligning(run, self._old_axes[proto.output[0]])
        refuse_if(node.attributes, f"the attribute {', '.join(node.attributes)}")
        outputs = tuple(proto.output)
        self._dtypes.update(zip(outputs, [*node.dtypes, *dtypes[:1] * len(outputs)], strict=False))
        self._on_host.update(outputs if node.on_host else ())
        self.steps.append(
            Step(
                *(kind, f"{kind} {label!r}", run, names, outputs, operator.settings, node.on_host),
                dtype=self._dtypes[outputs[0]] or FLOAT32,
                is_composite=node.is_composite,
                spent=[],
                conditions=self._conditions,
            )
        )

    def _read_if(self, proto: onnx.NodeProto, label: str) -> None:
        """The branches' steps stand among the others, so that types and lifetimes follow from one list."""
        around, condition = self._conditions, proto.input[0]
        known = self.host.get(condition)
        is_fixed = known is not None and known.size == 1
        results: dict[Conditions, list[str]] = {}
        dtypes: list[list[DType | None]] = []
        for attribute in proto.attribute:
            branch, truth = attribute.g, attribute.name == "then_branch"
            if branch.input or len(branch.output) != len(proto.output):
                raise FormatError(f"{self._path} is damaged: the {attribute.name} of {label} does not fit it")
            if known is not None and is_fixed and bool(known.item()) != truth:
                continue
            self._conditions = around if is_fixed else (*around, (condition, truth))
            visible = dict(self._dtypes)
            self._read_initializers(branch, is_branch=True)
            self._read_nodes(branch, f" of the {attribute.name} of {label}")
            results[self._conditions] = [each.name for each in branch.output]
            dtypes.append([self._dtypes[each.name] for each in branch.output])
            self._conditions, self._dtypes = around, visible
        for index, name in enumerate(proto.output):
            found = {each[index] for each in dtypes} - {None}
            if len(found) > 1:
                raise FormatError(
                    f"{self._path} is damaged: the branches of {label} give two types for {name!r}"
                )
            self._dtypes[name] = dtype = next(iter(found), None)
            on_host = self._on_host.issuperset(each[index] for each in results.values())
            self._on_host.update([name] if on_host else ())
            self.steps += [
                Step(
                    *("If", f"If {label!r}", hand_on, (each[index],), (name,), (), on_host, dtype or FLOAT32),
                    is_composite=False,
                    spent=[],
                    conditions=conditions,
                )
                for conditions, each in results.items()
            ]

    def _check(self, proto: onnx.NodeProto, label: str) -> None:
        """The numbers of inputs and outputs, and the attributes' types."""
        if self._opset > NEWEST_OPSET:  # only a newer onnx package can tell that the operator is unchanged
            is_known = self._opset <= onnx.defs.onnx_opset_version()
            is_same = (
                is_known and onnx.defs.get_schema(proto.op_type, self._opset).since_version <= NEWEST_OPSET
            )
            refuse_if(not is_same, f"opset {self._opset}")
        context, bare = onnx.checker.C.CheckerContext(), onnx.NodeProto()
        context.ir_version, context.opset_imports = onnx.IR_VERSION, {"": self._opset}
        bare.CopyFrom(proto)
        bare.domain = ""
        for attribute in bare.attribute:
            if attribute.HasField("t"):  # `read_tensor` checks it, and knows where external data may be
                attribute.t.CopyFrom(onnx.numpy_helper.from_array(np.zeros(())))
            if attribute.HasField("g"):  # whose nodes are checked in their turn
                attribute.g.CopyFrom(onnx.GraphProto(name="branch"))
        try:
            onnx.checker.check_node(bare, context)
        except (onnx.checker.ValidationError, ValueError) as error:
            if "is deprecated" not in str(error):
                reason = str(error).strip().partition("\n")[0]
                raise FormatError(f"{self._path} is damaged: {label} is invalid ({reason})") from None

    def _value_of(self, attribute: onnx.AttributeProto) -> Any:
        value = onnx.helper.get_attribute_value(attribute)
        if isinstance(value, onnx.TensorProto):
            return read_tensor(value, self._path)
        return [*map(_decoded, value)] if isinstance(value, list) else _decoded(value)

    def _read_constant(self, name: str, attributes: dict[str, Any]) -> None:
        dtypes = {
            "value": None,
            "value_float": FLOAT32,
            "value_floats": FLOAT32,
            "value_int": INT64,
            "value_ints": INT64,
        }
        refuse_if(
            len(attributes) != 1 or attributes.keys() - dtypes.keys(), ", ".join(attributes) or "no value"
        )
        ((key, value),) = attributes.items()
        array = np.asarray(value, dtypes[key])
        is_large = is_float(array.dtype) and array.size > _MOST_HOST_FLOATS
        self._add_constant(name, array, self.stored if is_large else self.host)


def _decoded(value: Any) -> Any:
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _listing(places: list[str]) -> str:
    return places[0] + (f" and {len(places) - 1} more" if len(places) > 1 else "")
