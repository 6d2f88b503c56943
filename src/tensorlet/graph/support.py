"""Finds what would stop a run, before it starts."""

from collections.abc import Sequence

from tensorlet.core import registry
from tensorlet.core.errors import UnfedError
from tensorlet.core.spec import Spec
from tensorlet.graph.calls import CASES, IFS, with_nested
from tensorlet.graph.guards import Guards
from tensorlet.graph.operation import Operation
from tensorlet.graph.refusals import unsupported_error


def check_runnable(nodes: Sequence[Operation], guards: Guards) -> None:
    """Raises for all the ops without a kernel that are sure to run, or all the unfed inputs."""
    sure = [op for op in nodes if not guards.touches(op)]
    reached = with_nested(sure, skipped=IFS | CASES)
    missing = [op for op in reached if not can_run(op)]
    if missing:
        raise unsupported_error(missing)
    unfed = [op for op in nodes if op.type in ("Placeholder", "PlaceholderV2")]
    if unfed:
        wanted = (
            f"{op.name!r} ({Spec(op.attrs['dtype'], op.attrs['shape'].dims)})" for op in unfed
        )
        error = UnfedError(f"this run needs a value for {', '.join(wanted)}")
        error.tensor_names = [op.outputs[0].name for op in unfed]
        raise error


def can_run(op: Operation) -> bool:
    return op.function is not None or registry.can_run(op.type)
