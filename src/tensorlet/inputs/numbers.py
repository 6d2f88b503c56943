"""Numbers as people and spreadsheets write them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from tensorlet.core.errors import InvalidValueError

_SPELLINGS = str.maketrans({"\u2212": "-", "\u00a0": " ", "\u202f": " ", "\u2019": "'"})
_WORDS = re.compile(r"[+-]?(nan|inf|infinity)", re.IGNORECASE)
_TRUTHS = {"true": 1, "false": 0}


def _pattern(decimal: str, grouping: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{grouping} ']\d{{3}})+)"
    return re.compile(rf"[+-]?({whole}([{decimal}]\d*)?|[{decimal}]\d+)([eE][+-]?\d+)?")


_PATTERNS = {".": _pattern(".", ","), ",": _pattern(",", ".")}


def readings(cell: str) -> list[str]:
    """The decimal marks with which the cell is a number."""
    cell = cell.translate(_SPELLINGS)
    return [mark for mark, pattern in _PATTERNS.items() if pattern.fullmatch(cell)]


def is_number(cell: str) -> bool:
    return bool(readings(cell) or _WORDS.fullmatch(cell) or cell.casefold() in _TRUTHS)


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str) -> str:
    """The mark that the cells, each with its line, agree on. `1,234` alone settles nothing."""
    evidence: dict[str, tuple[int, str]] = {}
    doubtful = None
    for line, cell in cells:
        if "," in cell or "." in cell:
            marks = readings(cell)
            if len(marks) == 1:
                evidence.setdefault(marks[0], (line, cell))
            else:
                doubtful = doubtful or doubt(line, cell, delimiter)
    if len(evidence) > 1:
        places = " but ".join(f"line {line} has {cell!r}" for line, cell in evidence.values())
        raise InvalidValueError(f"it mixes decimal points and decimal commas: {places}")
    if doubtful and not evidence:
        raise doubtful
    return next(iter(evidence), ".")


def doubt(line: int, cell: str, delimiter: str) -> InvalidValueError | None:
    """The complaint about a cell that cannot be read unless the file's decimal mark is known."""
    if len(readings(cell)) < 2 or not ("," in cell or delimiter == ";"):
        return None
    return _in_doubt(cell).within(f"line {line}")


def _in_doubt(cell: str) -> InvalidValueError:
    return InvalidValueError(
        f"{cell!r} may be a fraction or have a thousands separator."
        " Name the decimal mark with --decimal . or --decimal ,"
    )


class Notation(NamedTuple):
    """How a file writes numbers."""

    decimal: str = "."
    doubtful: str | None = None
    """The other mark, if someone may have typed it as a decimal mark too."""

    def parse(self, cell: str) -> int | float:
        if self.doubtful and self.doubtful in cell and len(readings(cell)) > 1:
            raise _in_doubt(cell)
        return parse(cell, self.decimal)


def notation(decimal: str, delimiter: str, is_given: bool) -> Notation:
    """Between commas, only a spreadsheet that groups its digits writes `"1,625"` among points."""
    if is_given or (decimal, delimiter) == (".", ","):
        return Notation(decimal)
    return Notation(decimal, "," if decimal == "." else ".")


def parse(cell: str, decimal: str) -> int | float:
    if cell.casefold() in _TRUTHS:
        return _TRUTHS[cell.casefold()]
    if _WORDS.fullmatch(cell):
        return float(cell)
    if decimal not in readings(cell):
        raise InvalidValueError(f"{cell!r:.40} is not a number" if cell else "the cell is empty")
    digits = re.sub(r"[ ',]" if decimal == "." else r"[ '.]", "", cell.translate(_SPELLINGS))
    is_whole = digits.lstrip("+-").isdecimal() and len(digits) <= 20
    return int(digits) if is_whole else float(digits.replace(",", "."))
