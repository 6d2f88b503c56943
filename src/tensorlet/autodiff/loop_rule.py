"""The gradient of a graph's While: a second loop, which undoes the iterations in reverse.

The first loop is made to count its iterations, and to push each one's residuals on lists. The
second reads those by index, and works out what follows from a counter, so that both can be scans.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.autodiff.backprop import downstream_of
from tensorlet.autodiff.body_derivative import BodyCopy, BodyDerivative, extend_node
from tensorlet.autodiff.cotangents import from_rows, no_rows, rows_of, total, zeros_for
from tensorlet.core import dispatch
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import NotFoundError
from tensorlet.core.indexed_slices import IndexedSlices, densify
from tensorlet.core.spec import Spec
from tensorlet.graph.body import Body
from tensorlet.graph.control_flow import while_loop
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.counting import counter_step


def loop_gradient(op: Operation, dys: list[Any], wanted: list[bool]) -> list[Any]:
    function, initial, final = op.attrs["body"].function, list(op.inputs), list(op.outputs)
    if function is None or op.rules is None:
        raise NotFoundError("its body is not in the graph")
    unchanged = _passed_through(function.body)
    specs = op.rules.infer([x.spec for x in initial])
    specs = [initial[i].spec if i in unchanged else spec for i, spec in enumerate(specs)]
    step = BodyDerivative(function, specs)

    # A changing variable carries its cotangent from one iteration back to the one before it.
    # An unchanged one, such as a weight, sums what each iteration adds.
    active = _active_variables(step, wanted, [dy is not None for dy in dys])
    carried = [index for index in active if index not in unchanged]
    shared = [index for index in active if index in unchanged]
    dxs = dict(zip(carried + shared, step.differentiate(carried, carried + shared)))
    sparse = [index for index in shared if isinstance(dxs[index], IndexedSlices)]
    summed = [index for index in shared if dxs[index] is not None and index not in sparse]
    found = [dy if index in unchanged else None for index, dy in enumerate(dys)]
    if not carried:
        return found

    # A list that is read an item at a time gets its cotangent so too.
    items = {index: parts for index in summed if (parts := _set_items(dxs[index]))}
    with dispatch.isolated(step.graph):
        results = [_dense(dxs[index], step.inputs[index]) for index in carried]
        results += [part for index in summed for part in items.get(index, [dxs[index]])]
        results += [part for index in sparse for part in rows_of(dxs[index])]
    steady = {step.inputs[index]: initial[index] for index in sorted(unchanged)}
    counters = {
        step.inputs[index]: (initial[index], stride)
        for index, spec in enumerate(specs)
        if spec.shape == () and (stride := counter_step(function.body, index))
    }
    needed = step.cut(results, {*steady, *counters})
    residuals = [x for x in needed if x not in steady and x not in counters]
    count, *lists = _keep_residuals(op, step, specs, residuals)

    def undo(iteration: Any, cotangents: Any, sums: Any, rows: Any) -> Any:
        forward = dict(steady)
        for x, (first, stride) in counters.items():
            if x in needed:
                forward[x] = first + raw.Cast(iteration, DstT=x.dtype) * stride
        for x, kept in zip(residuals, lists):
            shape = _element_shape(x)
            forward[x] = raw.TensorListGetItem(kept, iteration, shape, element_dtype=x.dtype)
        parts = iter(step.replay(forward, cotangents))

        def added(index: int, so_far: Any) -> Any:
            if index not in items:
                return raw.AddN([so_far, next(parts)])
            for _ in items[index][::2]:
                so_far = _added_to_item(so_far, next(parts), next(parts))
            return so_far

        return (
            iteration - 1,
            [next(parts) for _ in cotangents],
            list(map(added, summed, sums)),
            [raw.ConcatV2([so_far, next(parts)], 0) for so_far in rows],
        )

    start = (
        count - 1,
        [_dense(dys[index], final[index]) for index in carried],
        [zeros_for(initial[index]) for index in summed],
        [part for index in sparse for part in no_rows(initial[index])],
    )
    _, cotangents, sums, rows = while_loop(lambda iteration, *_: iteration >= 0, undo, start)
    slices = map(from_rows, rows[::2], rows[1::2], [initial[index] for index in sparse])
    for index, dx in zip(carried + summed + sparse, [*cotangents, *sums, *slices], strict=True):
        found[index] = dx if found[index] is None else total([found[index], dx])
    return found


def _set_items(cotangent: Output) -> list[Output]:
    """Indices and items in turn, if it is a sum of blank lists with one item each."""
    terms = [x.op for x in (cotangent.op.inputs if cotangent.op.type == "AddN" else [cotangent])]
    are_single = all(
        op.type == "TensorListSetItem" and op.inputs[0].op.type == "TensorListReserve"
        for op in terms
    )
    return [x for op in terms for x in op.inputs[1:]] if are_single else []


def _added_to_item(items: Any, index: Any, term: Any) -> Any:
    so_far = raw.TensorListGetItem(items, index, raw.Shape(term), element_dtype=term.dtype)
    return raw.TensorListSetItem(items, index, raw.AddN([so_far, term]))


def _dense(cotangent: Any, tensor: Output) -> Output:
    return zeros_for(tensor) if cotangent is None else densify(cotangent)


def _passed_through(body: Body) -> set[int]:
    """The positions of the loop variables that the body returns as they came."""
    positions = set()
    for index, (x, y) in enumerate(zip(body.inputs, body.outputs)):
        while y is not x and y.op.type == "Identity":
            y = y.op.inputs[0]
        if y is x:
            positions.add(index)
    return positions


def _active_variables(step: BodyCopy, wanted: Sequence[bool], seeded: Sequence[bool]) -> list[int]:
    """The loop variables that lie between a wanted input and an output that has a cotangent."""
    nodes, positions = step.needed_nodes(), range(len(wanted))
    feeds = {}
    for index, x in enumerate(step.inputs):
        _, varying = downstream_of([x], nodes)
        feeds[index] = [other for other in positions if id(step.outputs[other]) in varying]
    fed_by = {index: [other for other in positions if index in feeds[other]] for index in positions}
    varying = _closure((index for index in positions if wanted[index]), feeds)
    useful = _closure((index for index in positions if seeded[index]), fed_by)
    return sorted(varying & useful)


def _closure(start: Iterable[int], edges: Mapping[int, Sequence[int]]) -> set[int]:
    reached = set(start)
    pending = list(reached)
    while pending:
        new = set(edges[pending.pop()]) - reached
        reached |= new
        pending += new
    return reached


def _element_shape(x: Output) -> Any:
    shape = x.spec.shape
    return np.array(
        -1 if shape is None else [-1 if dim is None else dim for dim in shape], np.int32
    )


def _keep_residuals(
    op: Operation, step: BodyCopy, specs: Sequence[Spec], residuals: Sequence[Output]
) -> list[Output]:
    """Adds a counter, and a list for each residual, to the loop; returns their final values."""
    with dispatch.isolated(op.graph):
        initial = [op.graph.constant(0)]
        initial += [
            raw.EmptyTensorList(_element_shape(x), -1, element_dtype=x.dtype) for x in residuals
        ]
    added = [x.spec.without_value() for x in initial]

    counter, *lists = [step.graph.insert_placeholder(spec, "kept") for spec in added]
    with dispatch.isolated(step.graph):
        updated = [counter + 1, *map(raw.TensorListPushBack, lists, residuals)]
    body = step.function([counter, *lists], updated)
    test = BodyCopy(op.attrs["cond"].function, specs)
    unused = [test.graph.insert_placeholder(spec, "kept") for spec in added]
    attrs = {
        "T": body.input_dtypes,
        "body": body,
        "cond": test.function(unused, ()),
        "output_shapes": [spec.shape for spec in (*specs, *added)],
    }
    return extend_node(op, attrs, added, initial)
