"""The functions of scalars that reductions, scatters and sorts take."""

import itertools
import math
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dispatch, registry
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.properties import cached_property
from tensorlet.graph.body import Body
from tensorlet.graph.function import Function
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.tracing import fresh_name
from tensorlet.ops.math.elementwise import Binary, Unary
from tensorlet.ops.stablehlo import structure
from tensorlet.ops.stablehlo.arrays import row_of, with_box
from tensorlet.ops.stablehlo.dims import Dim, product
from tensorlet.ops.stablehlo.values import Value, elementwise, filled, value_of

_MONOIDS = {
    "Add": "add",
    "AddV2": "add",
    "Mul": "multiply",
    "Maximum": "maximum",
    "Minimum": "minimum",
    "LogicalAnd": "minimum",
    "LogicalOr": "maximum",
}
_ASCENDS = {"Less": True, "LessEqual": True, "Greater": False, "GreaterEqual": False}
_COMPARISONS = frozenset({*_ASCENDS, "Equal", "NotEqual"})
_LOGIC = frozenset({"LogicalAnd", "LogicalOr", "LogicalNot", "Select", "SelectV2"})
_COPIES = frozenset({"Identity", "StopGradient", "Reshape", "BroadcastTo", "EnsureShape"})
_OTHER_ELEMENTWISE = _COMPARISONS | _LOGIC | {"Cast", "Complex", "Bitcast", "ZerosLike"}


