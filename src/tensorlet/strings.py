"""Ops on strings of bytes, with the names and arguments of `tf.strings`."""

from collections.abc import Iterable
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.everyday.support import reduced_axes as _reduced_axes
from tensorlet.formats.string_layout import decode as decode
from tensorlet.formats.string_layout import encode as encode


def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Any:
    """Numbers or bools as text."""
    return raw.AsString(
        input,
        precision=precision,
        scientific=scientific,
        shortest=shortest,
        width=width,
        fill=fill,
        name=name,
    )


def to_number(input: Any, out_type: Any = dtypes.float32, name: str | None = None) -> Any:
    """The numbers that the strings spell."""
    return raw.StringToNumber(input, out_type=out_type, name=name)


def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Any:
    """A stable hash of each string, below `num_buckets`."""
    return raw.StringToHashBucketFast(input, num_buckets=num_buckets, name=name)


def length(input: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """Each string's length, in the unit BYTE or UTF8_CHAR."""
    return raw.StringLength(input, unit=unit, name=name)


def lower(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """In lower case: ASCII letters only, unless `encoding` is "utf-8"."""
    return raw.StringLower(input, encoding=encoding, name=name)


def upper(input: Any, encoding: str = "", name: str | None = None) -> Any:
    """In upper case: ASCII letters only, unless `encoding` is "utf-8"."""
    return raw.StringUpper(input, encoding=encoding, name=name)


def strip(input: Any, name: str | None = None) -> Any:
    """Without white space at either end."""
    return raw.StringStrip(input, name=name)


def substr(input: Any, pos: Any, len: Any, unit: str = "BYTE", name: str | None = None) -> Any:
    """At most `len` units of each string, from `pos` on."""
    return raw.Substr(input, pos, len, unit=unit, name=name)


def join(inputs: Iterable[Any], separator: str = "", name: str | None = None) -> Any:
    """Joins tensors elementwise."""
    return raw.StringJoin(list(inputs), separator=separator, name=name)


def reduce_join(
    inputs: Any,
    axis: Any = None,
    keepdims: bool = False,
    separator: str = "",
    name: str | None = None,
) -> Any:
    """Joins the elements along `axis`; by default all of them."""
    x = convert(inputs, dtypes.string)
    axes = _reduced_axes(x, axis)
    return raw.ReduceJoin(x, axes, keep_dims=keepdims, separator=separator, name=name)


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """Splits at `sep`, or at runs of white space.

    A scalar gives a vector. A vector gives a ragged tensor, as the pair (values, row_splits).
    """
    x = convert(input, dtypes.string)
    if x.rank not in (0, 1):
        raise InvalidValueError(f"split takes a scalar or a vector, not {x.spec}")
    rows = x if x.rank else raw.ExpandDims(x, 0)
    indices, values, _ = raw.StringSplitV2(
        rows, "" if sep is None else sep, maxsplit=maxsplit, name=name
    )
    if x.rank == 0:
        return values
    numbers = raw.Range(0, raw.Size(x, out_type=dtypes.int64) + 1, 1)
    return values, raw.LowerBound(indices[None, :, 0], numbers[None], out_type=dtypes.int64)[0]


def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Any:
    """Replaces the matches of an RE2 pattern; `\\1` in `rewrite` stands for a group."""
    return raw.RegexReplace(input, pattern, rewrite, replace_global=replace_global, name=name)


def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Any:
    """Whether the whole of each string matches an RE2 pattern."""
    return raw.RegexFullMatch(input, pattern, name=name)
