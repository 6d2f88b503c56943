"""`tf.summary`: event files for TensorBoard."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from tensorlet.compat._default_graph import add_to_collection, get_collection
from tensorlet.compat._graphs import GraphKeys
from tensorlet.compat._python_calls import numpy_function
from tensorlet.core import dtypes, proto
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.formats import events
from tensorlet.formats.tensor_proto import encode_tensor


class _Defaults(threading.local):
    writer: "SummaryWriter | None" = None
    step: Any = None
    condition: Any = True


_defaults = _Defaults()


@contextmanager
def _changed(result: Any, **settings: Any) -> Iterator[Any]:
    before = dict(vars(_defaults))
    vars(_defaults).update(settings)
    try:
        yield result
    finally:
        vars(_defaults).clear()
        vars(_defaults).update(before)


class SummaryWriter(events.FileWriter):
    def as_default(self, step: Any = None) -> AbstractContextManager["SummaryWriter"]:
        return _changed(self, writer=self, step=_defaults.step if step is None else step)

    def set_as_default(self, step: Any = None) -> None:
        _defaults.writer, _defaults.step = self, _defaults.step if step is None else step


def create_file_writer(logdir: Any, *buffering: Any, **more_buffering: Any) -> SummaryWriter:
    return SummaryWriter(logdir)


def record_if(condition: Any) -> AbstractContextManager[None]:
    return _changed(None, condition=condition)


def should_record_summaries() -> Any:
    condition = _defaults.condition
    return _defaults.writer is not None and (condition() if callable(condition) else condition)


def get_step() -> Any:
    return _defaults.step


def set_step(step: Any) -> None:
    _defaults.step = step


def flush(writer: Any = None) -> None:
    """Each event has reached its file already."""


def _write(method: Callable[..., None], name: str, data: Any, step: Any) -> Any:
    writer, step = _defaults.writer, _defaults.step if step is None else step
    if writer is None:
        return convert(False)
    if step is None:
        raise InvalidValueError(f"the summary {name!r} has no step; pass step=")

    def on_arrays(is_wanted: Any, value: Any, number: Any) -> Any:
        if is_wanted:
            method(writer, name, value, int(number))
        return is_wanted

    return numpy_function(on_arrays, [should_record_summaries(), convert(data), step], dtypes.bool)


def scalar(name: str, data: Any, step: Any = None, description: str | None = None) -> Any:
    return _write(SummaryWriter.scalar, name, data, step)


def histogram(
    name: str, data: Any, step: Any = None, buckets: Any = None, description: str | None = None
) -> Any:
    return _write(SummaryWriter.histogram, name, data, step)


def image(
    name: str, data: Any, step: Any = None, max_outputs: int = 3, description: str | None = None
) -> Any:
    return _write(SummaryWriter.image, name, convert(data)[:max_outputs], step)


def text(name: str, data: Any, step: Any = None, description: str | None = None) -> Any:
    return _write(SummaryWriter.text, name, data, step)


def summary_scope(name: str, *context: Any) -> AbstractContextManager[tuple[str, str]]:
    return nullcontext((name, name))


def write(tag: str, tensor: Any, step: Any = None, metadata: Any = None, name: Any = None) -> Any:
    dtype = convert(tensor).dtype

    def add(writer: SummaryWriter, tag: str, value: Any, step: int) -> None:
        writer._add_value(tag, step, tensor=encode_tensor(value, dtype), metadata=metadata)

    return _write(add, tag, tensor, step)


class FileWriter(events.FileWriter):
    """TensorFlow 1's, which takes the summaries that a session has computed."""

    def __init__(self, logdir: Any, graph: Any = None, *buffering: Any, **more: Any) -> None:
        super().__init__(logdir)
        if graph is not None:
            self.add_graph(graph)

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        self._add(summary=proto.coerce(proto.Summary, summary), step=int(global_step or 0))


def _collected(summary: Any, collections: Any) -> Any:
    for key in [GraphKeys.SUMMARIES] if collections is None else collections:
        add_to_collection(key, summary)
    return summary


def scalar_v1(name: str, tensor: Any, collections: Any = None) -> Any:
    return _collected(raw.ScalarSummary(name, tensor), collections)


def histogram_v1(name: str, values: Any, collections: Any = None) -> Any:
    return _collected(raw.HistogramSummary(name, values), collections)


def merge(inputs: Any, collections: Any = ()) -> Any:
    return _collected(raw.MergeSummary(list(inputs)), collections)


def merge_all(key: str = GraphKeys.SUMMARIES, scope: str | None = None) -> Any:
    summaries = get_collection(key, scope)
    return merge(summaries) if summaries else None
