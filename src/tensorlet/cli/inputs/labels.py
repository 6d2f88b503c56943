"""The names of a model's classes, from the kinds of file that they come in."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tensorlet.core.errors import Error, InvalidValueError
from tensorlet.formats import files
from tensorlet.inputs import tables, text

_NUMBERED = re.compile(r"\"?(\d{1,6})\"?(?:\s*[,;:|\t]\s*|\s+)(\S.*)")
_NAME_COLUMNS = ("display_name", "class_name", "label_name", "name", "label", "class", "category")
_HEADINGS = {*_NAME_COLUMNS, "labels", "classes", "names", "categories"}


@dataclass(frozen=True)
class Labels:
    readings: list[list[str]]
    """The ways to read the file, the likeliest first. The number of classes picks one."""

    def for_count(self, count: int) -> list[str] | None:
        return next((names for names in self.readings if len(names) == count), None)

    @property
    def likeliest(self) -> list[str]:
        return self.readings[0]


def read_labels(path: Path, encoding: str | None) -> Labels:
    data = bytes(files.read(path))
    try:
        content = text.decode(data, encoding)
        if not content.strip():
            raise InvalidValueError("it holds no labels")
        if re.match(r"\s*(\{|\[\s*[\"\d])", content) or path.suffix.lower() == ".json":
            return Labels(_from_json(text.parse_json(content)))
        return Labels(_from_lines(content))
    except Error as error:
        raise error.within(path) from None


def _from_json(value: Any) -> list[list[str]]:
    if isinstance(value, dict) and "id2label" in value:
        value = value["id2label"]
    elif isinstance(value, dict) and len(value) == 1 and not next(iter(value)).isdecimal():
        value = next(iter(value.values()))
    if isinstance(value, list):
        return [list(map(_json_name, value))]
    if isinstance(value, dict) and value:
        if all(re.fullmatch(r"\d{1,6}", key) for key in value):
            return _by_number([(int(key), _json_name(item)) for key, item in value.items()])
        if all(type(item) is int and 0 <= item < 10**6 for item in value.values()):
            return _by_number([(item, key) for key, item in value.items()])
    raise InvalidValueError("labels in JSON are a list of names, or an object of numbers and names")


def _json_name(item: Any) -> str:
    name = item[-1] if isinstance(item, list) and item else item  # ImageNet's: [id, name]
    if not isinstance(name, str | int | float):
        raise InvalidValueError(f"{item!r:.40} is not the name of a class")
    return str(name)


def _by_number(pairs: Collection[tuple[int, str]]) -> list[list[str]]:
    names: dict[int, str] = {}
    for number, name in pairs:
        if names.setdefault(number, name) != name:
            raise InvalidValueError(f"class {number} is both {names[number]!r} and {name!r}")
    from_zero = [names.get(number, str(number)) for number in range(max(names) + 1)]
    return [from_zero] if 0 in names else [from_zero, from_zero[1:]]


def _from_lines(content: str) -> list[list[str]]:
    lines = [line.strip().strip(",;\ufeff\u200b").strip() for line in content.split("\n")]
    filled = [line for line in lines if line]
    if readings := _from_table(content) or _from_numbered(filled):
        return readings
    if len(filled) == 1:
        rows = (tables.split_rows(filled[0], mark, strict=False)[0].cells for mark in ",;\t")
        return [max(rows, key=len), filled]
    names = [_unquoted(line) for line in filled]
    # A heading such as "name", or a line such as "#", may also be a class.
    heading = next((at for at, name in enumerate(names[:4]) if name.casefold() in _HEADINGS), -1)
    bare = [name for name in names[heading + 1 :] if not re.match(r"#\s*\S.* ", name)]
    readings = [bare, names]
    paragraphs = re.split(r"\n{2,}", "\n".join(lines).strip("\n"))
    if len(paragraphs) == 2 and paragraphs[0].count("\n") < min(3, paragraphs[1].count("\n")):
        readings.append(names[paragraphs[0].count("\n") + 1 :])
    # Last, a blank line is a class without a name.
    return [*readings, [_unquoted(line) for line in "\n".join(lines).rstrip("\n").split("\n")]]


def _unquoted(name: str) -> str:
    is_quoted = len(name) > 1 and name[0] == name[-1] and name[0] in "\"'"
    return name[1:-1].replace('""', '"').strip() if is_quoted else name


def _from_numbered(lines: list[str]) -> list[list[str]] | None:
    """Lines such as `0 person`, perhaps under a title."""
    matches = [_NUMBERED.fullmatch(line) for line in lines]
    title = next((at for at, match in enumerate(matches) if match and int(match[1]) < 2), None)
    if title is None or title > 4 or len(lines) - title < 2 or not all(matches[title:]):
        return None
    pairs = [(int(match[1]), _unquoted(match[2])) for match in matches[title:] if match]
    # Names may start with numbers too: "1 euro", "2 euros", "5 euros".
    return [*_by_number(pairs), lines] if len(dict(pairs)) == len(pairs) else None


def _from_table(content: str) -> list[list[str]] | None:
    """A CSV file with a column of names, and perhaps one of numbers."""
    number_columns = ("index", "id", "class_id", "label_id", "number")
    top = "\n".join(content.strip().split("\n")[:5])
    cells = (row.cells for mark in ",;\t|" for row in tables.split_rows(top, mark, strict=False))
    headers = ([tables.comparable(cell) for cell in row if cell] for row in cells)
    wanted = set(map(tables.comparable, _NAME_COLUMNS))
    if not any(len(header) > 1 and wanted.intersection(header) for header in headers):
        return None
    table = tables.named_table(content, (*_NAME_COLUMNS, *number_columns))
    if table is None:
        return None
    columns = dict(zip(table.header, zip(*(row.cells for row in table.rows))))
    name = next((column for column in _NAME_COLUMNS if column in columns), None)
    if name is None:
        return None
    if not any(columns[name]):
        raise InvalidValueError(f"the column {name!r} is empty")
    for column in (*number_columns, *_NAME_COLUMNS):
        numbers = columns.get(column, ())
        if column != name and numbers and all(re.fullmatch(r"\d{1,6}", x) for x in numbers):
            return _by_number(list(zip(map(int, numbers), columns[name])))
    return [list(columns[name])]
