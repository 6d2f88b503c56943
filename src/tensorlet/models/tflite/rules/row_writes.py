"""Recognises how the converter writes one row of a loop's results.

It spells `rows[i] = item` as a concatenation of `rows[:i]`, `[item]` and `rows[i + 1:]`. The shapes
of those slices depend on `i`, which would keep the whole loop from being compiled.
"""

from typing import Any

from tensorlet.core.dispatch import raw
from tensorlet.formats.tflite.model import ABSENT
from tensorlet.models.tflite.node import Node, Value


class _NoMatchError(Exception):
    pass


def as_row_write(node: Node, parts: list[Value]) -> Any:
    """The concatenation as a selection of fixed shape, or None if it is not such a write."""
    if len(parts) != 3 or node.options["axis"] != 0:
        return None
    try:
        rows, position, rank = _Matcher(node).match(*(part.index for part in parts))
    except _NoMatchError:
        return None
    positions = raw.Range(0, raw.Shape(rows, out_type=position.dtype)[0], 1)
    # The look-up fails for a position out of range, as the slices would.
    is_written = raw.Equal(positions, raw.GatherV2(positions, position.scalar(), 0))
    return raw.SelectV2(raw.Reshape(is_written, [-1] + [1] * (rank - 1)), parts[1], rows)


class _Matcher:
    """Tensors are given by their indices in the subgraph."""

    def __init__(self, node: Node) -> None:
        self._scope = node.scope

    def match(self, before: int, item: int, after: int) -> tuple[Value, Value, int]:
        """The rows, the position that is written, and the rank of the rows."""
        rows, origin, head_size = self._inputs(before, "SLICE", 3)
        same_rows, tail_start, tail_size = self._inputs(after, "SLICE", 3)
        rank = len(self._constant(origin))
        _require(same_rows == rows and not self._scope.tensors[rows].is_variable)
        _require(self._constant(origin) == [0] * rank and self._constant(tail_size) == [-1] * rank)
        position = self._first_item(head_size, rest=[-1] * (rank - 1))
        addend, one = self._inputs(self._first_item(tail_start, rest=[0] * (rank - 1)), "ADD", 2)
        _require(addend == position and self._constant(one) == [1] and self._is_one_row(item))
        return self._scope.value(rows), self._scope.value(position), rank

    def _first_item(self, vector: int, rest: list[int]) -> int:
        """The scalar that a vector is made of, before these constant items."""
        first, others = self._inputs(vector, "CONCATENATION", 2)
        scalar, shape = self._inputs(first, "RESHAPE", 2)
        _require(self._constant(others) == rest and self._constant(shape) == [1])
        return scalar

    def _is_one_row(self, item: int) -> bool:
        producer = self._scope.producers.get(item)
        if producer is not None and producer.name == "EXPAND_DIMS":
            return self._constant(self._inputs(item, "EXPAND_DIMS", 2)[1]) == [0]
        return self._constant(self._inputs(item, "RESHAPE", 2)[1])[:1] == [1]

    def _inputs(self, tensor: int, name: str, count: int) -> tuple[int, ...]:
        producer = self._scope.producers.get(tensor)
        if producer is None or producer.is_custom or producer.name != name:
            raise _NoMatchError
        _require(len(producer.inputs) == count and ABSENT not in producer.inputs)
        _require(producer.options.get("activation", "NONE") == "NONE")
        return producer.inputs

    def _constant(self, tensor: int) -> list[int]:
        value = self._scope.value(tensor).spec.value
        if value is None:
            raise _NoMatchError
        return value.ravel().tolist()


def _require(condition: bool) -> None:
    if not condition:
        raise _NoMatchError
