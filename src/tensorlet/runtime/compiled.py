"""The runtime's side of the compiler, which is imported only when a plan needs it."""

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from tensorlet.core.context import KernelContext
from tensorlet.core.errors import ResourceExhaustedError
from tensorlet.core.spec import Array
from tensorlet.runtime.plan import Plan

if TYPE_CHECKING:
    from tensorlet.compiler.native.target import Target
    from tensorlet.compiler.region import Region


def find_target() -> "Target | None":
    """The CPU to compile for; None, after one warning, if compiling is not possible here."""
    try:
        from tensorlet.compiler.native.target import current_target

        target = current_target()
    except (ImportError, OSError) as error:
        _warn_once(f"llvmlite cannot be loaded ({error})")
        return None
    if target is None:
        _warn_once("there are no compiled kernels for this CPU")
    return target


@cache
def _warn_once(cause: str) -> None:
    warnings.warn(f"tensorlet runs on its slower NumPy kernels: {cause}", stacklevel=2)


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
        plan = self._fallback()
        plan.refresh()
        with np.errstate(all="ignore"):
            return [array.copy() for array in plan.execute(context, inputs)]
