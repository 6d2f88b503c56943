"""Finds what would stop a run, before it starts."""

from collections.abc import Sequence

from tensorlet.core import registry
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError, listing
from tensorlet.core.spec import Spec
from tensorlet.graph.operation import Operation
from tensorlet.passes.calls import CASES, IFS, with_nested
from tensorlet.passes.guards import Guards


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
        raise InvalidArgumentError(f"this run needs a value for {', '.join(wanted)}")


def can_run(op: Operation) -> bool:
    return op.function is not None or registry.can_run(op.type)


def unsupported_error(nodes: Sequence[Operation]) -> UnimplementedError:
    names_by_type: dict[str, list[str]] = {}
    for op in nodes:
        names_by_type.setdefault(op.type, []).append(op.name)
    lines = [
        f"  {op_type!r} at {listing(names, limit=3)}"
        for op_type, names in sorted(names_by_type.items())
    ]
    return UnimplementedError("\n".join(["this run needs ops that tensorlet cannot run:", *lines]))
