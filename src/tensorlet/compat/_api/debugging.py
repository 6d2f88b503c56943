"""`tf.debugging` and `tf.print`."""

import os
import pprint
import sys
from collections.abc import Callable
from typing import Any

import tensorlet as tl
from tensorlet.core import dispatch, dtypes, nest
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.everyday.support import operands
from tensorlet.models.objects.ragged import RaggedTensor
from tensorlet.models.objects.sparse import SparseTensor

Name = str | None

_MARK = "\0"


def Assert(condition: Any, data: Any, summarize: int | None = None, name: Name = None) -> Any:
    holds = tl.reduce_all(condition)
    return raw.Assert(holds, [convert(item) for item in data], summarize=summarize, name=name)


def _check(holds: Any, rule: str, message: Any, summarize: int | None, **shown: Any) -> Any:
    data = [item for name, x in shown.items() for item in (f"{name} =", x)]
    return Assert(holds, [message or "", f"Condition {rule} did not hold.", *data], summarize)


def _of_two(compare: Callable[..., Any], sign: str) -> Callable[..., Any]:
    def check(x: Any, y: Any, message: Any = None, summarize: Any = None, data: Any = None) -> Any:
        x, y = operands(x, y)
        return _check(compare(x, y), f"x {sign} y", message or data, summarize, x=x, y=y)

    return check


def _of_one(compare: Callable[..., Any], sign: str) -> Callable[..., Any]:
    def check(x: Any, message: Any = None, summarize: Any = None, data: Any = None) -> Any:
        return _check(compare(convert(x), 0), f"x {sign} 0", message or data, summarize, x=x)

    return check


assert_equal, assert_none_equal = _of_two(raw.Equal, "=="), _of_two(raw.NotEqual, "!=")
assert_less, assert_less_equal = _of_two(raw.Less, "<"), _of_two(raw.LessEqual, "<=")
assert_greater, assert_greater_equal = _of_two(raw.Greater, ">"), _of_two(raw.GreaterEqual, ">=")
assert_negative, assert_non_negative = _of_one(raw.Less, "<"), _of_one(raw.GreaterEqual, ">=")
assert_positive, assert_non_positive = _of_one(raw.Greater, ">"), _of_one(raw.LessEqual, "<=")


def assert_near(
    x: Any, y: Any, rtol: Any = None, atol: Any = None, message: Any = None, summarize: Any = None
) -> Any:
    x, y = operands(x, y)
    default = 10 * x.dtype.real_dtype._limits().eps
    rtol, atol = (default if tolerance is None else tolerance for tolerance in (rtol, atol))
    return _check(abs(x - y) < atol + rtol * abs(y), "x ~= y", message, summarize, x=x, y=y)


def assert_all_finite(x: Any, message: str, name: Name = None) -> Any:
    return raw.CheckNumerics(x, message=message, name=name)


def _check_rank(x: Any, holds: Callable[[Any], Any], rule: str, message: Any) -> Any:
    x = x if isinstance(x, RaggedTensor | SparseTensor) else convert(x)
    if x.rank is None:
        return _check(holds(tl.rank(x)), f"rank {rule}", message, None, shape=tl.shape(x))
    with dispatch.isolated(None):
        if not holds(x.rank):
            raise InvalidValueError(f"{message or ''} The rank of {x.shape} is not {rule}.".strip())
    return raw.NoOp()


def assert_rank(x: Any, rank: Any, message: Any = None) -> Any:
    return _check_rank(x, lambda found: tl.equal(found, rank), str(rank), message)


def assert_rank_at_least(x: Any, rank: Any, message: Any = None) -> Any:
    return _check_rank(x, lambda found: found >= rank, f"at least {rank}", message)


def assert_rank_in(x: Any, ranks: Any, message: Any = None) -> Any:
    return _check_rank(
        x, lambda found: tl.reduce_any(tl.equal(found, ranks)), f"in {ranks}", message
    )


def assert_scalar(tensor: Any, message: Any = None) -> None:
    assert_rank(tensor, 0, message)


def assert_type(tensor: Any, tf_type: Any, message: Any = None) -> None:
    if (found := getattr(tensor, "dtype", None) or convert(tensor).dtype) != tf_type:
        raise InvalidTypeError(
            f"{message or ''} {found} is not {dtypes.as_dtype(tf_type)}.".strip()
        )


def assert_integer(x: Any, message: Any = None) -> None:
    if not convert(x).dtype.is_integer:
        raise InvalidTypeError(f"{message or ''} The tensor does not hold integers.".strip())


def assert_shapes(
    shapes: Any, data: Any = None, summarize: Any = None, message: Any = None
) -> None:
    """Each pair has a tensor and its lengths: numbers, None, or names. `...` may lead them."""
    named: dict[Any, Any] = {}
    for value, pattern in shapes.items() if isinstance(shapes, dict) else shapes:
        x, wanted = convert(value), list(pattern)
        if wanted[:1] in ([...], ["*"]):
            assert_rank_at_least(x, len(wanted := wanted[1:]), message)
        else:
            assert_rank_in(x, {0: [0, 1], 1: [0, 1]}.get(len(wanted), [len(wanted)]), message)
        x = x[None] if x.rank == 0 else x
        for axis, length in enumerate(wanted, -len(wanted)):
            if length is None or length == ".":
                continue
            found = tl.shape(x)[axis] if x.shape[axis] is None else x.shape[axis]
            expected = length if isinstance(length, int) else named.setdefault(length, found)
            if not (isinstance(found, int) and isinstance(expected, int)):
                assert_equal(found, expected, message)
            elif found != expected:
                raise InvalidValueError(f"{message or ''} {x.shape} is not {pattern}.".strip())


def print(
    *inputs: Any,
    output_stream: Any = None,
    summarize: int = 3,
    sep: str = " ",
    end: str = os.linesep,
) -> Any:
    tensors: list[Any] = []

    class Slot:
        def __repr__(self) -> str:
            return _MARK

    def marked(leaf: Any) -> Any:
        if isinstance(leaf, RaggedTensor) and leaf.flat_values.graph is None:
            return leaf
        if isinstance(leaf, RaggedTensor | SparseTensor):
            return {type(leaf).__name__: list(map(marked, leaf.components))}
        if not isinstance(leaf, dispatch.Symbol | dispatch.Wrapper):
            return leaf
        tensors.append(convert(leaf))
        return Slot()

    pieces = [
        x if isinstance(x, str) else pprint.pformat(nest.map_leaves(marked, x)) for x in inputs
    ]
    attrs = {"template": sep.join(pieces), "placeholder": _MARK, "summarize": summarize}
    text = raw.StringFormat(tensors, **attrs)
    streams = {sys.stdout: "stdout", sys.stderr: "stderr", None: "stderr"}
    stream = (
        output_stream if isinstance(output_stream, str) else streams.get(output_stream, "stderr")
    )
    return raw.PrintV2(text, output_stream=stream, end=end)


def Print(
    input_: Any, data: Any, message: Any = None, first_n: Any = None, summarize: Any = None
) -> Any:
    return raw.Print(input_, data, message=message, first_n=first_n, summarize=summarize)
