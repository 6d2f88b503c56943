"""Event files, which TensorBoard reads."""

import contextlib
import io
import itertools
import operator
import os
import platform
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from tensorlet.core import dtypes, proto, shapes
from tensorlet.core.errors import InvalidTypeError, InvalidValueError, NotFoundError
from tensorlet.core.resources import Lock
from tensorlet.formats import files, records, tensor_proto

_FILE_VERSION = "brain.Event:2"
_HISTOGRAM_BUCKETS = 30

_writer_numbers = itertools.count()


class FileWriter:
    """Writes a new event file in `logdir`. Each event reaches the file at once."""

    def __init__(self, logdir: files.PathLike) -> None:
        folder = files.as_path(logdir)
        with files.reporting(folder):
            folder.mkdir(parents=True, exist_ok=True)
        unique = f"{platform.node()}.{os.getpid()}.{next(_writer_numbers):06d}"
        self.path = folder / f"events.out.tfevents.{int(time.time())}.{unique}"
        self._records = records.TFRecordWriter(self.path)
        self._lock = Lock()
        self._add(file_version=_FILE_VERSION)

    def add_event(self, event: Any) -> None:
        data = proto.coerce(proto.Event, event).SerializeToString()
        with self._lock:
            self._records.write(data)
            self._records.flush()

    def add_graph(self, graph: Any) -> None:
        """Takes a Graph or a GraphDef."""
        graph_def = graph.as_graph_def() if hasattr(graph, "as_graph_def") else graph
        self._add(graph_def=proto.coerce(proto.GraphDef, graph_def).SerializeToString())

    def scalar(self, tag: str, value: Any, step: int = 0) -> None:
        number = _numbers(tag, value)
        if number.size != 1:
            raise InvalidValueError(f"the scalar {tag!r} must be one number, not {number.size}")
        self._add_value(tag, step, simple_value=number.item())

    def histogram(self, tag: str, value: Any, step: int = 0) -> None:
        self._add_value(tag, step, histo=_histogram(tag, _numbers(tag, value).ravel()))

    def image(self, tag: str, value: Any, step: int = 0) -> None:
        """Takes [height, width], with channels last and a batch first if there are any.

        Floats run from 0 to 1, and integers from 0 to 255.
        """
        batch = _pixels(tag, value)
        for index, pixels in enumerate(batch):
            self._add_value(tag if len(batch) == 1 else f"{tag}/{index}", step, image=_png(pixels))

    def text(self, tag: str, value: Any, step: int = 0) -> None:
        """Takes a string, or a list or table of them. TensorBoard shows it as Markdown."""
        tensor = tensor_proto.encode_tensor(value, dtypes.string)
        metadata = {"plugin_data": {"plugin_name": "text"}}
        self._add_value(tag, step, tensor=tensor, metadata=metadata)

    def flush(self) -> None:
        with self._lock:
            self._records.flush()

    def close(self) -> None:
        with self._lock:
            self._records.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def _add_value(self, tag: str, step: int, **fields: Any) -> None:
        try:
            summary = proto.Summary(value=[{"tag": tag, **fields}])
            self._add(step=operator.index(step), summary=summary)
        except (TypeError, ValueError):
            raise InvalidTypeError(
                f"the tag must be a str and the step an int64, but they are {tag!r} and {step!r}"
            ) from None

    def _add(self, **fields: Any) -> None:
        self.add_event(proto.Event(wall_time=time.time(), **fields))


def _numbers(tag: str, value: Any) -> tensor_proto.Array:
    try:
        return np.asarray(value).astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        raise InvalidTypeError(f"the value of {tag!r} must be an array of real numbers") from None


def _histogram(tag: str, values: tensor_proto.Array) -> Any:
    if not np.isfinite(values).all():
        raise InvalidValueError(f"the histogram {tag!r} cannot hold NaN or infinity")
    if not values.size:
        return proto.HistogramProto(bucket_limit=[0], bucket=[0])
    low, high = values.min(), values.max()
    limits = np.unique(np.linspace(low, high, _HISTOGRAM_BUCKETS + 1)[1:])
    return proto.HistogramProto(
        min=low,
        max=high,
        num=values.size,
        sum=values.sum(),
        sum_squares=values @ values,
        bucket_limit=limits.tolist(),
        bucket=np.bincount(np.searchsorted(limits, values), minlength=len(limits)).tolist(),
    )


def _pixels(tag: str, value: Any) -> tensor_proto.Array:
    """As uint8 [batch, height, width, channels]."""
    pixels = _numbers(tag, value)
    given_shape = shapes.describe(pixels.shape)
    if np.asarray(value).dtype.kind not in "iu":
        pixels = np.rint(np.nan_to_num(pixels).clip(0, 1) * 255)
    if pixels.ndim == 2:
        pixels = pixels[..., None]
    if pixels.ndim == 3:
        pixels = pixels[None]
    if pixels.ndim != 4 or not pixels.size or pixels.shape[-1] > 4:
        raise InvalidValueError(
            f"the image {tag!r} must be [height, width, 1 to 4 channels], not {given_shape}"
        )
    return pixels.clip(0, 255).astype(np.uint8)


def _png(pixels: tensor_proto.Array) -> Any:
    from PIL import Image

    height, width, channels = pixels.shape
    encoded = io.BytesIO()
    Image.fromarray(pixels[..., 0] if channels == 1 else pixels).save(encoded, "PNG")
    return proto.Summary.Image(
        height=height, width=width, colorspace=channels, encoded_image_string=encoded.getvalue()
    )


def read_events(path: files.PathLike) -> Iterator[Any]:
    """The `Event`s of a file, or of a folder's event files from oldest to newest."""
    path = files.as_path(path)
    paths = sorted(path.glob("*tfevents*")) if path.is_dir() else [path]
    if not paths:
        raise NotFoundError(f"{path} holds no event file")
    streams = [_events_of(file, records.read_records(file)) for file in paths]
    return itertools.chain.from_iterable(streams)


def _events_of(path: Path, stream: Iterator[bytes]) -> Iterator[Any]:
    # The writer may be in the middle of the last record.
    with contextlib.suppress(records.CutOffError), files.parsing(path):
        for record in stream:
            yield proto.coerce(proto.Event, record)
