"""Loop-invariant code motion for the copies that lowering adds, such as a packed matrix."""

from collections import Counter
from collections.abc import Iterator

from tensorlet.backends.cpu.kernels.elementwise import Elementwise
from tensorlet.backends.cpu.kernels.pair_terms import ColumnTerms, JudgeWeights
from tensorlet.backends.cpu.kernels.transposition import Transposition
from tensorlet.backends.cpu.schedule.steps import Call, Step
from tensorlet.backends.cpu.views import Buffer, View

_ONLY_READ = frozenset({"a", "b", "operand0", "column_starts", "gain"})
"""No kernel writes through these: the factors and terms of a GEMM, and the source of a copy."""


def hoist_copies(steps: list[Step]) -> None:
    """Moves each copy that is the same in all iterations before its loop."""
    places = {id(step): place for place, step in enumerate(steps)}
    jumps = [(x.jump.target, end) for end, x in enumerate(steps) if x.jump is not None]
    for top, end in jumps:
        if places[id(top)] < end:
            _hoist(steps, places[id(top)], end)


def _hoist(steps: list[Step], start: int, end: int) -> None:
    loop, body = steps[start].loop, steps[start:end]
    assert loop is not None
    writers = Counter(buffer for step in body for buffer in _written(step))
    seen = {buffer for step in steps[:start] for buffer in step.buffers()}
    moved, kept = [], []
    for step in body:
        read = {view.buffer for name, view in _views(step) if name in _ONLY_READ}
        written = _written(step)
        if (
            step.loop is loop
            and _is_fixed_copy(step)
            and not any(writers[x] for x in read)
            and all(writers[x] == 1 and x.slot is None and x not in seen for x in written)
        ):
            step.loop = loop.outer
            writers.subtract(written)
            moved.append(step)
        else:
            kept.append(step)
        seen |= read | written
    steps[start:end] = moved + kept


def _views(step: Step) -> Iterator[tuple[str, View]]:
    for call in (call for group in step.groups for call in group.calls):
        yield from ((name, x) for name, x in call.arguments.items() if isinstance(x, View))


def _written(step: Step) -> set[Buffer]:
    return {view.buffer for name, view in _views(step) if name not in _ONLY_READ}


def _is_fixed_copy(step: Step) -> bool:
    calls = [call for group in step.groups for call in group.calls]
    if not calls or not all(map(_copies, calls)):
        return False
    return not any(view.per_iteration for _, view in _views(step))


def _copies(call: Call) -> bool:
    kernel = call.kernel
    is_plain = isinstance(kernel, Elementwise) and len(kernel.formula.terms) == 1
    return is_plain or isinstance(kernel, Transposition | ColumnTerms | JudgeWeights)
