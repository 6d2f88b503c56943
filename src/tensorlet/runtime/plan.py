"""A plan: an Executable that has been loaded, with its code mapped and its weights at hand."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.context import KernelContext
from tensorlet.core.errors import ResourceExhaustedError
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array
from tensorlet.executable import schema
from tensorlet.executable.schema import Block, Compiled, Executable, Host, Load, Store
from tensorlet.runtime.native.arenas import Arenas
from tensorlet.runtime.steps import FetchStep, GuardedStep, LoadStep, NodeStep, StoreStep
from tensorlet.runtime.weights import Linker, Source

Action = Callable[[KernelContext, Sequence[Any]], Sequence[Any]]

_BYTES_PER_RECORD = 1000

_version_of = attrgetter("version")


class Machinery(NamedTuple):
    """What the plans of one runtime share."""

    arenas: Arenas
    max_memory: int
    device: Any = None
    """The XLA device that runs their regions, if the CPU does not."""


class Plan:
    def __init__(self, executable: Executable, linker: Linker, machinery: Machinery) -> None:
        self.executable = executable
        self.continuation: Any = None
        """The Program of the executable's tail."""
        self.writes_variables = executable.writes_variables
        self.gives_fresh_results = executable.gives_fresh_results
        block = executable.main
        self.uses_numpy = any(isinstance(step.work, Host) for step in block.steps)
        self._results = block.results
        self._linker, self._machinery = linker, machinery
        linker.extend(executable.recipes)
        self._assumptions = {linker[x]: answer for x, answer in executable.assumptions.items()}
        self._weight_slots = {slot: linker[x] for slot, x in block.weights.items()}
        self._regions: list[tuple[Any, list[Source]]] = []
        self.actions = [self._action(step.work) for step in block.steps]
        self._tape = _tape(block, self.actions)
        self._preset: list[Any] = []
        self._seen_write = -1
        self._cells = list({cell for recipe, _ in self._sources() for cell in recipe.cells})
        """The variables behind the precomputed weights."""
        self._other_cells = list(executable.cell_shapes.keys() - self._cells)
        self._versions: list[int] | None = None
        self.sole_action: Action | None = None
        """Set if the plan is one region, from its inputs as they are to fresh results."""
        if len(block.steps) == len(self._regions) == 1:
            _, inputs, outputs = block.steps[0]
            if (inputs, outputs) == (list(range(block.input_count)), block.results):
                self.sole_action = self.actions[0]

    @property
    def nbytes(self) -> int:
        """An estimate, without the weights."""
        steps = self.executable.main.steps
        records = len(self.executable.recipes) + len(steps)
        records += sum(len(x.work.fallback.steps) for x in steps if isinstance(x.work, Compiled))
        return _BYTES_PER_RECORD * records + sum(getattr(x, "nbytes", 0) for x, _ in self._regions)

    def _action(self, work: Any) -> Action:
        device = self._machinery.device
        if isinstance(work, Host):
            return GuardedStep(work.node) if work.is_guarded else NodeStep(work.node)
        if isinstance(work, Load):
            return LoadStep(work, Cell.read if device is None else device.load)
        if isinstance(work, Store):
            return StoreStep(work)
        if not isinstance(work, Compiled):
            return FetchStep(device.fetch)
        region = self._loaded_region(work)
        self._regions.append((region, [self._linker[x] for x in work.weights]))
        reference = self.executable._replace(main=work.fallback, cell_shapes={}, assumptions={})
        fallback = cache(partial(Plan, reference, self._linker, self._machinery))
        return RegionStep(region, fallback, device)

    def _loaded_region(self, work: Compiled) -> Any:
        if isinstance(work.region, schema.Region):
            from tensorlet.runtime.native.region import Region

            arenas, max_memory, _ = self._machinery
            region = Region(work.region, self.executable.threads, arenas)
            if region.peak_bytes > max_memory:
                nodes = [step.work.node for step in work.fallback.steps]  # type: ignore[union-attr]
                raise ResourceExhaustedError(
                    f"the nodes from {nodes[0].name!r} to {nodes[-1].name!r} take "
                    f"{region.peak_bytes:,} bytes; the limit is {max_memory:,}"
                )
            return region
        if isinstance(work.region, schema.DynamicRegion):
            from tensorlet.runtime.native.dynamic import DynamicRegion

            return DynamicRegion(work.region)
        return work.region

    def refresh(self) -> bool:
        """Brings the weights up to date. False if the plan no longer fits the variables."""
        if Cell.latest_write == self._seen_write:
            return True
        # Without the lock, a slower thread could put older values in the place of newer ones.
        with self._linker.weights.lock:
            return self._take_current_values()

    def _take_current_values(self) -> bool:
        latest_write, shapes = Cell.latest_write, self.executable.cell_shapes
        versions = list(map(_version_of, self._cells))
        is_stale = versions != self._versions
        for cell in shapes if is_stale else self._other_cells:
            if getattr(cell.value, "shape", None) != shapes[cell]:
                return False
        if is_stale:
            answers = self._linker.weights.values(list(self._assumptions))
            if answers != list(self._assumptions.values()):
                return False
            self._fetch_weights()
        self._versions, self._seen_write = versions, latest_write
        return True

    def _sources(self) -> list[Source]:
        return [*self._weight_slots.values(), *(x for _, each in self._regions for x in each)]

    def _fetch_weights(self) -> None:
        block, values = self.executable.main, iter(self._linker.weights.values(self._sources()))
        preset: list[Any] = [None] * block.slot_count
        for slot in self._weight_slots:
            preset[slot] = next(values)
        for region, sources in self._regions:
            region.set_weights([next(values) for _ in sources])
        self._preset = preset[block.input_count :]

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
        return [slots[slot] for slot in self._results]


class RegionStep:
    """Runs a region. On data that it cannot handle, the reference kernels run the same nodes.

    They raise the right error for an index out of range, and give TensorFlow's infinities and
    NaNs where a faster algorithm would spread them.
    """

    def __init__(self, region: Any, fallback: Callable[[], Plan], device: Any) -> None:
        self.region = region
        self._fallback = fallback
        self._device = device

    def __call__(self, context: KernelContext, inputs: Sequence[Any]) -> Sequence[Any]:
        try:
            results = self.region.run(context, inputs)
        except MemoryError as error:
            raise ResourceExhaustedError(str(error) or "out of memory") from None
        if results is not None:
            return results
        arrays = inputs if self._device is None else list(map(self._device.fetch, inputs))
        return run_reference(self._fallback(), context, arrays)


def run_reference(plan: Plan, context: KernelContext, inputs: Sequence[Array]) -> list[Array]:
    """Runs the plan that stands in for a region, and gives fresh results as that would."""
    plan.refresh()
    with np.errstate(all="ignore"):
        return [array.copy() for array in plan.execute(context, inputs)]


def _tape(block: Block, actions: Sequence[Action]) -> list[Any]:
    """For each step: its action, how to pick its inputs, its only output if it has one, all its
    outputs, and the slots that nothing reads after it."""
    tape = []
    needed = set(block.results)
    for (_, inputs, outputs), action in zip(reversed(block.steps), reversed(actions)):
        expired = list({*inputs, *outputs} - needed)
        needed.update(expired)
        only_output = outputs[0] if len(outputs) == 1 else None
        tape.append((action, _getter(inputs), only_output, outputs, expired))
    return tape[::-1]


def _getter(slots: Sequence[int]) -> Any:
    """Picks these items of a list, always as a sequence."""
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
