"""Results for a person to read."""

import shutil
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.cli import terminal
from tensorlet.cli.outputs.detections import Detection
from tensorlet.cli.outputs.ranking import Ranking
from tensorlet.core.errors import counted
from tensorlet.core.spec import Array
from tensorlet.inputs.ports import Port, describe

_MOST_VALUES = 200
_MOST_ROWS = 50
_LONGEST_STRING = 200


def print_results(results: Mapping[str, Any], ports: Mapping[str, Port]) -> None:
    is_cut_short = False
    for key, result in results.items():
        components = result if isinstance(result, tuple) else (result,)
        for index, array in enumerate(components):
            name = f"{key} (part {index})" if isinstance(result, tuple) else key
            quantization = ports[key].quantization
            stored = quantization is not None and array.dtype.kind in "iu"
            terminal.say(f"{name}: {describe(array)}" + (f" ({quantization})" if stored else ""))
            for line in _lines(array):
                terminal.say(f"  {line}" if line else "")
            is_cut_short |= array.size > _MOST_VALUES
    if is_cut_short:
        terminal.note("Long results are cut short; --json and --save FILE give every value.")


def _lines(array: Array) -> list[str]:
    text = np.array2string(
        array,
        max_line_width=shutil.get_terminal_size((100, 24)).columns - 2,
        precision=6,
        threshold=_MOST_VALUES,
        edgeitems=3 if array.squeeze().ndim < 3 else 2,
        formatter={"object": _quoted},
    )
    lines = text.split("\n")
    if array.size > _MOST_VALUES and array.dtype.kind in "fiu":
        lines.append(f"min {array.min():.6g}, mean {array.mean():.6g}, max {array.max():.6g}")
    return lines


def _quoted(item: Any) -> str:
    if not isinstance(item, bytes):
        return f"<{type(item).__name__}>"
    text = repr(item[:_LONGEST_STRING].decode(errors="backslashreplace"))
    return text if len(item) <= _LONGEST_STRING else f"{text}... ({len(item):,} bytes)"


def print_detections(detections: Sequence[Detection], min_score: float) -> None:
    terminal.say(f"{counted(len(detections), 'object')} with a score of {min_score:g} or more")
    rows = [(x.label, f"{x.score:.4f}", *(f"{edge:.3f}" for edge in x.box)) for x in detections]
    terminal.table(rows, ("label", "score", "top", "left", "bottom", "right"), right=range(1, 6))


def print_rankings(rankings: Mapping[str, Ranking]) -> None:
    for key, ranking in rankings.items():
        for number, choices in enumerate(ranking[:_MOST_ROWS]):
            terminal.say(key if len(ranking) == 1 else f"{key}, row {number}")
            rows = [
                (choice.index, f"{choice.score:.4f}", "")
                if choice.label is None
                else (choice.label, f"{choice.score:.4f}", f"(class {choice.index})")
                for choice in choices
            ]
            terminal.table(rows, right=[1])
        if len(ranking) > _MOST_ROWS:
            terminal.note(f"{key} has {len(ranking):,} rows; --json and --save FILE give them all.")
