"""Addons' op that reads times, in the formats of Abseil's `ParseTime`."""

import re
from datetime import date
from typing import Any

import numpy as np

from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.core.limits import check_deadline
from tensorlet.core.registry import private_op
from tensorlet.core.spec import Array
from tensorlet.ops.text.arrays import Elementwise, map_strings, quoted

_PER_SECOND = {"SECOND": 1, "MILLISECOND": 10**3, "MICROSECOND": 10**6, "NANOSECOND": 10**9}
_MONTHS = "january february march april may june july august september october november december"
_DAYS = "monday tuesday wednesday thursday friday saturday sunday"
_SHORTHANDS = {"F": "%Y-%m-%d", "T": "%H:%M:%S", "R": "%H:%M", "D": "%m/%d/%y"}
_DAYS_IN_400_YEARS = 146097


def _names(words: str) -> str:
    return "(?i:{})".format("|".join(f"{word[:3]}(?:{word[3:]})?" for word in words.split()))


_TWO_DIGITS = r"\d\d?"
_FIELDS = {
    "Y": ("year", r"-?\d{1,11}"),
    "E4Y": ("year", r"-\d{3}|\d{4}"),
    "y": ("short_year", _TWO_DIGITS),
    "m": ("month", _TWO_DIGITS),
    **dict.fromkeys("bBh", ("month_name", _names(_MONTHS))),
    **dict.fromkeys("de", ("day", _TWO_DIGITS)),
    **dict.fromkeys("aA", ("", _names(_DAYS))),
    "H": ("hour", _TWO_DIGITS),
    "I": ("clock_hour", r"1[0-2]|0?[1-9]"),
    "p": ("half", "(?i:[ap]m)"),
    "M": ("minute", _TWO_DIGITS),
    "S": ("second", _TWO_DIGITS),
    "E*S": ("second", r"\d\d?(?:\.\d+)?"),
    "E*f": ("fraction", r"\d*"),
    "z": ("offset", r"[Zz]|[-+]\d\d(?:\d\d){0,2}"),
    **dict.fromkeys(("Ez", "E*z", ":z"), ("offset", r"[Zz]|[-+]\d\d(?::?\d\d){0,2}")),
    "Z": ("", r"\S+"),
    "s": ("epoch", r"-?\d{1,19}"),
    "ET": ("", "[Tt]"),
    "%": ("", "%"),
}
_PART = re.compile(r"%(E[*\d]*.|:?.|$)|\s+|.", re.DOTALL | re.ASCII)


def _steps(layout: str) -> list[tuple[str, re.Pattern[str]]]:
    """The name and the pattern of each part."""
    layout = re.sub("%(.)", lambda found: _SHORTHANDS.get(found[1], found[0]), layout)
    steps = []
    for part in _PART.finditer(f" {layout} "):
        if part[1] is None:
            step = "", r"\s*" if part[0].isspace() else re.escape(part[0])
        elif not (step := _FIELDS.get(re.sub(r"^E\d+(?=[Sf])", "E*", part[1]))):  # type: ignore[assignment]
            raise UnimplementedError(f"the time format has the unknown field {part[0]!r}")
        steps.append((step[0], re.compile(step[1], re.ASCII)))
    return steps


def _nanoseconds(fields: dict[str, str]) -> int:
    """Raises ValueError for a time that does not exist."""
    if "epoch" in fields:
        return int(fields["epoch"]) * 10**9
    year, month = int(fields.get("year", 1970)), int(fields.get("month", 1))
    if "short_year" in fields:
        year = 1969 + (int(fields["short_year"]) - 69) % 100
    if "month_name" in fields:
        month = [x[:3] for x in _MONTHS.split()].index(fields["month_name"][:3].lower()) + 1
    hour, minute = int(fields.get("hour", 0)), int(fields.get("minute", 0))
    if "clock_hour" in fields:
        hour = int(fields["clock_hour"]) % 12 + 12 * (fields.get("half", "").lower() == "pm")
    whole, _, fraction = fields.get("second", "0").partition(".")
    fraction = "" if whole == "60" else fields.get("fraction", fraction)
    offset = fields.get("offset", "").replace(":", "")
    ahead = [int(offset[at : at + 2] or 0) for at in (1, 3, 5)]
    if max(hour, ahead[0]) > 23 or max(minute, *ahead[1:], int(whole) - 1) > 59:
        raise ValueError
    cycles, year = divmod(year - 2000, 400)
    day = date(2000 + year, month, int(fields.get("day", 1)))
    days = (day - date(1970, 1, 1)).days + cycles * _DAYS_IN_400_YEARS
    seconds = ((days * 24 + hour) * 60 + minute) * 60 + int(whole)
    seconds -= (-1 if offset[:1] == "-" else 1) * (ahead[0] * 3600 + ahead[1] * 60 + ahead[2])
    return seconds * 10**9 + int(fraction[:9].ljust(9, "0"))


@private_op(
    "Addons>ParseTime",
    inputs=["time_string: string"],
    outputs=["time_int64: int64"],
    attrs=["time_format: string", f"output_unit: {set(_PER_SECOND)}"],
)
class ParseTime(Elementwise):
    time_format: bytes
    output_unit: str

    def run(self, texts: Array) -> Array:
        steps = _steps(self.time_format.decode("latin-1"))
        return map_strings(lambda text: self._parse(steps, text), texts, np.int64)

    def _parse(self, steps: list[tuple[str, Any]], data: bytes) -> int:
        check_deadline()
        text, at, fields = data.decode("latin-1"), 0, {}
        try:
            for name, pattern in steps:
                if (found := pattern.match(text, at)) is None:
                    raise ValueError
                fields[name], at = found[0], found.end()
            if at < len(text):
                raise ValueError
            count = _nanoseconds(fields) * _PER_SECOND[self.output_unit] // 10**9
        except ValueError:
            wanted = quoted(self.time_format)
            raise InvalidArgumentError(f"{quoted(data)} is not a time like {wanted}") from None
        return min(max(count, -(2**63)), 2**63 - 1)
