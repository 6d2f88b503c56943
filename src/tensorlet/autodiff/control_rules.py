"""The gradients of a graph's calls and branches, of both of TensorFlow's forms."""

from collections.abc import Sequence
from typing import Any

from tensorlet.autodiff.body_derivative import BodyDerivative, extend_node
from tensorlet.autodiff.cotangents import from_rows, no_rows, rows_of, zeros_for
from tensorlet.core import dispatch, registry
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import UnimplementedError
from tensorlet.core.indexed_slices import IndexedSlices, densify
from tensorlet.graph.calls import CALLS
from tensorlet.graph.control_flow import cond
from tensorlet.graph.operation import Operation, Output


def call_gradient(op: Operation, dys: list[Any], wanted: list[bool]) -> list[Any]:
    seeded = [index for index, dy in enumerate(dys) if dy is not None]
    asked = [index for index, is_wanted in enumerate(wanted) if is_wanted]
    specs = [x.spec for x in op.inputs]
    callee = op.rules.expansion(specs) if op.expands else op.callee  # type: ignore[union-attr]
    if callee is None and op.expands:
        raise UnimplementedError("its gradient needs inputs of known shape")
    derivative = BodyDerivative(callee, specs)
    dxs = derivative.differentiate(seeded, asked)
    needed = derivative.cut([part for dx in dxs for part in _parts(dx)])

    forward = dict(zip(derivative.outputs, op.outputs)) | dict(zip(derivative.inputs, op.inputs))
    residuals = [x for x in needed if x not in forward]
    if residuals:
        function = derivative.function((), residuals)
        attrs = {"f": function, "Tin": function.input_dtypes, "Tout": function.output_dtypes}
        # A node of another type, such as the function's name, cannot have more outputs.
        is_stateful = function.signature.is_stateful
        call_type = "StatefulPartitionedCall" if is_stateful else "PartitionedCall"
        signature = None if op.type in CALLS else registry.signature_of(call_type)
        added = extend_node(op, attrs, [x.spec for x in residuals], signature=signature)
        forward.update(zip(residuals, added))

    parts = iter(derivative.replay(forward, [densify(dys[index]) for index in seeded]))
    found: list[Any] = [None] * len(wanted)
    for index, dx in zip(asked, dxs):
        items = [next(parts) for _ in _parts(dx)]
        if items:
            found[index] = IndexedSlices(*items) if isinstance(dx, IndexedSlices) else items[0]
    return found


def _parts(cotangent: Any) -> list[Output]:
    if isinstance(cotangent, IndexedSlices):
        return list(cotangent.parts)
    return [] if cotangent is None else [cotangent]


def branch_gradient(op: Operation, dys: list[Any], wanted: list[bool]) -> list[Any]:
    """For If and Case: takes the same branch again, and in it that branch's gradient."""
    selector, *arguments = op.inputs
    is_case = "branches" in op.attrs
    refs = op.attrs["branches"] if is_case else (op.attrs["then_branch"], op.attrs["else_branch"])
    seeded = [index for index, dy in enumerate(dys) if dy is not None]
    asked = [index for index, is_wanted in enumerate(wanted[1:]) if is_wanted]
    branches = [BodyDerivative(ref.function, [x.spec for x in arguments]) for ref in refs]
    by_branch = [branch.differentiate(seeded, asked) for branch in branches]

    # All branches must give the same tensors: rows if all that there are are sparse, else dense.
    is_sparse: dict[int, bool] = {}
    results: list[list[Output]] = [[] for _ in branches]
    for index, dxs in zip(asked, zip(*by_branch)):
        if all(dx is None for dx in dxs):
            continue
        is_sparse[index] = all(dx is None or isinstance(dx, IndexedSlices) for dx in dxs)
        for branch, dx, parts in zip(branches, dxs, results):
            with dispatch.isolated(branch.graph):
                parts += _uniform(dx, branch.inputs[index], is_sparse[index])
    if not is_sparse:
        return [None] * len(wanted)

    forwards = _return_residuals(op, branches, results)
    seeds = [densify(dys[index]) for index in seeded]

    def from_branch(number: int) -> Any:
        def taken() -> Any:
            return branches[number].replay(forwards[number], seeds)

        if number == len(branches) - 1:
            return taken()
        is_taken = raw.Equal(selector, number) if is_case else _as_bool(selector)
        return cond(is_taken, taken, lambda: from_branch(number + 1))

    flat = iter(from_branch(0))
    found: list[Any] = [None] * len(wanted)
    for index, sparse in is_sparse.items():
        part = next(flat)
        found[index + 1] = from_rows(part, next(flat), arguments[index]) if sparse else part
    return found


def _uniform(dx: Any, x: Output, is_sparse: bool) -> list[Output]:
    if is_sparse:
        return no_rows(x) if dx is None else rows_of(dx)
    return [zeros_for(x) if dx is None else densify(dx)]


def _as_bool(condition: Output) -> Output:
    return condition if condition.dtype.is_bool and condition.rank == 0 else raw.ToBool(condition)


def _return_residuals(
    op: Operation, branches: Sequence[BodyDerivative], results: Sequence[Sequence[Output]]
) -> list[dict[Output, Output]]:
    """Makes `op` return what each branch's gradient needs, and tells where it finds it."""
    forwards = [
        dict(zip(branch.outputs, op.outputs)) | dict(zip(branch.inputs, op.inputs[1:]))
        for branch in branches
    ]
    residuals = [
        (x, forward)
        for branch, parts, forward in zip(branches, results, forwards)
        for x in branch.cut(parts)
        if x not in forward
    ]
    if not residuals:
        return forwards

    functions = []
    for branch in branches:
        with dispatch.isolated(branch.graph):
            outputs = [
                x if x.graph is branch.graph else raw.FakeParam(dtype=x.dtype, shape=x.shape)
                for x, _ in residuals
            ]
        functions.append(branch.function((), outputs))
    attrs: dict[str, Any] = {"Tout": functions[0].output_dtypes}
    attrs["output_shapes"] = [y.shape for y in op.outputs] + [x.shape for x, _ in residuals]
    if "branches" in op.attrs:
        attrs["branches"] = functions
    else:
        attrs["then_branch"], attrs["else_branch"] = functions
    added = extend_node(op, attrs, [x.spec for x, _ in residuals])
    for (x, forward), output in zip(residuals, added):
        forward[x] = output
    return forwards


def switch_gradient(op: Operation, dys: list[Any], wanted: list[bool]) -> list[Any]:
    sides = [
        raw.Switch(zeros_for(y) if dy is None else densify(dy), op.inputs[1])[y.index]
        for y, dy in zip(op.outputs, dys)
    ]
    return [raw.Merge(sides)[0], None]


def merge_gradient(op: Operation, dys: list[Any], wanted: list[bool]) -> list[Any]:
    dy, chosen = densify(dys[0]), op.outputs[1]
    return [
        raw.Switch(dy, raw.Equal(chosen, index))[1] if is_wanted else None
        for index, is_wanted in enumerate(wanted)
    ]
