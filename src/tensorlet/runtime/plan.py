"""A plan: an Executable that has been loaded, with its code mapped and its weights at hand."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core.context import KernelContext
from tensorlet.core.errors import ResourceExhaustedError
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array
from tensorlet.executable import schema
from tensorlet.executable.schema import Block, Compiled, Deferred, Executable, Host, Load, Store
from tensorlet.runtime.native.arenas import Arenas
from tensorlet.runtime.regions import RegionStep
from tensorlet.runtime.steps import FetchStep, GuardedStep, LoadStep, NodeStep, StoreStep
from tensorlet.runtime.weights import Linker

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
    """One with open lengths cannot run, but gives the plans `at` their values."""

    def __init__(self, executable: Executable, linker: Linker, machinery: Machinery) -> None:
        self.executable = executable
        self.continuation: Any = None
        """The Program of the executable's tail."""
        self.writes_variables = executable.writes_variables
        self.gives_fresh_results = executable.gives_fresh_results
        block = executable.main
        self.uses_numpy = any(isinstance(step.work, Host) for step in block.steps)
        self._results = block.results
        self._locks = [cell.lock for cell in sorted(executable.locks, key=id)]
        self._linker, self._machinery = linker, machinery
        linker.extend(executable.recipes)
        # What is assumed of constants was tested when the executable was made.
        assumed = executable.assumptions.items()
        self._assumptions = {linker[x]: answer for x, answer in assumed if linker[x][0].cells}
        self._compiled = {i: x.work for i, x in enumerate(block.steps) if type(x.work) is Compiled}
        self.has_regions = bool(self._compiled)
        self._references = {
            i: cache(partial(_reference_plan, executable, x.fallback, linker, machinery))
            for i, x in self._compiled.items()
        }
        self._regions = {index: self._loaded_region(x) for index, x in self._compiled.items()}
        needed = [*block.weights.values(), *(x for y in self._compiled.values() for x in y.weights)]
        self._sized_recipes, self._sources = _split_at_lengths(needed, linker)
        self._arrays: dict[schema.Source, Array] = {}
        """The values of the sources."""
        self._preset: list[Any] = []
        self._seen_write = -1
        self._cells = list({cell for x in self._sources for cell in linker[x][0].cells})
        """The variables behind the precomputed weights."""
        self._other_cells = list(executable.cell_shapes.keys() - self._cells)
        self._versions: list[int] | None = None
        self._tape = _tape(block)
        self.actions: list[Any] = [self._action(step.work) for step in block.steps]
        self.sole_action: Action | None = None
        """Set if the plan is one region, from its inputs as they are to fresh results."""
        self._is_one_call = len(block.steps) == len(self._regions) == 1 and not self._locks
        if self._is_one_call:
            _, inputs, outputs = block.steps[0]
            self._is_one_call = (inputs, outputs) == (list(range(block.input_count)), block.results)
        if executable.formulas is None:
            self._add_region_steps(None)

    @property
    def nbytes(self) -> int:
        """An estimate, without the weights."""
        records = len(self.executable.recipes) + len(self.actions)
        records += sum(work.node_count for work in self._compiled.values())
        return _BYTES_PER_RECORD * records + self._bytes_of_regions()

    def _bytes_of_regions(self) -> int:
        return sum([getattr(region, "nbytes", 0) for region in self._regions.values()])

    def _action(self, work: Any) -> Action | None:
        device = self._machinery.device
        if isinstance(work, Host):
            return GuardedStep(work.node) if work.is_guarded else NodeStep(work.node)
        if isinstance(work, Load):
            return LoadStep(work, Cell.read if device is None else device.load)
        if isinstance(work, Store):
            return StoreStep(work)
        return None if isinstance(work, Compiled) else FetchStep(device.fetch)

    def _add_region_steps(self, values: Sequence[int] | None) -> None:
        _, max_memory, device = self._machinery
        for index, region in self._regions.items():
            work = self._compiled[index]
            if getattr(region, "peak_bytes", 0) > max_memory:
                nodes = [step.work.node for step in work.fallback.get().steps]  # type: ignore[union-attr]
                raise ResourceExhaustedError(
                    f"the nodes from {nodes[0].name!r} to {nodes[-1].name!r} take "
                    f"{region.peak_bytes:,} bytes; the limit is {max_memory:,}"
                )
            reference = partial(_run_fallback, self._references[index], values)
            self.actions[index] = RegionStep(region, reference, work.updates, device)
        self.sole_action = self.actions[0] if self._is_one_call else None

    def _loaded_region(self, work: Compiled) -> Any:
        if isinstance(work.region, schema.Region):
            from tensorlet.runtime.native.region import Region

            threads, is_open = self.executable.threads, self.executable.formulas is not None
            return Region(work.region, threads, self._machinery.arenas, is_open=is_open)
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

    def _fetch_weights(self) -> None:
        arrays = self._linker.weights.values([self._linker[x] for x in self._sources])
        self._arrays = dict(zip(self._sources, arrays))
        for index, region in self._regions.items():
            region.set_weights(list(map(self._arrays.get, self._compiled[index].weights)))
        block = self.executable.main
        sources = map(block.weights.get, range(block.input_count, block.slot_count))
        self._preset = list(map(self._arrays.get, sources))  # type: ignore[arg-type]

    def execute(
        self,
        context: KernelContext,
        inputs: Sequence[Any],
        observer: Callable[..., Sequence[Any]] | None = None,
    ) -> list[Any]:
        """With an observer, `observer(action, context, inputs)` runs each step."""
        slots, actions = [*inputs, *self._preset], self.actions
        if observer is not None:
            actions = [partial(observer, action) for action in actions]
        check_deadline, held = context.check_deadline, []
        try:
            for lock in self._locks:
                lock.acquire(check_deadline)
                held.append(lock)
            for action, (get_inputs, only_output, outputs, expired) in zip(actions, self._tape):
                check_deadline()
                if only_output is not None:
                    slots[only_output] = action(context, get_inputs(slots))[0]
                else:
                    for slot, result in zip(outputs, action(context, get_inputs(slots))):
                        slots[slot] = result
                for slot in expired:
                    slots[slot] = None
        finally:
            for lock in held:
                lock.release()
        return [slots[slot] for slot in self._results]

    def at(self, values: Sequence[int]) -> "Plan":
        """For these registers of its formulas."""
        return _SizedPlan(self, values)


