"""Computes a cheap function of a large tensor again for each reader, in place of storing it.

A backward pass reads most of what an activation such as GELU is made of. A result with one reader
is fused into that reader's kernel, and never goes to memory.
"""

from collections import Counter
from collections.abc import Sequence

from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.rewriter import Rewriter, Values, guards_of, schedule

_CHEAP = frozenset({"Neg", "Mul", "AddV2", "Sub", "Square"})
_READERS = _CHEAP | {"Erfc", "Erf", "Tanh", "Sigmoid", "Exp", "RealDiv"}
"""Those that a kernel is sure to fuse them into."""
_FEWEST_ELEMENTS = 1 << 16
_LONGEST_CHAIN = 3


def rematerialize(body: Body) -> Body:
    if not guards_of(body).is_empty:
        return body
    nodes = schedule(body)
    readers = Counter(x for op in nodes for x in set(op.inputs))
    chains = {y: _chain(y, readers) for op in nodes for y in op.outputs if readers[y] > 1}
    chains = {y: chain for y, chain in chains.items() if chain and y not in body.outputs}
    return _Repeater(chains).rewrite(body) if chains else body


def _chain(y: Output, readers: Counter[Output]) -> list[Operation]:
    """The cheap nodes that lead to `y` from a tensor that is stored anyway, if any do."""
    chain: list[Operation] = []
    while y.op.type in _CHEAP and len(chain) < _LONGEST_CHAIN:
        varying = [x for x in y.op.inputs if x.op.type != "Const" or x.spec.size != 1]
        if len(varying) != 1:
            break
        chain.insert(0, y.op)
        (y,) = varying
        if readers[y] > 1:
            return chain if y.dtype.is_floating and (y.spec.size or 0) >= _FEWEST_ELEMENTS else []
    return []


class _Repeater(Rewriter):
    def __init__(self, chains: dict[Output, list[Operation]]) -> None:
        super().__init__()
        self._chains = chains
        self._copies: dict[Operation, Operation] = {}

    def visit(self, op: Operation, inputs: Sequence[Output]) -> Values:
        if op.type in _READERS:
            again = {x: self._again(x) for x in op.inputs if x in self._chains}
            inputs = [again.get(old, new) for old, new in zip(op.inputs, inputs)]
        self._copies[op] = self.copy(op, inputs)
        return self._copies[op].outputs

    def _again(self, y: Output) -> Output:
        own: dict[Output, Output] = {}
        for op in map(self._copies.__getitem__, self._chains[y]):
            own[op.outputs[0]] = self.copy(op, [own.get(x, x) for x in op.inputs]).outputs[0]
        return own[op.outputs[0]]
