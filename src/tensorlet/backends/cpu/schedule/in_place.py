"""Finds the state that can take its new value in the memory of its old one.

A unit may overwrite a value once all its other readers have run, so such units are put off.
"""

import heapq
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from tensorlet.backends.cpu.schedule.attention import Unit, nodes_of
from tensorlet.backends.cpu.schedule.fusion import Fused
from tensorlet.core.lengths import example_of
from tensorlet.core.traits import Trait
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.static import shape_of

UPDATES = ("TensorScatterUpdate", "XlaDynamicUpdateSlice")
"""They give their first input, with one box replaced."""
_NEVER_VIEWS = frozenset(
    {*UPDATES, "GatherV2", "GatherNd", "Softmax", "ConcatV2", "PadV2", "_Scan", "_Loop", "_Branch"}
)
_MANY_ELEMENTS = 1 << 16


class CopyOut(NamedTuple):
    """Saves a result that is a view of state, before that is overwritten."""

    result: Output


class _Write(NamedTuple):
    unit: Unit
    result: Output
    overwritten: Output


def schedule_in_place(
    units: Sequence[Unit], outputs: Collection[Output], old_values: Mapping[Output, Output]
) -> tuple[list[Unit | CopyOut], dict[Output, list[Output]]]:
    """The new order; and for each new value that is made in place, the tensors that lie there."""
    units = [part for unit in units for part in _apart(unit, old_values)]
    flow = _Flow(units)
    chains: dict[Output, list[_Write]] = {}
    claimed: set[Unit] = set()
    for new, old in old_values.items():
        writes = flow.writes(new, old)
        if writes and claimed.isdisjoint(write.unit for write in writes):
            chains[new] = writes
            claimed.update(write.unit for write in writes)
    waits: dict[Output, list[tuple[Unit | CopyOut, Unit]]] = defaultdict(list)
    for new, writes in chains.items():
        for unit, _, overwritten in writes:
            views = flow.views_of(overwritten)
            readers: list[Unit | CopyOut] = [x for view in views for x in flow.readers[view]]
            readers += [CopyOut(view) for view in views if view in outputs]
            waits[new] += [(reader, unit) for reader in readers if reader is not unit]
    order = flow.ordered(waits)
    return order, {new: [write.result for write in chains[new]] for new in waits}


def _apart(unit: Unit, old_values: Mapping[Output, Output]) -> list[Unit]:
    """Takes an epilogue out of its kernel if it reads large state, or two large tensors.

    In a training step those come from memory, and the kernel would wait for them tile by tile. An
    update would also have to write a second copy of its variable.
    """
    if not isinstance(unit, Fused) or unit.anchor is None or unit.terms is not None:
        return [unit]
    gradient = unit.anchor.outputs[0]
    whole = [
        x for x in unit.operands() if x is not unit.anchored and x.spec.shape == shape_of(unit.root)
    ]
    is_costly = len(whole) > 1 or old_values.get(unit.root) in whole
    if not is_costly or (gradient.spec.size or 0) < _MANY_ELEMENTS:
        return [unit]
    reshapes = unit.nodes[1 : -len(unit.members)]
    alone = Fused(gradient, anchor=unit.anchor, anchored=gradient)
    return [alone, *reshapes, Fused(unit.root, unit.members)]


