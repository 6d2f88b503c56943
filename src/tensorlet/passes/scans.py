"""Takes work out of a `_Scan`: what nothing reads, and matmuls that can wait until it ends."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tensorlet.core import registry
from tensorlet.core.dispatch import raw
from tensorlet.core.lengths import array_of, example_of
from tensorlet.core.resources import box, unbox
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.checks import may_fail
from tensorlet.passes.rewriter import Rewriter, Values, schedule
from tensorlet.passes.static import shape_of

_ENOUGH_ROWS = 128
"""A matmul of so many rows gains nothing from more."""
_MOST_STACKED_ELEMENTS = 1 << 25


def shorten_scans(body: Body) -> Body:
    if "_Scan" not in body.graph.op_types:
        return body
    # Twice, since what a backward scan no longer reads, the forward one need not keep.
    for _ in range(2):
        read = {*body.outputs, *(x for op in schedule(body) for x in op.inputs)}
        body = _Shortener(read).rewrite(body)
    return body


class _Sunk(NamedTuple):
    """A result that is computed after the scan."""

    operands: Sequence[Output]
    """Of the body."""
    finish: Callable[..., Output]
    """Takes each of those as the matrix of its rows from all iterations."""


class _Shortener(Rewriter):
    def __init__(self, read: set[Output]) -> None:
        super().__init__()
        self._read = read

    def visit(self, op: Operation, inputs: Sequence[Output]) -> Values:
        if op.type != "_Scan":
            return super().visit(op, inputs)
        body, carried = unbox(op.attrs["body"], Body), op.attrs["carried"]
        outside = dict(zip(body.inputs, inputs))
        rows = body.inputs[carried : carried + op.attrs["stacked"]]
        sunk = _sunk(op, body, outside)
        wanted = [i for i, y in enumerate(op.outputs) if i < carried or y in self._read]
        kept = [i for i in wanted if i not in sunk]
        operands = [x for i in wanted if i in sunk for x in sunk[i].operands if x not in rows]
        state = [i for i in kept if i < carried]
        stacked = list(dict.fromkeys([*(body.outputs[i] for i in kept[len(state) :]), *operands]))
        results = [*(body.outputs[i] for i in state), *stacked]
        nodes = Body(body.graph, body.inputs, results).needed_nodes()
        is_same = results == list(body.outputs)
        if is_same or not results or any(map(may_fail, set(body.needed_nodes()) - set(nodes))):
            return super().visit(op, inputs)

        used = {*results, *(x for node in nodes for x in node.inputs)}
        taken = [*(body.inputs[i] for i in state), *(x for x in body.inputs[carried:] if x in used)]
        attrs = {
            "Tin": tuple(x.dtype for x in taken),
            "Tout": tuple(y.dtype for y in results),
            "body": box(Body(body.graph, taken, results)),
            "carried": len(state),
            "stacked": len(used.intersection(rows)),
        }
        sources = [*map(outside.__getitem__, taken), inputs[-1]]
        scan = self.graph.insert(registry.signature_of("_Scan"), attrs, op.name, sources)
        outputs = self.adopt(scan).outputs
        all_rows = {x: outside[x] for x in rows} | dict(zip(stacked, outputs[len(state) :]))
        found = dict(zip(state, outputs)) | {
            i: all_rows[body.outputs[i]] for i in kept[len(state) :]
        }
        with self.graph.naming(op.name):
            for i in filter(sunk.__contains__, wanted):
                matrices = (_reshaped(all_rows[x], (-1, shape_of(x)[1])) for x in sunk[i].operands)
                found[i] = _reshaped(sunk[i].finish(*matrices), shape_of(op.outputs[i]))
        return [found.get(i) for i in range(len(op.outputs))]


def _sunk(scan: Operation, body: Body, outside: dict[Output, Output]) -> dict[int, _Sunk]:
    """sum(a[i]' @ b[i]) = rows(a)' @ rows(b), and stack(a[i] @ w) = rows(a) @ w."""
    carried, iterations = scan.attrs["carried"], scan.inputs[-1].spec.item()
    fixed = body.inputs[carried + scan.attrs["stacked"] :]
    uses = Counter([*body.outputs, *(x for op in body.needed_nodes() for x in op.inputs)])

    def is_lone_matmul(y: Output) -> bool:
        if y.op.type != "MatMul" or y in outside or uses[y] > 1 or y.op.inputs[0] in fixed:
            return False
        operands = [x for x in y.op.inputs if x not in fixed]
        elements = example_of(iterations * sum(x.spec.size or 0 for x in operands))
        count = example_of(shape_of(operands[0])[0])
        return count < _ENOUGH_ROWS and elements <= _MOST_STACKED_ELEMENTS

    def summed(start: Output) -> Callable[..., Output]:
        return lambda a, b: raw.MatMul(a, b, transpose_a=True) + start

    def multiplied(weights: Output, is_transposed: bool) -> Callable[..., Output]:
        return lambda a: raw.MatMul(a, weights, transpose_b=is_transposed)

    found = {}
    for i, y in enumerate(body.outputs):
        if i >= carried:
            if is_lone_matmul(y) and not y.op.attrs["transpose_a"] and y.op.inputs[1] in fixed:
                a, weights = y.op.inputs
                found[i] = _Sunk([a], multiplied(outside[weights], y.op.attrs["transpose_b"]))
        elif y.op.type == "AddV2" and y not in outside and uses[y] == uses[body.inputs[i]] == 1:
            total, term = y.op.inputs
            if (
                total is not body.inputs[i]
                or not is_lone_matmul(term)
                or term.op.inputs[1] in fixed
            ):
                continue
            is_outer = term.op.attrs["transpose_a"] and not term.op.attrs["transpose_b"]
            if is_outer and shape_of(term) == shape_of(y):
                found[i] = _Sunk(term.op.inputs, summed(outside[total]))
    return found


def _reshaped(x: Output, shape: Sequence[int]) -> Output:
    return raw.Reshape(x, array_of(shape, np.int64))
