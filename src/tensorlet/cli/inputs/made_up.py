"""Plausible values for the inputs that a user does not give."""

import base64
import io
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.cli import terminal
from tensorlet.cli.inputs.gathering import feeds_of, gather, report, with_shapes
from tensorlet.cli.options import Call
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    DeadlineExceededError,
    InvalidArgumentError,
    OutOfRangeError,
)
from tensorlet.core.spec import Array
from tensorlet.formats import wav
from tensorlet.formats.examples import encode_example
from tensorlet.inputs import examples, usage
from tensorlet.inputs.opened import Entry, Feed
from tensorlet.inputs.ports import Port
from tensorlet.inputs.values import Preparation, Value

HINT = "Made-up inputs may not suit this model: give real ones with --input, or try --shape."
TIMEOUT = 60
"""A made-up number may keep a loop going for ever."""

_OPEN_LENGTH = 64
_AUDIO_RATE = 16_000
_IMAGE_FORMATS = {"DecodeJpeg": "JPEG", "DecodeGif": "GIF", "DecodeBmp": "BMP"}
_WORDS = "the quick brown fox jumps over the lazy dog"


def complete_feed(entry: Entry, call: Call, preparation: Preparation) -> tuple[Feed, bool]:
    """The feed for one run, and whether any of it is made up."""
    entry = with_shapes(entry, call.shapes or [])
    values = gather(entry, call.inputs or [], preparation)
    missing = {port.key: port for port in entry.missing_inputs(list(values))}
    random = np.random.default_rng(0)
    for key, port in missing.items():
        values[key] = Value(_make_up(port, random))
        report(key, "made up", values[key])
    return feeds_of(values)[0], bool(missing)


def run_once(entry: Entry, call: Call) -> Feed:
    """Runs the entry, which compiles it, and returns the feed that it took."""
    feed, is_made_up = complete_feed(entry, call, Preparation())
    try:
        with terminal.working("Compiling"):
            entry.run(feed, timeout=TIMEOUT if is_made_up else None)
    except (InvalidArgumentError, DeadlineExceededError, OutOfRangeError) as error:
        error.message += f"\n{HINT}" if is_made_up else ""
        raise
    return feed


def _make_up(port: Port, random: np.random.Generator) -> Any:
    shape = _concrete_shape(replace(port, shape=usage.likely_shape(port)))
    if port.layout == "sparse":
        values = _numbers_or_words(port.dtype, (1,), random)
        return np.zeros((1, len(shape)), np.int64), values, np.array(shape, np.int64)
    if port.layout != "dense":
        inner = (1, *(dim or 1 for dim in (port.tensors[0].spec.shape or ())[1:]))
        splits = (np.array([0, 1], tensor.dtype.dtype) for tensor in port.tensors[1:])
        return _numbers_or_words(port.dtype, inner, random), *splits
    if port.dtype is dtypes.string:
        array = np.empty(shape, object)
        array.fill(_string(port, random))
        return array
    if port.quantization is not None or (port.dtype is dtypes.uint8 and len(shape) > 2):
        return random.integers(port.dtype.min, port.dtype.max, shape, port.dtype.dtype, True)
    if port.dtype.is_floating and not shape:
        return np.array(_setting(port.key.lower()), port.dtype.dtype)
    return _numbers_or_words(port.dtype, shape, random)


def _setting(name: str) -> float:
    """A lone number. One that seems to control dropout switches it off."""
    return 1 if "keep" in name else 0 if "drop" in name else 0.5


def _concrete_shape(port: Port) -> tuple[int, ...]:
    if port.shape is None:
        users = {use.op.type for use in port.tensors[0].consumers}
        return (1,) if any(name.startswith("ParseExample") for name in users) else ()
    defaults = [1, *[_OPEN_LENGTH] * len(port.shape)]
    if len(port.shape) == 4:
        defaults[3] = 3
    elif len(port.shape) == 3 and port.shape == (None, None, 3):
        defaults[0] = _OPEN_LENGTH
    elif port.dtype is dtypes.string:
        defaults = [1] * len(port.shape)
    return tuple(default if dim is None else dim for dim, default in zip(port.shape, defaults))


def _numbers_or_words(dtype: DType, shape: tuple[int, ...], random: np.random.Generator) -> Array:
    """Integers are small, as they may be indices or lengths."""
    if dtype is dtypes.string:
        return np.full(shape, _WORDS.encode(), object)
    if dtype.is_bool:
        return np.zeros(shape, bool)
    if not shape or (dtype.is_integer and len(shape) == 1):
        return np.ones(shape, dtype.dtype)
    values = random.integers(0, 2, shape) if dtype.is_integer else random.random(shape)
    return values.astype(dtype.dtype)


def _string(port: Port, random: np.random.Generator) -> bytes:
    if features := examples.features_of(port):
        return encode_example(
            {name: _numbers_or_words(x.dtype, (x.size,), random) for name, x in features.items()}
        )
    op_types = usage.op_types_after(port)
    if "DecodeWav" in op_types:
        return wav.encode(random.uniform(-0.5, 0.5, (_AUDIO_RATE, 1)), _AUDIO_RATE)
    if decoders := op_types & {*_IMAGE_FORMATS, "DecodePng", "DecodeImage"}:
        from PIL import Image

        pixels = random.integers(0, 256, (_OPEN_LENGTH, _OPEN_LENGTH, 3), np.uint8)
        stream = io.BytesIO()
        Image.fromarray(pixels).save(stream, _IMAGE_FORMATS.get(max(decoders), "PNG"))
        contents = stream.getvalue()
        return base64.urlsafe_b64encode(contents) if usage.takes_base64(port) else contents
    return b"1" if "StringToNumber" in op_types else _WORDS.encode()
