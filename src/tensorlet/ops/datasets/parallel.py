"""Runs the slow calls of a `map` on several threads, and keeps their results in order."""

import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from tensorlet.core import limits
from tensorlet.core.errors import Error
from tensorlet.ops.datasets.base import BoundFunction, Element, Iteration, stepping

_SLOW_SECONDS = 3e-4
"""A quicker call is mostly Python, which threads do not speed up."""
_SLOW_CALLS = 4
"""How many calls in a row must be slow. The first includes planning."""
_HARMLESS = frozenset({"ReadFile", "Assert", "LookupTableFindV2"})


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _pool(process: int) -> Any:
    """A forked child has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(usable_cores(), thread_name_prefix="tensorlet-data")


def _is_free_of_order(function: Any, depth: int = 0) -> bool:
    """Whether its results are the same in whatever order it is called. It holds no dataset."""
    for node in function.body.nodes_in_order():
        if node.signature.function_attrs or node.function is not None:
            if "Dataset" in node.type:
                return False
        elif node.signature.is_stateful and node.type not in _HARMLESS:
            return False
    return depth < 8 and all(_is_free_of_order(callee, depth + 1) for callee in function.callees)


def _fail(error: Error) -> Element:
    raise error


def mapped_in_parallel(
    iteration: Iteration, function: BoundFunction, found: Iterator[Element], calls: int
) -> Iterator[Element]:
    """At most `calls` run at once; a negative number means one for each core."""
    cores = usable_cores()
    # A model's run keeps to its own thread, which has its limits.
    is_in_run = limits.current_run.get() is not None
    if cores == 1 or is_in_run or not _is_free_of_order(function.function):
        return map(partial(function, iteration), found)
    ahead = 4 * cores if calls < 0 else min(calls, 4 * cores)
    pending: deque[Callable[[], Element]] = deque()
    slow_calls = 0
    quiet = np.errstate(all="ignore")(function.__call__)

    def step() -> Element | None:
        nonlocal slow_calls
        if slow_calls < _SLOW_CALLS:
            if (element := next(found, None)) is None:
                return None
            start = time.perf_counter()
            result = function(iteration, element)
            slow_calls = slow_calls + 1 if time.perf_counter() - start > _SLOW_SECONDS else 0
            return result
        while len(pending) < ahead:
            try:
                element = next(found)
            except StopIteration:
                break
            except Error as error:
                pending.append(partial(_fail, error))
            else:
                pending.append(_pool(os.getpid()).submit(quiet, iteration, element).result)
        return pending.popleft()() if pending else None

    return stepping(step)
