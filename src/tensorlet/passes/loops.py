"""Turns loops whose trips can be counted ahead into `_Scan`, which a back end runs whole.

The body is spliced into the outer graph, on placeholders for what changes from trip to trip.
So whatever does not depend on those lies outside the loop by itself. Reading item `i` of a list
becomes a row of a stacked input, and writing one a row of a stacked result.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensorlet.core import registry
from tensorlet.core.context import KernelContext
from tensorlet.core.dispatch import raw
from tensorlet.core.resources import box
from tensorlet.core.shapes import is_static
from tensorlet.core.spec import Array, Spec
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.calls import WHILES
from tensorlet.passes.counting import Counters, counter_step
from tensorlet.passes.inline import inline
from tensorlet.passes.lower import Lowerer
from tensorlet.passes.rewriter import Values, has_effect

_STACKABLE = frozenset({"AddV2", "Sub", "Mul"})


class _NotAScanError(Exception):
    """The loop stays a While."""


@dataclass
class _Write:
    """Each trip stores `item` at one of `indices` of a list or a TensorArray."""

    op_type: str
    handle: Output | None
    indices: Array
    item: Output


@dataclass
class _OpenLoop:
    counters: Counters
    trips: int = 0
    inner: set[Operation] = field(default_factory=set)
    """The nodes that change from trip to trip."""
    stacked: dict[Output, Output] = field(default_factory=dict)
    """For each placeholder of a row, the tensor whose rows it takes."""
    writes: dict[Output, tuple[Output, _Write]] = field(default_factory=dict)
    """By the placeholder of the list: what stands for the written list, and the write."""


class LoopLowerer(Lowerer):
    def __init__(
        self, context: KernelContext, accepts: Callable[[Sequence[Operation]], bool]
    ) -> None:
        """`accepts` says whether the back end can run these nodes as the body of a loop."""
        super().__init__(context)
        self._accepts = accepts
        self._loop: _OpenLoop | None = None

    def visit_plain(self, op: Operation, inputs: Sequence[Output]) -> Values:
        loop = self._loop
        if op.type in WHILES and loop is None:
            effect_count = len(self.effects)
            try:
                with self.graph.naming(self.prefix + op.name):
                    return self._scan(op, inputs)
            except _NotAScanError:
                del self.effects[effect_count:]
            finally:
                self._loop = None
        if op.type == "TensorListStack":
            rows = _rows_of_list(inputs[0])
            if rows is not None and op.attrs["num_elements"] in (-1, rows.spec.dim(0)):
                return (
                    [rows] if rows.dtype is op.outputs[0].dtype else self.copy(op, inputs).outputs
                )
        if loop is not None and loop.trips:
            found = self._visit_access(loop, op, inputs)
            if found is not None:
                return [found]
        return super().visit_plain(op, inputs)

    def adopt(self, op: Operation) -> Operation:
        if self._loop is not None and any(x.op in self._loop.inner for x in op.inputs):
            self._loop.inner.add(op)
        return super().adopt(op)

    def settle(self, op: Operation) -> Values:
        loop = self._loop
        if loop is not None and op in loop.inner and is_static(_shape(op)):
            hoisted = self._hoisted(loop, op)
            if hoisted is not None:
                return [hoisted]
        return super().settle(op)

    def _scan(self, op: Operation, inputs: Sequence[Output]) -> Values:
        functions = [op.attrs[name].function for name in ("cond", "body")]
        if None in functions or any(len(f.body.inputs) != len(inputs) for f in functions):
            raise _NotAScanError
        cond, body = (inline(function.body, self.context) for function in functions)
        if len(cond.outputs) != 1 or [y.dtype for y in body.outputs] != [x.dtype for x in inputs]:
            raise _NotAScanError
        varying = [i for i, y in enumerate(body.outputs) if y is not body.inputs[i]]
        current = list(inputs)
        for i in varying:
            current[i] = self.graph.insert_placeholder(inputs[i].spec.without_value(), op.name)
        steps = {i: counter_step(body, i) for i in varying if inputs[i].spec.size == 1}
        counted = {
            current[i]: (inputs[i].spec.item(), step)
            for i, step in steps.items()
            if step is not None and inputs[i].spec.value is not None
        }
        loop = self._loop = _OpenLoop(Counters(counted), inner={current[i].op for i in varying})

        effect_count = len(self.effects)
        (condition,) = self.splice(cond, current)
        trips = None if condition is None else loop.counters.trips(condition)
        if not trips:
            raise _NotAScanError
        loop.trips = trips
        following = self.splice(body, current)
        if len(self.effects) > effect_count or any(y is None for y in following):
            raise _NotAScanError
        self._loop = None

        results = list(inputs)
        carried, written = [], []
        for i in varying:
            if current[i] in counted:
                start, step = counted[current[i]]
                values = (start + step * np.arange(trips + 1)).astype(inputs[i].dtype.dtype)
                values = values.reshape(-1, *inputs[i].spec.shape or ())
                loop.stacked[current[i]] = self.graph.convert(values[:-1])
                results[i] = self.graph.convert(values[-1])
            elif current[i] in loop.writes and loop.writes[current[i]][0] is following[i]:
                written.append(i)
            elif (
                is_static(inputs[i].spec.shape) and following[i].spec.shape == inputs[i].spec.shape
            ):
                carried.append(i)
            else:
                raise _NotAScanError
        writes = [loop.writes[current[i]][1] for i in written]
        if len(writes) != len(loop.writes):
            raise _NotAScanError
        outputs = self._add_scan(
            loop,
            {current[i]: inputs[i] for i in carried},
            [*(following[i] for i in carried), *(write.item for write in writes)],
            self.prefix + op.name,
        )
        for i, final in zip(carried, outputs):
            results[i] = final
        for i, write, rows in zip(written, writes, outputs[len(carried) :]):
            results[i] = _after_writes(inputs[i], write, rows)
        return results

    def _add_scan(
        self, loop: _OpenLoop, starts: dict[Output, Output], results: list[Output], name: str
    ) -> Sequence[Output]:
        placeholders = [*starts, *loop.stacked]
        needed = Body(self.graph, placeholders, results).needed_nodes()
        nodes = [op for op in needed if op in loop.inner]
        if any(has_effect(op) or self.graph.guards.touches(op) for op in nodes):
            raise _NotAScanError
        if not self._accepts(nodes):
            raise _NotAScanError
        read = dict.fromkeys([*(x for op in nodes for x in op.inputs), *results])
        rows = [x for x in loop.stacked if x in read]
        captured = [x for x in read if x.op not in loop.inner]
        if any(
            x.op.type == "Placeholder" and x not in placeholders for x in read if x.op in loop.inner
        ):
            raise _NotAScanError
        sources = [*starts.values(), *(loop.stacked[x] for x in rows), *captured]
        attrs = {
            "Tin": tuple(x.dtype for x in sources),
            "Tout": tuple(y.dtype for y in results),
            "body": box(Body(self.graph, [*starts, *rows, *captured], results)),
            "carried": len(starts),
            "stacked": len(rows),
            "trips": loop.trips,
        }
        return self.adopt(
            self.graph.insert(registry.signature_of("_Scan"), attrs, name, sources)
        ).outputs

    def _visit_access(self, loop: _OpenLoop, op: Operation, inputs: Sequence[Output]) -> Any:
        """What stands for a read or a write at an index that follows from the counters."""
        if op.type == "TensorListGetItem":
            return self._read(loop, _rows_of_list(inputs[0]), inputs[1], op)
        if op.type == "TensorArrayReadV3":
            return self._read(loop, _rows_of_tensor_array(inputs[0], inputs[2]), inputs[1], op)
        if op.type == "GatherV2" and inputs[1].spec.shape == () and not op.attrs["batch_dims"]:
            is_first_axis = inputs[2].spec.item() == 0
            return self._read(loop, inputs[0], inputs[1], op) if is_first_axis else None
        if op.type == "TensorListSetItem":
            return self._write(loop, op, inputs[0], None, *inputs[1:])
        if op.type == "TensorArrayWriteV3":
            return self._write(loop, op, inputs[3], *inputs[:3])
        return None

    def _read(self, loop: _OpenLoop, rows: Output | None, index: Output, op: Operation) -> Any:
        if rows is None or rows.op in loop.inner or rows.dtype is not op.outputs[0].dtype:
            return None
        indices, shape = loop.counters.values(index, loop.trips), rows.spec.shape
        if indices is None or not is_static(shape) or not shape:
            return None
        if indices.min() < 0 or indices.max() >= shape[0]:
            return None
        in_order = np.array_equal(indices, np.arange(shape[0]))
        return self._row(loop, rows if in_order else raw.GatherV2(rows, indices, 0))

    def _write(
        self,
        loop: _OpenLoop,
        op: Operation,
        state: Output,
        handle: Output | None,
        index: Output,
        item: Output,
    ) -> Output | None:
        indices = loop.counters.values(index, loop.trips)
        is_loop_variable = state.op.type == "Placeholder" and state.op in loop.inner
        if indices is None or not is_loop_variable or state in loop.writes:
            return None
        if not is_static(item.spec.shape) or (handle is not None and handle.op in loop.inner):
            return None
        written = self.graph.insert_placeholder(Spec(state.dtype), op.name)
        loop.inner.add(written.op)
        loop.writes[state] = written, _Write(op.type, handle, indices, item)
        return written

    def _row(self, loop: _OpenLoop, rows: Output) -> Output:
        shape = rows.spec.shape or ()
        row = self.graph.insert_placeholder(Spec(rows.dtype, shape[1:]), rows.op.name)
        loop.inner.add(row.op)
        loop.stacked[row] = rows
        return row

    def _hoisted(self, loop: _OpenLoop, op: Operation) -> Output | None:
        """Work on stacked rows alone is done for all trips at once, as one large product."""
        if len(op.inputs) != 2 or op.inputs[1].op in loop.inner:
            return None
        (x, other), shape = op.inputs, _shape(op)
        if op.type == "MatMul" and not op.attrs["transpose_a"] and x.op.type == "ConcatV2":
            return self._split_product(loop, op)
        if x not in loop.stacked:
            return None
        rows = loop.stacked[x]
        if op.type == "MatMul" and not op.attrs["transpose_a"]:
            flat = raw.Reshape(rows, [-1, x.spec.dim(1)])
            rows = raw.MatMul(flat, other, transpose_b=op.attrs["transpose_b"])
        elif op.type in _STACKABLE and x.spec.shape == shape:
            rows = getattr(raw, op.type)(rows, other)
        elif op.type != "Reshape":
            return None
        return self._row(loop, raw.Reshape(rows, [loop.trips, *shape]))

    def _split_product(self, loop: _OpenLoop, op: Operation) -> Output | None:
        """concat(x, h) @ w = x @ w[:n] + h @ w[n:], of which the first part can be hoisted."""
        *parts, axis = op.inputs[0].op.inputs
        if len(parts) != 2 or axis.spec.item() not in (1, -1) or parts[0] not in loop.stacked:
            return None
        weights = op.inputs[1]
        weights = raw.Transpose(weights, [1, 0]) if op.attrs["transpose_b"] else weights
        width = parts[0].spec.dim(1)
        return raw.MatMul(parts[0], weights[:width]) + raw.MatMul(parts[1], weights[width:])


def _shape(op: Operation) -> Any:
    return op.outputs[0].spec.shape if op.outputs else None


def _rows_of_list(items: Output) -> Output | None:
    if items.op.type != "TensorListFromTensor" or items.spec.handle is None:
        return None
    rows = items.op.inputs[0]
    return rows if is_static(rows.spec.shape) else None


def _rows_of_tensor_array(handle: Output, flow: Output) -> Output | None:
    """The tensor that was unstacked into a TensorArray, if that is all that happened to it."""
    scatter = flow.op
    if scatter.type != "TensorArrayScatterV3" or scatter.inputs[0] is not handle:
        return None
    _, indices, rows, earlier = scatter.inputs
    if earlier.op is not handle.op or not _is_range(indices, rows.spec.dim(0)):
        return None
    return rows


def _is_range(indices: Output, count: int | None) -> bool:
    if indices.op.type == "Range":
        return [bound.spec.item() for bound in indices.op.inputs] == [0, count, 1]
    return count is not None and np.array_equal(indices.spec.value, np.arange(count))  # type: ignore[arg-type]


def _after_writes(before: Output, write: _Write, rows: Output) -> Output:
    """The list, or the flow of the TensorArray, once every trip has written its row."""
    indices = write.indices
    if write.handle is not None:
        return raw.TensorArrayScatterV3(write.handle, indices, rows, before)
    reserve = before.op
    if reserve.type != "TensorListReserve" or reserve.attrs["element_dtype"] is not rows.dtype:
        raise _NotAScanError
    length = reserve.inputs[1].spec.item()
    if length == 1 and not indices.any():
        rows = rows[-1:]  # Keras keeps only the last output so.
    elif length != len(indices) or not np.array_equal(np.sort(indices), np.arange(length)):
        raise _NotAScanError
    elif not np.array_equal(indices, np.arange(length)):
        rows = raw.GatherV2(rows, np.argsort(indices), 0)
    return raw.TensorListFromTensor(rows, reserve.inputs[0])
