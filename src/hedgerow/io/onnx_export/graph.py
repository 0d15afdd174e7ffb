"""Write an ONNX graph as one writes array code: each operator takes values and returns one."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

import hedgerow
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array

PANEL = 512  # About the most cells for each row that a graph may work on at once, besides its input.
MOST_BYTES = 2_000_000_000  # A protobuf holds under 2 GiB.
_ML = "ai.onnx.ml"
_OPSETS = {"": 21, _ML: 5}
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


class Graph:
    """A value is known by its name. Wherever one is taken, an array or a number stands for a constant."""

    def __init__(self, taken: set[str] | None = None, numbers: Iterator[int] | None = None) -> None:
        self._taken = set() if taken is None else taken
        self._numbers = numbers or itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._bytes = 0

    def input(self, name: str, dtype: Any, shape: Sequence[Any] | None) -> str:
        """Declare an input. It keeps its name, unless that is empty or taken."""
        self._inputs.append(helper.make_tensor_value_info(self._claim(name), _element(dtype), shape))
        return self._inputs[-1].name

    def output(self, name: str, value: str, dtype: Any, shape: Sequence[Any] | None) -> None:
        """Declare `value` as the next output."""
        self._outputs.append(helper.make_tensor_value_info(self._claim(name), _element(dtype), shape))
        self._nodes.append(helper.make_node("Identity", [value], [self._outputs[-1].name]))

    def apply(self, operator: str, *values: Any, **attributes: Any) -> str:
        """Add an operator. An attribute that is a list holds integers or bytes; an array is a tensor."""
        inputs = [value if isinstance(value, str) else self._constant(value) for value in values]
        domain = _ML if operator in _ML_OPERATORS else ""
        node = helper.make_node(operator, inputs, [self._fresh(operator)], domain=domain)
        node.attribute.extend(itertools.starmap(self._attribute, attributes.items()))
        self._nodes.append(node)
        return node.output[0]

    def cast(self, value: Any, dtype: Any) -> str:
        """Return `value` in another type."""
        return self.apply("Cast", value, to=_element(dtype))

    def side_by_side(self, matrices: Sequence[str]) -> str:
        """Join the columns of matrices."""
        return matrices[0] if len(matrices) == 1 else self.apply("Concat", *matrices, axis=1)

    def rows_of(self, row: Array, like: str) -> str:
        """Repeat `row` once for each row of the value `like`."""
        return self.apply(
            "Expand", row[None], self.apply("Concat", self.apply("Shape", like, end=1), [1], axis=0)
        )

    def fold(self, step: Callable[..., str], start: str, *tables: Array) -> str:
        """Loop `state = step(graph, state, *slices)` over the first axis of `tables`, all in float64."""
        body = Graph(self._taken, self._numbers)
        names = [body.input(self._fresh("step"), np.float64, None) for _ in range(1 + len(tables))]
        body.output(self._fresh("state"), step(body, *names), np.float64, None)
        return self.apply("Scan", start, *tables, body=body._finish("step"), num_scan_inputs=len(tables))

    def to_model(self, name: str, notes: dict[str, str]) -> onnx.ModelProto:
        """Return the finished model, with `notes` as its metadata."""
        model = helper.make_model(
            self._finish(name),
            opset_imports=list(itertools.starmap(helper.make_opsetid, _OPSETS.items())),
            ir_version=10,
            producer_name="hedgerow",
            producer_version=hedgerow.__version__,
        )
        helper.set_model_props(model, notes)
        return model

    def expect(self, size: int) -> None:
        """Refuse the model if `size` more bytes would make it too large for one file."""
        if self._bytes + size > MOST_BYTES:
            raise InputError("This model would take more than 2 GB, which is the most that ONNX can hold.")

    def _finish(self, name: str) -> onnx.GraphProto:
        return helper.make_graph(self._nodes, name, self._inputs, self._outputs, self._constants)

    def _claim(self, name: str) -> str:
        while not name or name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def _fresh(self, kind: str) -> str:
        return self._claim(f"{kind}:{next(self._numbers)}")

    def _tensor(self, values: Array, name: str | None = None) -> onnx.TensorProto:
        self.expect(values.nbytes)
        self._bytes += values.nbytes
        return numpy_helper.from_array(values, name)

    def _constant(self, value: Any) -> str:
        self._constants.append(self._tensor(np.asarray(value), self._fresh("constant")))
        return self._constants[-1].name

    def _attribute(self, name: str, value: Any) -> onnx.AttributeProto:
        if not isinstance(value, list):
            return helper.make_attribute(
                name, self._tensor(value) if isinstance(value, np.ndarray) else value
            )
        self._bytes += 4 * len(value)
        if isinstance(value[0], bytes):  # `make_attribute` takes a microsecond to check each member.
            return onnx.AttributeProto(name=name, type=onnx.AttributeProto.STRINGS, strings=value)
        return onnx.AttributeProto(name=name, type=onnx.AttributeProto.INTS, ints=value)


def _element(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