class _SizedPlan(Plan):
    """It shares all with an open plan but its tables' sizes and the weights made from those."""

    def __init__(self, origin: Plan, values: Sequence[int]) -> None:
        vars(self).update(vars(origin))
        self._origin, self._values = origin, values
        self._regions = {index: region.at(values) for index, region in origin._regions.items()}
        self.actions = list(origin.actions)
        self._add_region_steps(values)
        self._seen_write, self._arrays, self._sized_bytes = -1, None, 0  # type: ignore[assignment]

    @property
    def nbytes(self) -> int:
        return (
            _BYTES_PER_RECORD * (8 + len(self._values) // 25)
            + self._bytes_of_regions()
            + self._sized_bytes
        )

    def _take_current_values(self) -> bool:
        origin = self._origin
        if not origin.refresh():
            return False
        if self._arrays is not origin._arrays:
            self._make_sized_weights(origin._arrays)
            self._arrays = origin._arrays
        self._seen_write = origin._seen_write
        return True

    def _make_sized_weights(self, shared: Mapping[schema.Source, Array]) -> None:
        made: dict[schema.Source, Array] = {}
        with np.errstate(all="ignore"):
            for number, (work, inputs) in self._sized_recipes.items():
                if isinstance(work, schema.Sized):
                    made[number, 0] = work.array(self._values)
                    continue
                for index, array in enumerate(work([made.get(x, shared.get(x)) for x in inputs])):
                    made[number, index] = array
        kept: list[Array] = []
        for index, region in self._regions.items():
            own = {i: made[x] for i, x in enumerate(self._compiled[index].weights) if x in made}
            region.set_sized_weights(own)
            kept += own.values()
        block, preset = self.executable.main, list(self._origin._preset)
        for slot, source in block.weights.items():
            if source in made:
                made[source].flags.writeable = False
                preset[slot - block.input_count] = made[source]
                kept.append(made[source])
        self._preset, self._sized_bytes = preset, sum([array.nbytes for array in kept])


def _split_at_lengths(
    needed: Sequence[schema.Source], linker: Linker
) -> tuple[dict[int, Any], list[schema.Source]]:
    """The recipes behind these weights that depend on open lengths, and the other sources."""
    sources = list(needed)
    sized: dict[int, Any] = {}
    for number, _ in sources:
        if number in linker.sized and number not in sized:
            sized[number] = linker.sized[number]
            sources += sized[number][1]
    return dict(sorted(sized.items())), [x for x in dict.fromkeys(sources) if x[0] not in sized]


def _reference_plan(
    executable: Executable, block: Deferred[Block], linker: Linker, machinery: Machinery
) -> Plan:
    reference = executable._replace(main=block.get(), cell_shapes={}, assumptions={}, locks=())
    return Plan(reference, linker, machinery)


def _run_fallback(
    get_plan: Callable[[], Plan],
    values: Sequence[int] | None,
    context: KernelContext,
    inputs: Sequence[Array],
) -> list[Array]:
    return run_reference(get_plan() if values is None else get_plan().at(values), context, inputs)


def run_reference(plan: Plan, context: KernelContext, inputs: Sequence[Array]) -> list[Array]:
    """Runs the plan that stands in for a region, and gives fresh results as that would."""
    plan.refresh()
    with np.errstate(all="ignore"):
        return [array.copy() for array in plan.execute(context, inputs)]


def _tape(block: Block) -> list[Any]:
    """For each step: how to pick its inputs, its only output if it has one, all its outputs, and
    the slots that nothing reads after it."""
    tape = []
    needed = set(block.results)
    for _, inputs, outputs in reversed(block.steps):
        expired = list({*inputs, *outputs} - needed)
        needed.update(expired)
        only_output = outputs[0] if len(outputs) == 1 else None
        tape.append((_getter(inputs), only_output, outputs, expired))
    return tape[::-1]


def _getter(slots: Sequence[int]) -> Any:
    """Picks these items of a list, always as a sequence."""
    if len(slots) > 1:
        return itemgetter(*slots)
    return itemgetter(slice(slots[0], slots[0] + 1) if slots else slice(0))