class Combiner:
    """A region or a function, which can be applied to whole tensors, element by element."""

    def __init__(self, region: Any, dtypes: Sequence[DType]) -> None:
        self._captured: list[Any] = []
        if not isinstance(region, Function):
            block = structure.new_block()
            with block.recording():
                results = region(structure.arguments_like(block, [filled(0, x) for x in dtypes]))
                tensors = [y.tensor for y in results]
            region = block.finish(fresh_name("region"), tensors)
            self._captured = [capture.outer for capture in block.captures]
        self._function: Function = region
        self._body: Body = region.body
        self._arguments = self._body.inputs[: len(dtypes)]
        if region.input_dtypes != [*dtypes, *(x.dtype for x in self._captured)]:
            raise InvalidArgumentError(f"its function must take {[x.name for x in dtypes]}")

    def __call__(self, *operands: Value) -> list[Value]:
        """The operands are scalars, or of one shape."""
        dims = max((x.dims for x in operands), key=len)
        if not self._is_elementwise:
            return self._one_by_one([x.broadcast(dims) for x in operands], dims)
        return [y.broadcast(dims) for y in self._replayed(self._body.outputs, operands)]

    @cached_property
    def monoid(self) -> str | None:
        """The name of the one op that it applies to its two arguments, if it is a common one."""
        result = _origin(self._body.outputs[0])
        if len(self._arguments) != 2 or result.dtype is not self._arguments[0].dtype:
            return None
        if set(map(id, map(_origin, result.op.inputs))) != set(map(id, self._arguments)):
            return None
        return _MONOIDS.get(result.op.type)

    @property
    def gives_second_half(self) -> bool:
        """Whether it is the update of a scatter that only overwrites."""
        second = self._arguments[len(self._arguments) // 2 :]
        return list(map(id, map(_origin, self._body.outputs))) == list(map(id, second))

    def picked_extreme(self) -> str | None:
        """For the reducer of an argmax or argmin, "maximum" or "minimum".

        A function that only compares like with like, and selects, does the same for all operands
        that are ordered alike. So a few probes settle what it does, however it is written.
        """
        if len(self._arguments) != 4 or self._captured or not self._arguments[1].dtype.is_integer:
            return None
        places = {id(x): place % 2 for place, x in enumerate(self._arguments)}
        for op in self._body.needed_nodes():
            kinds = {places.get(id(_origin(x))) for x in op.inputs}
            is_fair = op.type in _COMPARISONS and kinds in ({0}, {1})
            if not (is_fair or op.type in _LOGIC or op.type == "Identity"):
                return None
        dtypes = [x.dtype for x in self._arguments]
        numbers = [0, 1, math.nan] if dtypes[0].is_floating else [0, 1]
        columns = zip(*itertools.product(numbers, [0, 1], numbers, [0, 1]))
        a, i, b, j = probes = [np.array(x, dtype.dtype) for x, dtype in zip(columns, dtypes)]
        found = [y.constant for y in self(*(value_of(x, x.shape) for x in probes))]
        for name, wins in (("maximum", a > b), ("minimum", a < b)):
            takes_first = wins | (a != a)
            expected = np.where(takes_first, a, b), np.where(takes_first | (a == b) & (i < j), i, j)
            pairs = zip(found, expected, strict=True)
            if all(x is not None and ((x == y) | (x != x) & (y != y)).all() for x, y in pairs):
                return name
        return None

    def sort_key(self, operands: Sequence[Value]) -> tuple[Value, bool] | None:
        """For a comparator of the form `key(a) < key(b)`: the keys, and whether they ascend."""
        test = _origin(self._body.outputs[0]).op
        if test.type not in _ASCENDS or not self._is_elementwise:
            return None
        forms: dict[Hashable, int] = {}
        for side, keys in enumerate((test.inputs, test.inputs[::-1])):
            if self._form(keys[0], 0, forms) == self._form(keys[1], 1, forms) is not None:
                (key,) = self._replayed(keys[:1], [x for x in operands for _ in range(2)])
                return key.broadcast(operands[0].dims), _ASCENDS[test.type] != bool(side)
        return None

    def _form(self, y: Output, side: int, forms: dict[Hashable, int]) -> int | None:
        """A number for the formula of `y`. None if it reads an argument of the other side."""
        numbers: dict[int, int | None] = {}
        for place, x in enumerate(self._body.inputs):
            is_argument = place < len(self._arguments)
            number = forms.setdefault((place // 2,) if is_argument else place, len(forms))
            numbers[id(x)] = None if is_argument and place % 2 != side else number
        for op in Body(self._body.graph, self._body.inputs, [y]).needed_nodes():
            sources = tuple(numbers[id(x)] for x in op.inputs)
            attrs = [op.attrs[name] for name in op.signature.attrs]
            form = (
                op.type,
                sources,
                *(x.tobytes() if isinstance(x, np.ndarray) else repr(x) for x in attrs),
            )
            numbers[id(op.outputs[0])] = (
                None if None in sources else forms.setdefault(form, len(forms))
            )
        return numbers[id(y)]

    @cached_property
    def _is_elementwise(self) -> bool:
        has_scalars = all(x.spec.shape == () for x in self._captured)
        nodes = self._body.needed_nodes()
        return has_scalars and not self._body.targets and all(map(_takes_elements_apart, nodes))

    def _replayed(self, results: Sequence[Output], operands: Sequence[Value]) -> list[Value]:
        inputs = [*operands, *(value_of(x, ()) for x in self._captured)]
        values = {id(x): value for x, value in zip(self._body.inputs, inputs, strict=True)}
        for op in Body(self._body.graph, self._body.inputs, results).needed_nodes():
            sources = [values[id(x)] for x in op.inputs]
            if op.type == "Const":
                found = value_of(op.attrs["value"], op.attrs["value"].shape)
            else:
                found = (
                    sources[0] if op.type in _COPIES else elementwise(partial(_again, op), *sources)
                )
            values[id(op.outputs[0])] = found
        return [values[id(y)] for y in results]

    def _one_by_one(self, operands: Sequence[Value], dims: Sequence[Dim]) -> list[Value]:
        count = product(dims)
        vectors = [x.reshaped([count]).whole() for x in operands]

        def step(index: Dim, *results: Value) -> list[Value]:
            items = [row_of(x, 0, index).tensor for x in vectors]
            found = structure.call(self._function, items + self._captured)
            return [with_box(y, value_of(x, [1], ()), [index]) for y, x in zip(results, found)]

        empty = [filled(0, dtype, [count]) for dtype in self._function.output_dtypes]
        return [y.reshaped(dims) for y in structure.counted_loop(count, empty, step)]


def _origin(x: Output) -> Output:
    while x.op.type == "Identity":
        x = x.op.inputs[0]
    return x


def _takes_elements_apart(op: Operation) -> bool:
    """Of a node in a function of scalars."""
    if op.type == "Const":
        return op.attrs["value"].shape in ((), (0,))
    if op.type in ("Reshape", "BroadcastTo"):
        return op.inputs[1].spec.size == 0
    if op.type == "Bitcast" and op.inputs[0].dtype.size != op.outputs[0].dtype.size:
        return False
    rules = None if op.function else registry.find_rules(op.type)
    is_plain = rules is not None and issubclass(rules, Unary | Binary)
    return is_plain or op.type in _OTHER_ELEMENTWISE or op.type in _COPIES


def _again(op: Operation, *inputs: Any) -> Any:
    if op.type == "Select":
        return raw.SelectV2(*inputs)
    attrs = {name: op.attrs[name] for name in op.signature.attrs}
    return dispatch.apply(op.type, inputs, attrs).outputs[0]
