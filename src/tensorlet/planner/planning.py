"""Makes the Executable of a linear body, for inputs of which something is known."""

import os
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from itertools import groupby, takewhile
from operator import attrgetter
from typing import Any

from tensorlet.core import limits
from tensorlet.core.context import KernelContext
from tensorlet.core.lengths import StaysClosedError, Trace, exported, holds_open
from tensorlet.core.resources import SMALL_BYTES, Cell
from tensorlet.core.shapes import TensorShape, is_static, unknown
from tensorlet.core.spec import Array, Spec
from tensorlet.executable.layouts import IntegerArray
from tensorlet.executable.policy import OpenAxes
from tensorlet.executable.schema import (
    Block,
    Compiled,
    Deferred,
    Executable,
    Fetch,
    Host,
    Load,
    Node,
    Operand,
    Recipe,
    Region,
    Sized,
    Source,
    Step,
    Store,
    Tail,
    Transform,
    Update,
)
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.graph.guards import Guards
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.refusals import unsupported_error
from tensorlet.graph.support import can_run, check_runnable
from tensorlet.passes.constant_folding import (
    fold_constants,
    is_handle,
    known_cell,
    may_write,
    stored_cell,
)
from tensorlet.passes.pipeline import Pass, optimize, traced
from tensorlet.passes.precomputed import PrecomputedNodes
from tensorlet.passes.rewriter import guards_of, schedule
from tensorlet.passes.staging import Stage
from tensorlet.planner.backends import BackEnd
from tensorlet.planner.splitting import split

Evaluate = Callable[[Sequence[Recipe], Source], Array]
"""Gives the present value of a weight, for a choice of kernels that depends on it."""


def make_executable(
    body: Body,
    specs: Sequence[Spec],
    back_end: BackEnd | None,
    context: KernelContext,
    threads: int,
    evaluate: Evaluate,
    open_axes: OpenAxes = (),
) -> Executable:
    """Without `back_end`, every node runs on NumPy. The specs are examples for `open_axes`."""
    lengths, specs = _opened(specs, open_axes) if open_axes else (None, specs)
    if back_end is None:
        lowered, variables = fold_constants(body, specs, context)
        body = traced("constant folding", body, lowered)
    else:
        lowered, variables = back_end.lower(body, specs)
        body = optimize(_optimizations(), traced("constant folding and lowering", body, lowered))
    nodes, guards = schedule(body), guards_of(body)
    check_runnable(nodes, guards)
    precomputed = PrecomputedNodes(guards, variables.written)
    precomputed.update(nodes)
    cut = None if back_end is None or variables.may_write_any else split(body, nodes, precomputed)
    if cut is not None:
        body = cut.head
        nodes = schedule(body)

    if cut is not None and lengths is not None:
        raise StaysClosedError
    weights = _Weights([op for op in nodes if op in precomputed], evaluate)
    is_on_device = back_end is not None and back_end.target is None
    builder = _BlockBuilder(weights, guards, body.inputs, is_on_device=is_on_device)
    for op in body.targets:
        if op in weights and op.outputs:
            builder.slot(op.outputs[0])  # It must run once, though nothing reads it.
    builder.loads = [op for op in nodes if op.type == "_CellValue" and op not in weights]
    work = [op for op in nodes if op.type != "_CellValue" and op not in weights]
    reasons: dict[Operation, str] = {}
    if back_end is None:
        builder.add_nodes(work)
    else:
        reasons = _add_stages(builder, back_end, body, work, may_update=not variables.may_write_any)
    main = builder.finish(body.outputs)
    if lengths is not None:
        _forget_lengths(lowered.graph)
    return Executable(
        target=None if back_end is None else back_end.target,
        threads=threads,
        formulas=None if lengths is None else lengths.formulas(),
        recipes=weights.recipes,
        main=main,
        tail=cut and Tail(cut.tail, cut.shape_inputs, os.urandom(16).hex()),
        cell_shapes=variables.shapes,
        assumptions=weights.assumptions,
        writes_variables=bool(variables.written or variables.may_write_any),
        locks=sorted({*variables.updated, *builder.changed_in_place}, key=attrgetter("name")),
        gives_fresh_results=builder.are_fresh(body.outputs),
        reasons={op.name: reason for op, reason in reasons.items()},
    )


def _opened(specs: Sequence[Spec], open_axes: OpenAxes) -> tuple[Trace, list[Spec]]:
    shapes: list[Any] = [list(spec.shape or ()) for spec in specs]
    trace = Trace([shapes[index][axis] for (index, axis), *_ in open_axes])
    for length, axes in zip(trace.lengths, open_axes):
        for index, axis in axes:
            shapes[index][axis] = length
    pairs = zip(specs, map(tuple, shapes))
    return trace, [Spec(x.dtype, shape) if x.value is None else x for x, shape in pairs]


