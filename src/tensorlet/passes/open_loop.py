"""A counted loop whose body is being spliced: what it reads, writes, and can do ahead of time."""

import math
from collections.abc import Sequence
from dataclasses import field

import numpy as np

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dispatch import raw
from tensorlet.core.lengths import array_of
from tensorlet.core.shapes import is_static
from tensorlet.core.spec import Spec
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.counting import Counters, Progression
from tensorlet.passes.sequences import Write, rows_of_list, rows_of_tensor_array

_STACKABLE = frozenset({"AddV2", "Sub", "Mul"})
_DRAWS = frozenset({"RandomUniform", "RandomStandardNormal"})
_MOST_DRAWN_AHEAD = 1 << 22


@dataclass
class OpenLoop:
    graph: Graph
    counters: Counters
    iterations: int
    inner: set[Operation]
    """The nodes that change from iteration to iteration."""
    starts: dict[Output, Output]
    """The first value of each variable that changes, by its placeholder."""
    stacked: dict[Output, Output] = field(default_factory=dict)
    """For each placeholder of a row, the tensor whose rows it takes."""
    writes: dict[Output, tuple[Output, Write]] = field(default_factory=dict)
    """By the placeholder of the list: what stands for the written list, and the write."""
    reads: list[tuple[Output, Progression]] = field(default_factory=list)
    """The lists that change, and where they are read."""
    carried_items: dict[Output, tuple[Output, Output]] = field(default_factory=dict)
    """For those whose one item passes from iteration to iteration: its placeholder and start."""
    draws: set[Operation] = field(default_factory=set)
    """The nodes that draw the random numbers of all iterations."""
    _zeros: set[Output] = field(default_factory=set)

    def visit(self, op: Operation, inputs: Sequence[Output]) -> Output | None:
        """What stands for a read or a write at an index that follows from the counters."""
        match op.type:
            case "TensorListGetItem":
                return self._read_item(inputs[0], self._indices(inputs[1]), op)
            case "TensorArrayReadV3":
                rows = rows_of_tensor_array(inputs[0], inputs[2])
                return self._read(rows, self._indices(inputs[1]), op)
            case "GatherV2" if inputs[1].spec.shape == () and not op.attrs["batch_dims"]:
                axis = inputs[2].spec.item() if inputs[2].spec.shape == () else None
                return self._read(inputs[0], self._indices(inputs[1]), op, axis)
            case "StridedSlice":
                return self._read_slice(op, *inputs)
            case "AddN" if len(inputs) == 2 and inputs[0] in self._zeros:
                # The first term of a list's cotangent, which would keep a matmul in the loop.
                return inputs[1] if inputs[1].spec.shape == inputs[0].spec.shape else None
            case "TensorListPushBack":
                return self._write(inputs[0], Write(None, None, inputs[1]))
            case "TensorListSetItem" if indices := self._indices(inputs[1]):
                return self._write(inputs[0], Write(None, indices, inputs[2]))
            case "TensorArrayWriteV3" if indices := self._indices(inputs[1]):
                return self._write(inputs[3], Write(inputs[0], indices, inputs[2]))
            case "XlaDynamicUpdateSlice":
                return self._write_row(inputs[0], self._row_starts(inputs[2]), inputs[1])
            case "ConcatV2" if len(inputs) == 4 and np.array_equal(inputs[3].spec.value, 0):  # type: ignore[arg-type]
                return self._write_between(*inputs[:3])
        return self._draw(op, inputs[0]) if op.type in _DRAWS else None

    def rows_and_items(self) -> list[Output]:
        return [*self.stacked.values(), *(write.item for _, write in self.writes.values())]

    def _indices(self, index: Output) -> Progression | None:
        return self.counters.scalar(index, self.iterations)

    def _vector(self, vector: Output) -> list[Progression] | None:
        return self.counters.vector(vector, self.iterations) if vector.spec.rank == 1 else None

    def _row_starts(self, corner: Output) -> Progression | None:
        """The first item of a vector, if the others are zero."""
        items = self._vector(corner)
        return None if items is None or any(x != (0, 0) for x in items[1:]) else items[0]

    def _placeholder(self, spec: Spec, name: str) -> Output:
        placeholder = self.graph.insert_placeholder(spec, name)
        self.inner.add(placeholder.op)
        return placeholder

    def _row(self, rows: Output) -> Output:
        row = self._placeholder(Spec(rows.dtype, (rows.spec.shape or ())[1:]), rows.op.name)
        self.stacked[row] = rows
        return row

    def _read(
        self, rows: Output | None, indices: Progression | None, op: Operation, axis: int | None = 0
    ) -> Output | None:
        if rows is None or rows.op in self.inner or rows.dtype is not op.outputs[0].dtype:
            return None
        shape = rows.spec.shape
        if indices is None or not is_static(shape) or axis not in range(len(shape)):
            return None
        assert axis is not None
        if not indices.stays_within(0, shape[axis] - 1, self.iterations):
            return None
        if rows.op.type == "BroadcastTo" and not axis:
            same = rows.op.inputs[0]
            if same.spec.shape == shape[1:]:
                return same
            if same.spec.shape == ():
                return raw.BroadcastTo(same, array_of(shape[1:], np.int64))
        if axis:
            rows = raw.Transpose(rows, [axis, *np.delete(np.arange(len(shape)), axis).tolist()])
        if abs(indices.step) != 1 or self.iterations != shape[axis]:
            rows = raw.GatherV2(rows, indices.values(self.iterations), 0)
        elif indices.step < 0:
            rows = raw.ReverseV2(rows, [0])
        return self._row(rows)

    def _read_item(
        self, items: Output, indices: Progression | None, op: Operation
    ) -> Output | None:
        rows = rows_of_list(self.starts.get(items, items))
        row = self._read(rows, indices, op)
        if row is None or rows is None or indices is None or items not in self.starts:
            return row
        self.reads.append((items, indices))
        if indices.step:
            source = rows.op.inputs[0] if rows.op.type == "BroadcastTo" else rows
            if source.spec.value is not None and not source.spec.value.any():
                self._zeros.add(row)
            return row
        if items not in self.carried_items:
            self.carried_items[items] = (
                self._placeholder(row.spec.without_value(), op.name),
                rows[indices.first],
            )
        return self.carried_items[items][0]

    def reads_as_it_writes(self) -> bool:
        """Whether each list that changes is read only where that iteration then writes it."""
        if any(x not in self.writes or self.writes[x][1].indices != at for x, at in self.reads):
            return False
        pairs = ((self.writes[x][1].item, old) for x, (old, _) in self.carried_items.items())
        return all(
            new.dtype is old.dtype and new.spec.shape == old.spec.shape for new, old in pairs
        )

    def _read_slice(self, op: Operation, x: Output, *bounds: Output) -> Output | None:
        """x[..., i, ...], where only the one index i changes."""
        if op.attrs["ellipsis_mask"] or op.attrs["new_axis_mask"] or x.op in self.inner:
            return None
        begins, ends, strides = map(self._vector, bounds)
        if begins is None or ends is None or strides is None:
            return None
        if not len(begins) == len(ends) == len(strides) or any(x != (1, 0) for x in strides):
            return None
        changing = [axis for axis, (a, b) in enumerate(zip(begins, ends)) if a.step or b.step]
        if len(changing) != 1:
            return None
        (axis,) = changing
        masks = {name: op.attrs[name] for name in ("begin_mask", "end_mask", "shrink_axis_mask")}
        if [mask >> axis & 1 for mask in masks.values()] != [0, 0, 1]:
            return None
        row = self._read(x, begins[axis], op, axis)
        if row is None:
            return None
        begin, end = [x.first for x in begins], [x.first for x in ends]
        begin[axis], end[axis] = 0, 1
        return raw.StridedSlice(raw.ExpandDims(row, axis), begin, end, [1] * len(end), **masks)

    def _write(self, state: Output, write: Write) -> Output | None:
        handle, _, item = write
        if state not in self.starts or state in self.writes:
            return None
        if not is_static(item.spec.shape) or (handle is not None and handle.op in self.inner):
            return None
        written = self._placeholder(Spec(state.dtype), state.op.name)
        self.writes[state] = written, write
        return written

    def _write_row(self, state: Output, indices: Progression | None, row: Output) -> Output | None:
        """The .tflite converter keeps a list as a tensor, and replaces one row of it."""
        shape = state.spec.shape
        if indices is None or not is_static(shape) or row.spec.shape != (1, *shape[1:]):
            return None
        if not shape or not indices.stays_within(0, shape[0] - 1, self.iterations):
            return None
        item = raw.Reshape(row, array_of(shape[1:], np.int64))
        return self._write(state, Write(None, indices, item))

    def _write_between(self, head: Output, row: Output, tail: Output) -> Output | None:
        """concat(state[:i], row, state[i + 1:])"""
        if head.op.type != "Slice" or tail.op.type != "Slice":
            return None
        (state, head_corner, head_size), (same, tail_corner, tail_size) = (
            part.op.inputs for part in (head, tail)
        )
        first, resumed = self._row_starts(head_corner), self._row_starts(tail_corner)
        kept, rest = self._vector(head_size), self._vector(tail_size)
        if same is not state or first is None or resumed is None or kept is None or rest is None:
            return None
        if first != (0, 0) or resumed != (kept[0].first + 1, kept[0].step):
            return None
        is_whole = all(size == (-1, 0) for size in (*kept[1:], *rest))
        return self._write_row(state, kept[0], row) if is_whole else None

    def _draw(self, op: Operation, shape: Output) -> Output | None:
        """Without a seed, nobody can tell in what order the numbers were drawn."""
        sizes = shape.spec.value
        if op.attrs["seed"] or op.attrs["seed2"] or sizes is None or sizes.ndim != 1:
            return None
        dims = [self.iterations, *sizes.tolist()]
        if min(dims) < 1 or math.prod(dims) > _MOST_DRAWN_AHEAD:
            return None
        rows = getattr(raw, op.type)(dims, dtype=op.attrs["dtype"])
        self.draws.add(rows.op)
        return self._row(rows)

    def hoisted(self, op: Operation) -> list[Output] | None:
        """Work on stacked rows alone is done for all iterations at once, as one large matmul."""
        if op not in self.inner or any(x.op in self.inner for x in op.inputs[1:]):
            return None
        if not op.outputs or not all(is_static(y.spec.shape) for y in op.outputs):
            return None
        x, *others = op.inputs
        if op.type == "MatMul" and not op.attrs["transpose_a"] and x.op.type == "ConcatV2":
            return self._split_matmul(op)
        if x not in self.stacked:
            return None
        rows = self.stacked[x]
        if _takes_rows_apart(op):
            attrs = {name: op.attrs[name] for name in op.signature.attrs}
            found = getattr(raw, op.type)(raw.Reshape(rows, [-1, x.spec.dim(1)]), *others, **attrs)
            results = [found] if len(op.outputs) == 1 else found
        elif op.type in _STACKABLE and x.spec.shape == op.outputs[0].spec.shape:
            results = [getattr(raw, op.type)(rows, *others)]
        elif op.type == "Reshape":
            results = [rows]
        else:
            return None
        return [
            self._row(raw.Reshape(result, [self.iterations, *(y.spec.shape or ())]))
            for result, y in zip(results, op.outputs)
        ]

    def _split_matmul(self, op: Operation) -> list[Output] | None:
        """concat(x, h) @ w = x @ w[:n] + h @ w[n:], of which the first part can be hoisted."""
        *parts, axis = op.inputs[0].op.inputs
        if len(parts) != 2 or axis.spec.item() not in (1, -1) or parts[0] not in self.stacked:
            return None
        weights = op.inputs[1]
        weights = raw.Transpose(weights, [1, 0]) if op.attrs["transpose_b"] else weights
        width = parts[0].spec.dim(1)
        return [raw.MatMul(parts[0], weights[:width]) + raw.MatMul(parts[1], weights[width:])]


def _takes_rows_apart(op: Operation) -> bool:
    """Whether each row of its results depends on the same row of its first input, a matrix."""
    if op.inputs[0].spec.rank != 2 or not op.inputs[0].spec.size:
        return False
    if op.type == "MatMul":
        return not op.attrs["transpose_a"]
    if op.type == "_LiteMatMul":
        return not op.attrs["adj_x"] and op.inputs[1].spec.rank == 2
    if op.type == "_LiteDynamicQuantize":
        return tuple(op.attrs["axes"]) == (1,)
    return op.type in ("_LiteMatMulSteps", "_LiteMatMulBlocks")