class _Flow:
    def __init__(self, units: Sequence[Unit]) -> None:
        self._units = units
        self._makers = {y: unit for unit in units for op in nodes_of(unit) for y in op.outputs}
        self.readers: dict[Output, list[Unit]] = defaultdict(list)
        for unit in units:
            for x in self._inputs(unit):
                self.readers[x].append(unit)

    def _inputs(self, unit: Unit) -> list[Output]:
        return [x for op in nodes_of(unit) for x in op.inputs if self._makers.get(x) is not unit]

    def views_of(self, tensor: Output) -> dict[Output, None]:
        """It, and all that may lie in its memory."""
        found = [tensor]
        for view in found:
            for unit in self.readers[view]:
                if isinstance(unit, Operation) and unit.type not in _NEVER_VIEWS:
                    found += unit.outputs if unit.inputs[0] is view else ()
        return dict.fromkeys(found)

    def writes(self, new: Output, old: Output) -> list[_Write]:
        """Those that lead from `old` to `new` within one piece of memory, if any do."""
        found, y = [], new
        while y is not old:
            unit = self._makers.get(y)
            if isinstance(unit, Fused) and self._may_overwrite(unit, old):
                found.append(_Write(unit, y, old))
                break
            if not isinstance(unit, Operation) or unit.type not in (*UPDATES, "Reshape"):
                return []
            whole, *others = unit.inputs
            if unit.type != "Reshape":
                if not self.views_of(_before_reshapes(whole)).keys().isdisjoint(others):
                    return []
                found.append(_Write(unit, y, _before_reshapes(whole)))
            y = whole
        return found

    def _may_overwrite(self, unit: Fused, old: Output) -> bool:
        """Only an elementwise kernel is sure to read each element once, and then write it."""
        views = self.views_of(old)
        read = [x for x in self._inputs(unit) if x in views]
        if unit.anchor is not None or unit.reduces_rows:
            return not read and (unit.anchor is None or "MatMul" in unit.anchor.type)
        return all(_before_reshapes(x) is old for x in read)

    def _by_urgency(self) -> list[Unit]:
        """The gradient of a weight, and its update, go first: what they read is still in cache.

        Those are the heavy units for which no other waits, and all that follows or serves them.
        """
        follows_heavy: set[Unit] = set()
        for unit in self._units:
            makers = {self._makers.get(x) for x in self._inputs(unit)}
            if _is_heavy(unit) or not follows_heavy.isdisjoint(makers):
                follows_heavy.add(unit)
        awaited: set[Unit] = set()
        can_wait: set[Unit] = set()
        for unit in reversed(self._units):
            results = [y for op in nodes_of(unit) for y in op.outputs]
            readers = {x for y in results for x in self.readers[y]}
            if any(_is_heavy(x) or x in awaited for x in readers):
                awaited.add(unit)
            is_large = any(example_of(y.spec.size or 0) >= _MANY_ELEMENTS for y in results)
            is_view = isinstance(unit, Operation) and unit.type in ("Reshape", "Transpose")
            if not is_view and (unit in awaited or (is_large and unit not in follows_heavy)):
                can_wait.add(unit)
        return sorted(self._units, key=can_wait.__contains__)

    def ordered(
        self, waits: dict[Output, list[tuple[Unit | CopyOut, Unit]]]
    ) -> list[Unit | CopyOut]:
        """As early as the waits allow. Those of a value that could never be met are removed."""
        saved = dict.fromkeys(x for pairs in waits.values() for x, _ in pairs if type(x) is CopyOut)
        items: list[Unit | CopyOut] = [*self._by_urgency(), *saved]
        ranks = {item: rank for rank, item in enumerate(items)}
        after: list[list[int]] = [[] for _ in items]
        missing = [0] * len(items)

        def link(first: Unit | CopyOut, second: Unit | CopyOut) -> None:
            after[ranks[first]].append(ranks[second])
            missing[ranks[second]] += 1

        def release(rank: int) -> None:
            missing[rank] -= 1
            if not missing[rank]:
                heapq.heappush(ready, rank)

        for item in items:
            for x in [item.result] if isinstance(item, CopyOut) else self._inputs(item):
                if x in self._makers:
                    link(self._makers[x], item)
        for pairs in waits.values():
            for pair in pairs:
                link(*pair)
        ready = [rank for rank, count in enumerate(missing) if not count]
        done: dict[Unit | CopyOut, None] = {}
        while len(done) < len(items):
            if ready:
                rank = heapq.heappop(ready)
                done[items[rank]] = None
                for following in after[rank]:
                    release(following)
                continue
            unmet = ((ranks[unit], new) for new in waits for x, unit in waits[new] if x not in done)
            for reader, unit in waits.pop(min(unmet, key=lambda pair: pair[0])[1]):
                if reader not in done:
                    after[ranks[reader]].remove(ranks[unit])
                    release(ranks[unit])
        return list(done)


def _is_heavy(unit: Unit) -> bool:
    return any(op.has(Trait.HEAVY) for op in nodes_of(unit))


def _before_reshapes(x: Output) -> Output:
    while x.op.type == "Reshape":
        x = x.op.inputs[0]
    return x
