"""Writes results to a file of the kind that its suffix names."""

import csv
import io
import json
import math
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tensorlet.cli import terminal
from tensorlet.cli.outputs import detections, plain
from tensorlet.cli.outputs.detections import Detection
from tensorlet.cli.outputs.ranking import Ranking
from tensorlet.core.errors import InvalidValueError, NotFoundError, listing, printable
from tensorlet.core.spec import Array
from tensorlet.formats.files import write_whole
from tensorlet.inputs.ports import Port, describe

_IMAGES = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".bmp": "BMP", ".webp": "WEBP"}
_SUFFIXES = (".npz", ".npy", ".json", ".csv", *_IMAGES)
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n")


@dataclass(frozen=True)
class Outcome:
    results: Mapping[str, Any]
    ports: Mapping[str, Port]
    rankings: Mapping[str, Ranking]
    detections: Sequence[Detection] | None = None
    image: Any = None
    """The input that the detections are of."""


def check_destination(path: Path) -> None:
    """Fails before the run rather than after it."""
    if path.suffix.lower() not in _SUFFIXES:
        raise InvalidValueError(f"--save {path}: the name must end in one of {listing(_SUFFIXES)}")
    if not path.parent.is_dir():
        raise NotFoundError(f"--save {path}: the folder {path.parent} does not exist")


def save(path: Path, outcome: Outcome) -> None:
    suffix = path.suffix.lower()
    if suffix in _IMAGES:
        content = _image(outcome, _IMAGES[suffix])
    elif suffix == ".json":
        content = json.dumps(plain.plain_results(outcome.results, outcome.rankings)).encode()
    elif suffix == ".csv":
        content = _csv(_ranking_rows(outcome) if outcome.rankings else _result_rows(outcome))
    else:
        content = (_npz if suffix == ".npz" else _only_npy)(_dense(outcome.results))
    with write_whole(path) as file:
        file.write(content)
    terminal.note(f"Wrote {path}")


def _dense(results: Mapping[str, Any]) -> dict[str, Array]:
    """Each component of a sparse or ragged result gets a name of its own."""
    arrays: dict[str, Array] = {}
    for key, result in results.items():
        if isinstance(result, tuple):
            arrays |= {f"{key}.{index}": part for index, part in enumerate(result)}
        else:
            arrays[key] = result
    return arrays


def _npy(array: Array) -> bytes:
    """Strings and NumPy's missing dtypes take forms that `np.load` reads without pickle."""
    if array.dtype == object:
        plain.plain(array)  # It refuses a handle.
        array = array.astype(bytes)
    elif array.dtype.kind == "V":
        array = array.astype(np.float32)
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=False)
    return stream.getvalue()


def _only_npy(arrays: Mapping[str, Array]) -> bytes:
    if len(arrays) != 1:
        raise InvalidValueError(
            f"a .npy file holds one array: save a .npz, or give --output from {listing(arrays)}"
        )
    return _npy(*arrays.values())


def _npz(arrays: Mapping[str, Array]) -> bytes:
    # np.savez takes the names as keywords, and so cannot store one called "file".
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for key, array in arrays.items():
            archive.writestr(f"{key}.npy", _npy(array))
    return stream.getvalue()


def _result_rows(outcome: Outcome) -> Iterator[list[Any]]:
    """One row for each item of the batch, or just one if the results share no first axis."""
    arrays = _dense(outcome.results)
    lengths = {array.shape[:1] for array in arrays.values()}
    if len(lengths) != 1 or () in lengths:
        arrays = {key: array[None] for key, array in arrays.items()}
    header = []
    for key, array in arrays.items():
        width = math.prod(array.shape[1:])
        header += [key] if width == 1 else [f"{key}[{index}]" for index in range(width)]
    yield header
    for items in zip(*(array[:, None] for array in arrays.values())):
        yield [cell for item in items for cell in item.ravel()]


def _ranking_rows(outcome: Outcome) -> Iterator[list[Any]]:
    yield ["output", "row", "rank", "index", "label", "score"]
    for key, ranking in outcome.rankings.items():
        for row, choices in enumerate(ranking):
            for rank, choice in enumerate(choices, start=1):
                yield [key, row, rank, choice.index, choice.label, np.float32(choice.score)]


def _csv(rows: Iterator[list[Any]]) -> bytes:
    stream = io.StringIO()
    csv.writer(stream).writerows(map(_cell, row) for row in rows)
    content = stream.getvalue()
    # Without the mark, Excel reads the file in the system's old code page.
    return content.encode("ascii" if content.isascii() else "utf-8-sig")


def _cell(value: Any) -> Any:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return "" if value is None else str(value)


def _image(outcome: Outcome, format: str) -> bytes:
    from PIL import Image

    if outcome.detections is not None:
        image = detections.draw(outcome.image, outcome.detections)
    else:
        image = Image.fromarray(_pixels(outcome))
    stream = io.BytesIO()
    is_opaque = format in ("JPEG", "BMP") and image.mode == "RGBA"
    (image.convert("RGB") if is_opaque else image).save(stream, format)
    return stream.getvalue()


def _pixels(outcome: Outcome) -> Array:
    arrays = _dense(outcome.results)
    found = {key: x for key, array in arrays.items() if (x := _as_image(array)) is not None}
    if len(found) > 1:
        raise InvalidValueError(f"several outputs are images; give --output: {listing(found)}")
    if not found:
        there = ", ".join(f"{key!r} ({describe(array)})" for key, array in arrays.items())
        raise InvalidValueError(f"no output is one image, or a detector's boxes: {there}")
    ((key, pixels),) = found.items()
    if pixels.dtype == np.uint8:
        return pixels
    real = outcome.ports[key].real_values(pixels) if key in outcome.ports else pixels
    real = np.nan_to_num(real.astype(np.float32), posinf=0, neginf=0)
    low, high = _value_range(real)
    terminal.note(printable(f"{key}: {low:.4g} is drawn black, and {high:.4g} white"))
    return np.rint((real - low) * (255 / (high - low))).clip(0, 255).astype(np.uint8)


def _as_image(array: Array) -> Array | None:
    """[height, width] or [height, width, 3 or 4]."""
    pixels = array.squeeze()
    if array.dtype.kind not in "fiub" or not pixels.size:
        return None
    if pixels.ndim == 3 and pixels.shape[2] not in (3, 4) and pixels.shape[0] == 3:
        pixels = pixels.transpose(1, 2, 0)
    is_grey = pixels.ndim == 2 and array.ndim > 2
    return pixels if is_grey or (pixels.ndim == 3 and pixels.shape[2] in (3, 4)) else None


def _value_range(values: Array) -> tuple[float, float]:
    """The usual range that holds the values, give or take a network's overshoot; else their own."""
    least, most = float(values.min()), float(values.max())
    for low, high in (0, 1), (-1, 1), (0, 255):
        margin = (high - low) / 4
        if low - margin <= least and most <= high + margin and (high == 1 or most > 32):
            return low, high
    return least, most if most > least else least + 1