def _forget_lengths(graph: Graph) -> None:
    """The bodies of loops stay in the executable, for its fallbacks, and must fit any lengths."""
    for op in graph.nodes:
        for y in op.outputs if op.is_inferred else ():
            if any(map(holds_open, (y.spec.shape, y.spec.value, y.spec.partial))):
                y.spec = Spec(y.dtype, unknown(y.spec.rank))
        if op.type == "Placeholder":
            op.attrs = {**op.attrs, "shape": TensorShape(op.outputs[0].spec.shape)}


def _optimizations() -> dict[str, Pass]:
    from tensorlet.passes.rematerialize import rematerialize
    from tensorlet.passes.scans import shorten_scans
    from tensorlet.passes.simplify import simplify
    from tensorlet.passes.sparse_features import shorten_sparse_features
    from tensorlet.passes.subsample import subsample

    return {
        "shortening sparse features": shorten_sparse_features,
        "shortening scans": shorten_scans,
        "simplification": simplify,
        "subsampling": subsample,
        "rematerialisation": rematerialize,
    }


def _add_stages(
    builder: "_BlockBuilder",
    back_end: BackEnd,
    body: Body,
    nodes: Sequence[Operation],
    *,
    may_update: bool,
) -> dict[Operation, str]:
    """Returns why nodes are left to NumPy."""
    weights = builder.weights
    stages, reasons = back_end.partition(body, nodes, weights)
    stage_of = {op: stage for stage in stages for op in stage.nodes}
    crossing = {x for op in nodes for x in op.inputs if stage_of.get(x.op) is not stage_of[op]}
    crossing.update(body.outputs)
    # What a region changes in place is read as it begins, so nothing may have written it before.
    written: set[Cell | None] = set()
    reading = {(x, stage_of[op]) for op in nodes for x in op.inputs}
    readers = Counter([*(x for x, _ in reading), *body.outputs])
    for stage, following in zip(stages, [*stages[1:], Stage(False)]):
        if not stage.is_compiled:
            builder.add_nodes(stage.nodes)
            written.update(
                known_cell(x)
                for op in filter(may_write, stage.nodes)
                for x in op.inputs
                if is_handle(x)
            )
            continue
        read = dict.fromkeys(x for op in stage.nodes for x in op.inputs)
        inputs = [x for x in read if stage_of.get(x.op) is not stage and x.op not in weights]
        outputs = [y for op in stage.nodes for y in op.outputs if y in crossing]
        stores = takewhile(builder.is_store, () if following.is_compiled else following.nodes)
        stored = {stored_cell(op): op.inputs[1] for op in stores}
        old_values = {
            new: x
            for x in inputs
            if x.op.type == "_CellValue" and readers[x] == 1 and known_cell(x) not in written
            if (new := stored.get(known_cell(x))) in outputs and _may_replace(new, x)
        }
        builder.add_region(back_end, stage.nodes, inputs, outputs, old_values if may_update else {})
    return reasons


def _may_replace(new: Output, old: Output) -> bool:
    is_large = (old.spec.size or 0) * old.dtype.size > SMALL_BYTES
    return is_large and new.dtype is old.dtype and new.spec.shape == old.spec.shape


def _node(op: Operation) -> Node:
    return Node(
        op.signature,
        op.attrs,
        op.name,
        op.origin,
        [Operand(x.name, x.dtype, x.is_ref, _is_constant(x.op)) for x in op.inputs],
        all(is_static(x.spec.shape) and not holds_open(x.spec.shape) for x in op.inputs),
        None if can_run(op) else unsupported_error([op]).message,
    )


def _is_constant(op: Operation) -> bool:
    return op.type == "Const" and not holds_open(op.attrs["value"])


class _Weights:
    """The recipes of one executable."""

    def __init__(self, nodes: Sequence[Operation], evaluate: Evaluate) -> None:
        self.recipes: list[Recipe] = []
        self.assumptions: dict[Source, bool] = {}
        self._numbers = {op: number for number, op in enumerate(nodes)}
        self._evaluate = evaluate
        for op in nodes:
            self.recipes.append(Recipe(_work_of(op), list(map(self.source, op.inputs))))

    def __contains__(self, op: object) -> bool:
        return op in self._numbers

    def source(self, tensor: Output) -> Source:
        return self._numbers[tensor.op], tensor.index

    def transformed(self, transform: Transform, tensors: Sequence[Output]) -> Source:
        self.recipes.append(Recipe(transform, list(map(self.source, tensors))))
        return len(self.recipes) - 1, 0

    def passes(self, test: Callable[[Array], Array], tensor: Output) -> bool:
        source = self.transformed(test, [tensor])
        answer = self.assumptions[source] = bool(self._evaluate(self.recipes, source))
        return answer


def _work_of(op: Operation) -> Any:
    if op.type == "Const":
        value, dtype = op.attrs["value"], op.attrs["dtype"]
        if value.dtype.hasobject and dtype.is_integer:
            make = IntegerArray(value.shape, dtype)
            sizes: Any = tuple(map(exported, value.flat))
            return Sized(make, sizes) if holds_open(value) else make(*sizes)
        if 0 in value.strides:
            # One number in a file may stand for any number of them, and kernels write them out.
            limits.require_memory(value.nbytes, f"the constant {op.name!r}")
        return value
    return (op.type == "_CellValue" and known_cell(op.outputs[0])) or _node(op)


