"""Kernels that are plain loops over arrays, for the ops that NumPy has no quick way to compute.

Python runs a function under `@loop` until it has done enough work to repay compiling, and native
code runs it from then on. Both give the same bits. The function is written in a part of Python:

- It takes arrays and numbers, writes its results into arrays, and may return an integer. It is
  compiled once for each None, bool, string and function among its arguments.
- It has `for` over `range`, `while`, `if`, and calls of other such functions, which are inlined.
- Numbers follow NumPy's promotion. A variable keeps the type of its first value.
- An index is an integer that is not negative, or a last `start:stop`. Native code checks each.
- Arithmetic on rows of one length becomes vector code, where the result is assigned to a row.

`backends/cpu/loops/functions.py` lists the functions that it may call.
"""

import importlib
import math
import time
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from tensorlet.core.limits import check_deadline
from tensorlet.core.properties import cached_property

_NATIVE_MODULE = "tensorlet.runtime.native.loops"
MOST_INTERPRETED = 4096
"""The work after which a loop is compiled. An element that it is given counts as one."""
_WORK_PER_CALL = 256
_WORK_PER_SECOND = 4e6
_STEPS_BETWEEN_CHECKS = 256


class Loop:
    def __init__(self, function: Callable[..., Any], narrow: tuple[str, ...]) -> None:
        self.function = function
        self.narrow = [function.__code__.co_varnames.index(name) for name in narrow]
        self._total = self._last_time = 0
        self._work_by_kinds: Counter[Hashable] = Counter()

    def __call__(self, *arguments: Any) -> int:
        if (result := self.natively(*arguments)) is not None:
            return result
        start = time.perf_counter()
        result = self._interpreted(*arguments)
        self._last_time = int((time.perf_counter() - start) * _WORK_PER_SECOND)
        return int(result or 0)

    def natively(self, *arguments: Any) -> int | None:
        """None in place of running in Python, for a caller that has the same bits from NumPy."""
        if self._total <= MOST_INTERPRETED:
            self._total += self._work(arguments)
        return self._native(arguments) if self._total > MOST_INTERPRETED else None

    def _work(self, arguments: Sequence[Any]) -> int:
        sizes = [x.size for x in arguments if type(x) is np.ndarray]
        return _WORK_PER_CALL + sum(sizes) + self._last_time

    def _repays(self, kinds: Hashable, arguments: Sequence[Any]) -> bool:
        """Each variant must repay its own compiling."""
        self._work_by_kinds[kinds] += self._work(arguments)
        return self._work_by_kinds[kinds] > MOST_INTERPRETED

    @cached_property
    def _native(self) -> Callable[[tuple[Any, ...]], int | None]:
        module = importlib.import_module(_NATIVE_MODULE)
        return module.NativeLoop(self.function, self.narrow, self._repays).run

    @cached_property
    def _interpreted(self) -> Callable[..., Any]:
        return FunctionType(self.function.__code__, self.function.__globals__ | {"range": _range})


def loop(*, narrow: tuple[str, ...] = ()) -> Callable[[Callable[..., Any]], Loop]:
    """The `narrow` arrays often have a last axis of a few channels. Each such has its own code."""
    return partial(Loop, narrow=narrow)


def _range(*bounds: int) -> Iterator[int]:
    steps = range(*bounds)
    for start in range(0, len(steps), _STEPS_BETWEEN_CHECKS):
        check_deadline()
        yield from steps[start : start + _STEPS_BETWEEN_CHECKS]


# These are C's, in Python and in native code alike. NumPy's own may round otherwise.


def exp(x: Any) -> np.float64:
    try:
        return np.float64(math.exp(x))
    except OverflowError:
        return np.float64(np.inf)


def log(x: Any) -> np.float64:
    return np.float64(math.log(x)) if x > 0 else np.log(np.float64(x))


def log1p(x: Any) -> np.float64:
    return np.float64(math.log1p(x)) if x > -1 else np.log1p(np.float64(x))


def sin(x: Any) -> np.float64:
    return np.float64(math.sin(x) if math.isfinite(x) else np.nan)


def cos(x: Any) -> np.float64:
    return np.float64(math.cos(x) if math.isfinite(x) else np.nan)


def widened(x: Any) -> Any:
    """16-bit floats as float32, since native loops do not take them."""
    return x.astype(np.float32) if x.dtype.kind not in "biuO" and x.itemsize == 2 else x


def sift_down(goes_first: Any, keys: Any, heap: Any, size: int, item: Any) -> None:
    """Within a loop: puts an item in the place of a heap's first, and restores the order."""
    place = 0
    while 2 * place + 1 < size:
        child = 2 * place + 1
        if child + 1 < size and goes_first(keys, heap[child + 1], heap[child]):
            child += 1
        if not goes_first(keys, heap[child], item):
            break
        heap[place], place = heap[child], child
    heap[place] = item


def log_add(a: Any, b: Any) -> Any:
    """Within a loop: log(exp(a) + exp(b)), of float64."""
    high, low = b if b > a else a, a if b > a else b
    return high if low == -np.inf else high + log1p(exp(low - high))
