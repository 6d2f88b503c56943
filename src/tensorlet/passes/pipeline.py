"""Runs passes, each a function from a body to a body. They can be traced, checked and stopped."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import field

from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import Error
from tensorlet.graph.body import Body

Pass = Callable[[Body], Body]


@dataclass
class Trace:
    stop_after: int | None = None
    """How many of each plan's optimisations run. Halving this finds the one that is at fault."""
    results: list[tuple[str, Body]] = field(default_factory=list)
    """Each pass that has run, with what it made."""


_current: ContextVar[Trace | None] = ContextVar("trace", default=None)


@contextmanager
def tracing(stop_after: int | None = None) -> Iterator[Trace]:
    """Records and verifies the result of each pass that runs in this block."""
    trace = Trace(stop_after)
    outer = _current.set(trace)
    try:
        yield trace
    finally:
        _current.reset(outer)


def run_pass(name: str, rewrite: Pass, body: Body) -> Body:
    return traced(name, body, rewrite(body))


def traced(name: str, body: Body, result: Body) -> Body:
    """Returns what a pass has made of `body`, and shows it to an open trace."""
    if (trace := _current.get()) is not None:
        from tensorlet.passes.verifier import verify

        trace.results.append((name, result))
        try:
            verify(body, result)
        except Error as error:
            raise error.within(f"after {name}") from None
    return result


def optimize(passes: Mapping[str, Pass], body: Body) -> Body:
    """Runs passes that only save work, so that any of them may be left out."""
    trace = _current.get()
    for name, rewrite in list(passes.items())[: None if trace is None else trace.stop_after]:
        body = run_pass(name, rewrite, body)
    return body