class _BlockBuilder:
    def __init__(
        self,
        weights: _Weights,
        guards: Guards,
        inputs: Sequence[Output],
        *,
        is_on_device: bool = False,
    ) -> None:
        self.weights = weights
        self._guards = guards
        self._is_on_device = is_on_device
        self._input_count = self._slot_count = len(inputs)
        self._slots: dict[Hashable, int] = {x: slot for slot, x in enumerate(inputs)}
        self._weight_slots: dict[int, Source] = {}
        self._steps: list[Step] = []
        self._from_outside = set(inputs)
        """The inputs and the regions' results, which may be on a device."""
        self._fresh: set[Output] = set()
        """The results of regions on the host, which nothing outside the run holds."""
        self._stored: set[Output] = set()
        self.loads: list[Operation] = []
        """The reads of variables that the run writes. They come before any effect."""
        self.changed_in_place: list[Cell] = []

    def is_store(self, op: Operation) -> bool:
        return stored_cell(op) is not None and not self._guards.touches(op)

    def add_nodes(self, nodes: Sequence[Operation]) -> None:
        for are_stores, group in groupby(nodes, self.is_store):
            (self._add_stores if are_stores else self._add_kernels)(list(group))

    def _add_stores(self, nodes: Sequence[Operation]) -> None:
        values = [op.inputs[1] for op in nodes]
        cells: list[Any] = list(map(stored_cell, nodes))
        shared = [index for index, x in enumerate(values) if x not in self._fresh]
        inputs = list(map(self._host_slot, values))
        self._steps.append(Step(Store(_node(nodes[0]), cells, shared), inputs, []))
        self._stored.update(values)

    def _add_kernels(self, nodes: Sequence[Operation]) -> None:
        for op in nodes:
            inputs, outputs = list(map(self._host_slot, op.inputs)), self._slots_of(op.outputs)
            is_guarded = self._guards.touches(op)
            if is_guarded:
                inputs += self._slots_of(op.control_inputs)
                outputs += self._slots_of([op])
            self._steps.append(Step(Host(_node(op), is_guarded), inputs, outputs))

    def add_region(
        self,
        back_end: BackEnd,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        old_values: Mapping[Output, Output],
    ) -> None:
        region, needs = back_end.region(nodes, inputs, outputs, self.weights, old_values)
        updates = []
        if isinstance(region, Region) and region.in_place:
            state = list(region.in_place.values())
            order = [*(i for i in range(len(inputs)) if i not in state), *state]
            updates = [Update(known_cell(inputs[i]), y) for y, i in region.in_place.items()]  # type: ignore[arg-type]
            region = region._replace(
                inputs=[region.inputs[i] for i in order],
                in_place={y: order.index(i) for y, i in region.in_place.items()},
            )
            inputs = [inputs[i] for i in order]
            self.changed_in_place += [cell for cell, _ in updates]
        sources = [self.weights.transformed(*need) for need in needs]
        fallback = _BlockBuilder(self.weights, self._guards, inputs)
        fallback.add_nodes(nodes)
        block = fallback.finish(outputs)
        work = Compiled(region, sources, Deferred(lambda: block), len(block.steps), updates)
        slots = list(map(self.slot, inputs[: len(inputs) - len(updates)]))
        self._steps.append(Step(work, slots, self._slots_of(outputs)))
        self._from_outside.update(outputs)
        self._fresh.update(() if self._is_on_device else outputs)

    def finish(self, results: Sequence[Output]) -> Block:
        slots = list(map(self.slot, results))
        steps = self._steps
        if loads := [op for op in self.loads if op.outputs[0] in self._slots]:
            values = [op.outputs[0] for op in loads]
            cells: list[Any] = list(map(known_cell, values))
            steps = [Step(Load(_node(loads[0]), cells), [], self._slots_of(values)), *steps]
        return Block(self._input_count, self._slot_count, self._weight_slots, steps, slots)

    def are_fresh(self, results: Sequence[Output]) -> bool:
        unshared = self._fresh.intersection(results) - self._stored
        uses_numpy = any(isinstance(step.work, Host) for step in self._steps)
        return len(unshared) == len(results) and not uses_numpy

    def slot(self, tensor: Output) -> int:
        (slot,) = self._slots_of([tensor])
        if tensor.op in self.weights:
            self._weight_slots[slot] = self.weights.source(tensor)
        return slot

    def _slots_of(self, keys: Sequence[Hashable]) -> list[int]:
        for key in keys:
            if key not in self._slots:
                self._slots[key] = self._slot_count
                self._slot_count += 1
        return [self._slots[key] for key in keys]

    def _host_slot(self, tensor: Output) -> int:
        is_from_outside = tensor in self._from_outside or tensor.op.type == "_CellValue"
        if not self._is_on_device or not is_from_outside or tensor.op in self.weights:
            return self.slot(tensor)
        key = tensor, "on the host"
        if key not in self._slots:
            self._steps.append(Step(Fetch(), [self.slot(tensor)], self._slots_of([key])))
        return self._slots[key]
