"""A plan: the steps of one run, for inputs of known kinds, over numbered slots."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import field
from functools import partial
from operator import attrgetter, itemgetter
from typing import Any

from tensorlet.core.context import KernelContext
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array
from tensorlet.runtime.weights import Source, Weights

Action = Callable[[KernelContext, Sequence[Any]], Sequence[Any]]

_version_of = attrgetter("version")


@dataclass(slots=True)
class Step:
    action: Action
    inputs: Sequence[int]
    outputs: Sequence[int]
    expired: list[int] = field(default_factory=list)
    """The slots that nothing reads after this step."""


class Plan:
    def __init__(self, weights: Weights, input_keys: Sequence[Hashable]) -> None:
        self.steps: list[Step] = []
        self.results: list[int] = []
        self.cell_shapes: dict[Cell, tuple[int, ...] | None] = {}
        """The plan holds for as long as these variables keep these shapes."""
        self.assumptions: dict[Source, bool] = {}
        """And for as long as these tests of its weights give these answers."""
        self.continuation: Any = None
        """A Program that takes the results, if the rest must be planned from their shapes."""
        self.nbytes = 0
        """An estimate, without the derived values."""
        self.uses_numpy = False
        self.writes_variables = False
        self.gives_fresh_results = False
        """Whether each result is an array of its own, which the caller may keep."""
        self.reasons: dict[Any, str] = {}
        """Why nodes were left to the reference kernels."""
        self._weights = weights
        self._input_count = len(input_keys)
        self._slots = {key: slot for slot, key in enumerate(input_keys)}
        self._slot_count = len(input_keys)
        self._derived: dict[int, Source] = {}
        self._listeners: list[tuple[Callable[[list[Array]], None], Sequence[Source]]] = []
        self._preset: list[Any] = []
        self._seen_write = -1
        self._cells: list[Cell] = []
        """The variables behind the derived values."""
        self._other_cells: list[Cell] = []
        self._versions: list[int] | None = None
        self._tape: list[tuple[Action, Any, int | None, Sequence[int], list[int]]] = []
        self.sole_action: Action | None = None
        """Set if the plan is one region, from its inputs as they are to fresh results."""

    def slot(self, key: Hashable) -> int:
        if key not in self._slots:
            self._slots[key] = self._slot_count
            self._slot_count += 1
        return self._slots[key]

    def derived_slot(self, source: Source) -> int:
        slot = self.slot(source)
        self._derived[slot] = source
        return slot

    def subscribe(self, listener: Callable[[list[Array]], None], sources: Sequence[Source]) -> None:
        """Has `listener` told of these derived values before the first run and after a change."""
        self._listeners.append((listener, sources))

    def finish(self, results: Sequence[int]) -> None:
        self.results = list(results)
        needed = set(results)
        for step in reversed(self.steps):
            for slot in (*step.outputs, *step.inputs):
                if slot not in needed:
                    needed.add(slot)
                    step.expired.append(slot)
        self._slots.clear()
        self._cells = list({cell for recipe, _ in self._sources() for cell in recipe.cells})
        self._other_cells = list(self.cell_shapes.keys() - self._cells)
        for step in self.steps:
            only = step.outputs[0] if len(step.outputs) == 1 else None
            self._tape.append((step.action, _getter(step.inputs), only, step.outputs, step.expired))
        if len(self.steps) == 1 and hasattr(self.steps[0].action, "region"):
            step = self.steps[0]
            if (step.inputs, step.outputs) == (list(range(self._input_count)), self.results):
                self.sole_action = step.action

    def refresh(self) -> bool:
        """Brings the derived values up to date. False if the plan no longer fits the variables."""
        if Cell.latest_write == self._seen_write:
            return True
        # Without the lock, a slower thread could put older values in the place of newer ones.
        with self._weights.lock:
            return self._take_current_values()

    def _take_current_values(self) -> bool:
        latest_write = Cell.latest_write
        versions = list(map(_version_of, self._cells))
        is_stale = versions != self._versions
        for cell in self.cell_shapes if is_stale else self._other_cells:
            if getattr(cell.value, "shape", None) != self.cell_shapes[cell]:
                return False
        if is_stale:
            if self._weights.values(list(self.assumptions)) != list(self.assumptions.values()):
                return False
            self._fetch_derived()
        self._versions, self._seen_write = versions, latest_write
        return True

    def _sources(self) -> list[Source]:
        subscribed = [source for _, sources in self._listeners for source in sources]
        return [*self._derived.values(), *subscribed]

    def _fetch_derived(self) -> None:
        values = iter(self._weights.values(self._sources()))
        preset: list[Any] = [None] * self._slot_count
        for slot in self._derived:
            preset[slot] = next(values)
        for listener, sources in self._listeners:
            listener([next(values) for _ in sources])
        self._preset = preset[self._input_count :]

    def execute(
        self,
        context: KernelContext,
        inputs: Sequence[Any],
        observer: Callable[..., Sequence[Any]] | None = None,
    ) -> list[Any]:
        """With an observer, `observer(action, context, inputs)` runs each step."""
        slots, tape = [*inputs, *self._preset], self._tape
        if observer is not None:
            tape = [(partial(observer, entry[0]), *entry[1:]) for entry in tape]
        check_deadline = context.check_deadline
        for action, get_inputs, only_output, outputs, expired in tape:
            check_deadline()
            if only_output is not None:
                slots[only_output] = action(context, get_inputs(slots))[0]
            else:
                for slot, result in zip(outputs, action(context, get_inputs(slots))):
                    slots[slot] = result
            for slot in expired:
                slots[slot] = None
        return [slots[slot] for slot in self.results]


def _getter(slots: Sequence[int]) -> Any:
    """Picks these items of a list, always as a sequence."""
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
