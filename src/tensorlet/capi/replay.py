"""Replays a few NumPy kernels on small arrays, where the way through a Program takes longer."""

from contextvars import Context
from typing import Any, Self

import numpy as np

from tensorlet.capi.shim.arrays import COPIED_BYTES
from tensorlet.core.errors import Error
from tensorlet.core.limits import current_run
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array
from tensorlet.executable.schema import Host, Step
from tensorlet.runtime import devices
from tensorlet.runtime.plan import Plan
from tensorlet.runtime.program import Program
from tensorlet.runtime.runtime import Runtime
from tensorlet.runtime.steps import make_kernel

_MOST_STEPS = 16


class Replay:
    """It serves inputs of the shapes that it has recorded, until a variable of the program changes.

    Its results are not its caller's own, but they are so small that the shim copies them.
    """

    def __init__(self, runtime: Runtime, program: Program) -> None:
        self._program, self._context = program, runtime.context
        self._since = Cell.latest_write
        self._is_stale = False
        self._variables = Context()
        """A copy of this is the quickest way to set them."""
        self._variables.run(current_run.set, runtime.context)
        self._variables.run(np.seterr, all="ignore")

    @classmethod
    def record(cls, runtime: Runtime, program: Program, inputs: list[Array]) -> Self | None:
        """For inputs on which the program has run. None unless its plan is small and pure."""
        replay, policy = cls(runtime, program), program.policy
        is_keyed = policy.keyed_by_item or policy.keyed_by_value or policy.is_irregular
        if is_keyed or program.device != devices.CPU or runtime.turns.began is not None:
            return None
        plan = program.plan_for(inputs)
        steps = plan.executable.main.steps
        if plan.continuation or len(steps) > _MOST_STEPS or not all(map(_is_pure, steps)):
            return None
        is_small = all(array.nbytes <= COPIED_BYTES for array in inputs)
        return replay if is_small and replay._variables.run(replay._watch, plan, inputs) else None

    def _watch(self, plan: Plan, inputs: list[Array]) -> bool:
        block = plan.executable.main
        seen, steps = dict(enumerate(inputs)), iter(block.steps)
        self._tape: list[Any] = []

        def observe(action: Any, context: Any, arguments: list[Array]) -> Any:
            (_, taken, (given,)), kernel = next(steps), make_kernel(action.node)
            results = kernel(context, arguments)
            seen.update(zip([*taken, given], [*arguments, *results]))
            self._tape.append((kernel, taken, given, results[0].shape))
            return results

        seen.update(zip(block.results, plan.execute(self._context, inputs, observe)))
        slots = range(block.input_count, block.slot_count)
        self._weights = [seen.get(slot) if slot in block.weights else None for slot in slots]
        self._results = block.results
        is_small = all(array.nbytes <= COPIED_BYTES for array in seen.values())
        return is_small and all(kernel.checks_only_shapes for kernel, *_ in self._tape)

    def run(self, inputs: list[Array]) -> list[Array]:
        """After anything out of the ordinary, the program runs the plan again."""
        if (latest := Cell.latest_write) != self._since and not self._is_stale:
            self._is_stale = any(cell.version > self._since for cell in self._program.policy.cells)
            self._since = self._since if self._is_stale else latest
        results = not self._is_stale and self._variables.copy().run(self._replay, inputs)
        return results or self._program.run(inputs)

    def _replay(self, inputs: list[Array]) -> list[Array] | None:
        slots: list[Any] = inputs + self._weights
        at, context = slots.__getitem__, self._context
        try:
            for kernel, taken, given, shape in self._tape:
                slots[given] = result = kernel.compute(context, [*map(at, taken)])[0]
                if result.shape != shape:
                    return None  # The next kernel's check of its shapes no longer stands.
        except Error:
            return None
        return [*map(at, self._results)]


def _is_pure(step: Step) -> bool:
    if not isinstance(step.work, Host) or step.work.is_guarded or len(step.outputs) != 1:
        return False
    signature = step.work.node.signature
    return not (signature.is_stateful or signature.function_attrs or signature.has_ref)
