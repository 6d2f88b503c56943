"""The plans with open lengths that serve a program's inputs of some ranks.

The first shapes get a plan of their own. The axes whose lengths then turn out to change are open
in the next plan, so it serves all lengths that pass its guards, with the bits of a closed one.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tensorlet.core.errors import DeadlineExceededError, Error
from tensorlet.core.lengths import SHORTEST, StaysClosedError
from tensorlet.core.registry import NUMPY_FAULTS
from tensorlet.core.spec import Array
from tensorlet.executable.policy import OpenAxes
from tensorlet.executable.schema import Executable, Host
from tensorlet.executable.store import Store
from tensorlet.runtime.plan import Plan
from tensorlet.runtime.weights import Linker

_MOST_PLANS = 24
_WASTED_PLANS = 3
"""It gives up once so many more have served no second shape than have."""


class _Pattern(NamedTuple):
    """The shapes that an open executable takes."""

    open_axes: OpenAxes
    shapes: Sequence[Sequence[int]]
    """With ~n for the open length of number n."""

    def lengths_in(self, inputs: Sequence[Array]) -> list[int] | None:
        lengths = [inputs[axes[0][0]].shape[axes[0][1]] for axes in self.open_axes]
        for array, shape in zip(inputs, self.shapes):
            if array.shape != tuple([size if size >= 0 else lengths[~size] for size in shape]):
                return None
        return lengths


class Family:
    def __init__(self, first_shapes: Sequence[tuple[int, ...]], store: Store | None) -> None:
        self._first_shapes, self._store = first_shapes, store
        self._changing: set[tuple[int, int]] = set()
        self._plans: list[tuple[_Pattern, Plan]] = []
        self._attempts, self._saved = 0, 0
        self._reused: set[Plan] = set()

    def plan_for(self, inputs: Sequence[Array], first: int = 0) -> Plan | None:
        """From the plans at hand."""
        for pattern, plan in self._plans[first:]:
            lengths = pattern.lengths_in(inputs)
            values = lengths and plan.executable.formulas.evaluate(lengths)  # type: ignore[union-attr]
            if values:
                self._reused.update(() if first else [plan])
                return plan.at(values)
        return None

    def forget(self) -> None:
        """The variables no longer fit its plans."""
        self._plans, self._store = [], None

    def new_plan(
        self,
        inputs: Sequence[Array],
        compile: Callable[..., tuple[Executable, Linker]],
        load: Callable[..., Plan],
    ) -> Plan | None:
        """From the cache, or else made now. None if a closed plan is to serve."""
        while self._store and (saved := self._store.within(self._saved).load()):
            self._saved += 1
            self._plans.append((_Pattern(*saved[0]), load(saved[1])))
            if (plan := self.plan_for(inputs, -1)) is not None:
                return plan
        pattern = self._pattern_of(inputs)
        is_wasteful = self._attempts >= 2 * len(self._reused) + _WASTED_PLANS
        if not pattern.open_axes or is_wasteful or self._attempts >= _MOST_PLANS:
            return None
        self._attempts += 1
        try:
            executable, linker = compile(pattern.open_axes)
        except DeadlineExceededError:
            raise
        except (StaysClosedError, Error, *NUMPY_FAULTS):
            return None  # If it is the inputs' fault, the closed plan will say so.
        # A rule that cannot work with an open length leaves nodes to NumPy.
        on_numpy = _nodes_on_numpy(executable)
        if on_numpy and on_numpy != _nodes_on_numpy(compile()[0]):
            return None
        if self._store is not None:
            self._store.within(self._saved).save((tuple(pattern), executable))
            self._saved += 1
        self._plans.append((pattern, load(executable, linker)))
        return self.plan_for(inputs, -1)

    def _pattern_of(self, inputs: Sequence[Array]) -> _Pattern:
        shapes = [list(array.shape) for array in inputs]
        for index, (shape, first) in enumerate(zip(shapes, self._first_shapes)):
            self._changing.update((index, i) for i, size in enumerate(shape) if size != first[i])
        by_length: dict[int, list[tuple[int, int]]] = {}
        for index, axis in sorted(self._changing):
            if shapes[index][axis] >= SHORTEST:
                by_length.setdefault(shapes[index][axis], []).append((index, axis))
        for number, axes in enumerate(by_length.values()):
            for index, axis in axes:
                shapes[index][axis] = ~number
        return _Pattern(list(by_length.values()), shapes)


def _nodes_on_numpy(executable: Executable) -> list[str]:
    return [x.work.node.type for x in executable.main.steps if isinstance(x.work, Host)]
