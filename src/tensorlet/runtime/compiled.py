"""The runtime's side of the compiler, which is imported only when a plan needs it."""

import warnings
from collections.abc import Callable, Container, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core.context import KernelContext
from tensorlet.core.errors import ResourceExhaustedError
from tensorlet.core.spec import Array
from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.derived import DerivedValues
from tensorlet.runtime.plan import Plan

if TYPE_CHECKING:
    from tensorlet.compiler.native.target import Target
    from tensorlet.compiler.region import Region
    from tensorlet.passes.fold import Folder
    from tensorlet.passes.staging import Stage
    from tensorlet.runtime.runtime import Runtime


def find_target() -> "Target | None":
    """The CPU to compile for; None, after one warning, if compiling is not possible here."""
    try:
        from tensorlet.compiler.native.target import current_target

        target = current_target()
    except PermissionError as error:
        _warn_once(f"the system denies it executable memory ({error})")
        return None
    except (ImportError, OSError) as error:
        _warn_once(f"llvmlite cannot be loaded ({error})")
        return None
    if target is None:
        _warn_once("there are no compiled kernels for this CPU")
    return target


@cache
def _warn_once(cause: str) -> None:
    warnings.warn(f"tensorlet runs on its slower NumPy kernels: {cause}", stacklevel=2)


class NativeBackEnd:
    fetch = load = None

    def __init__(self, runtime: "Runtime", target: "Target", *, is_reused: bool = False) -> None:
        from tensorlet.compiler.budget import KernelBudget

        self._budget = KernelBudget()
        self._is_reused = is_reused
        self._runtime = runtime
        self._target = target

    def lowerer(self) -> "Folder":
        from tensorlet.compiler.lowering import CompilerLowerer

        return CompilerLowerer(self._runtime.context)

    def partition(
        self, body: Body, nodes: Sequence[Operation], derived: Container[Operation]
    ) -> tuple[list["Stage"], dict[Operation, str]]:
        from tensorlet.compiler.partition import partition

        compiles_all = self._runtime.engine == "compiled"
        return partition(body, nodes, derived, compiles_all=compiles_all, is_reused=self._is_reused)

    def step(
        self,
        nodes: Sequence[Operation],
        inputs: Sequence[Output],
        outputs: Sequence[Output],
        derived: DerivedValues,
        make_fallback: Callable[[], Plan],
    ) -> "RegionStep":
        from tensorlet.compiler.region import Region

        runtime = self._runtime
        region = Region(
            nodes,
            inputs,
            outputs,
            derived,
            target=self._target,
            thread_count=runtime.threads,
            arenas=runtime.arenas,
            budget=self._budget,
            max_memory=runtime.max_memory,
        )
        return RegionStep(region, make_fallback)


class RegionStep:
    """Runs a region. On data that it cannot handle, the reference kernels run the same nodes.

    They raise the right error for an index out of range, and give TensorFlow's infinities and
    NaNs where a faster algorithm would spread them.
    """

    def __init__(self, region: "Region", make_fallback: Callable[[], Plan]) -> None:
        self.region = region
        self._fallback = cache(make_fallback)

    def __call__(self, context: KernelContext, inputs: Sequence[Array]) -> Sequence[Any]:
        try:
            results = self.region.run(context, inputs)
        except MemoryError as error:
            raise ResourceExhaustedError(str(error) or "out of memory") from None
        if results is not None:
            return results
        return run_reference(self._fallback(), context, inputs)


def run_reference(plan: Plan, context: KernelContext, inputs: Sequence[Array]) -> list[Array]:
    """Runs the plan that stands in for a region, and gives fresh results as that would."""
    plan.refresh()
    with np.errstate(all="ignore"):
        return [array.copy() for array in plan.execute(context, inputs)]
