"""A shorter way through `Program.run`, for a plan so small that the way would take longer."""

import weakref
from collections.abc import Sequence
from contextvars import Context

import numpy as np

from tensorlet.capi.shim.arrays import COPIED_BYTES
from tensorlet.core.errors import Error
from tensorlet.core.limits import current_run
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array
from tensorlet.executable.schema import Compiled, Host
from tensorlet.runtime import devices
from tensorlet.runtime.program import Program
from tensorlet.runtime.runtime import Runtime

_MOST_STEPS = 16


class Repeat:
    """Runs one plan that only reads state. Its results are small, so the shim copies them."""

    def __init__(self, runtime: Runtime, program: Program, inputs: list[Array]) -> None:
        self._program, self._turns, self._context = program, runtime.turns, runtime.context
        self._plan = weakref.ref(program.plan_for(inputs))
        self._variables = Context()
        """A copy of this is the quickest way to set them."""
        self._variables.run(current_run.set, runtime.context)
        self._variables.run(np.seterr, all="ignore")

    @staticmethod
    def can_serve(program: Program, inputs: list[Array], results: list[Array]) -> bool:
        """Whether it can take over, for inputs of these shapes, from a run with these results."""
        policy = program.policy
        if policy.keyed_by_item or policy.keyed_by_value or policy.is_irregular:
            return False
        if program.device != devices.CPU or not _are_small(results):
            return False
        plan = program.plan_for(inputs)
        if len(plan.actions) > _MOST_STEPS or plan.writes_variables or plan.continuation:
            return False
        return all(_is_pure(step.work) for step in plan.executable.main.steps)

    def run(self, inputs: list[Array]) -> list[Array]:
        """After anything out of the ordinary, the program runs the plan again."""
        since, plan = Cell.latest_write, self._plan()
        if plan is not None and self._turns.began is None and plan.refresh():
            run = plan.sole_action or plan.execute
            try:
                results = self._variables.copy().run(run, self._context, inputs)
                if Cell.latest_write == since and _are_small(results):
                    return results  # type: ignore[return-value]
            except Error:
                pass
        return self._program.run(inputs)


def _is_pure(work: object) -> bool:
    if isinstance(work, Host):
        signature = work.node.signature
        return not (work.is_guarded or signature.is_stateful or signature.function_attrs)
    return isinstance(work, Compiled)


def _are_small(results: Sequence[Array]) -> bool:
    for array in results:  # noqa: SIM110, since `all` takes longer.
        if array.nbytes > COPIED_BYTES:
            return False
    return True
