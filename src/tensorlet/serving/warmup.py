"""Runs a version before clients reach it, which compiles it and shows whether it works."""

import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from tensorlet.core import dtypes, proto
from tensorlet.core.errors import Error, InvalidArgumentError, UnimplementedError
from tensorlet.core.spec import Array
from tensorlet.formats.records import read_records
from tensorlet.models.signatures import TensorSpec
from tensorlet.serving import batching, messages, proto_requests
from tensorlet.serving.config import Settings
from tensorlet.serving.servable import Endpoint, Job, Servable

RECORDED_REQUESTS = "assets.extra/tf_serving_warmup_requests"

_MOST_RECORDS = 1000
_SECONDS_PER_RECORD = 600
_SECONDS_PER_SIGNATURE = 5
"""A made-up number may keep a loop going for ever."""
_OPEN_LENGTH = 32


def warm_up(servable: Servable, path: Path, settings: Settings) -> None:
    if (path / RECORDED_REQUESTS).is_file():
        _replay(servable, path / RECORDED_REQUESTS, settings)
    refusals = {}
    for name, endpoint in servable.endpoints.items():
        try:
            _run_on_zeros(endpoint, settings)
        except UnimplementedError as error:
            refusals[name] = error
        except Error:
            continue  # Zeros do not suit every model.
    if servable.default_name in refusals or len(refusals) == len(servable.endpoints):
        raise refusals.get(servable.default_name) or refusals.popitem()[1]
    servable.model.reset()


def _replay(servable: Servable, path: Path, settings: Settings) -> None:
    for index, record in enumerate(islice(read_records(path), _MOST_RECORDS)):
        try:
            for job in _jobs_of(servable, record, settings):
                job.answer(time.monotonic() + _SECONDS_PER_RECORD)
        except Error as error:
            raise error.within(f"{path}, record {index}") from None


def _jobs_of(servable: Servable, record: bytes, settings: Settings) -> Iterator[Job]:
    log = proto.coerce(messages.PredictionLog, record)
    match log.WhichOneof("log_type"):
        case "predict_log":
            yield proto_requests.predict(servable, log.predict_log.request, settings.max_body)
        case "classify_log":
            yield proto_requests.classify(servable, log.classify_log.request)
        case "regress_log":
            yield proto_requests.regress(servable, log.regress_log.request)
        case "multi_inference_log":
            whole = log.multi_inference_log.request
            for index in range(len(whole.tasks)):
                yield proto_requests.task(servable, whole, index)
        case _:
            raise InvalidArgumentError("it holds no request of a known kind")


def _run_on_zeros(endpoint: Endpoint, settings: Settings) -> None:
    # A model that may write files must not be run for nothing.
    if settings.load_options.get("allow_files"):
        return
    deadline = time.monotonic() + _SECONDS_PER_SIGNATURE
    specs = {key: endpoint.signature.inputs[key] for key in endpoint.required_inputs}
    if any(x.layout != "dense" for x in (*specs.values(), *endpoint.signature.outputs.values())):
        return
    is_batched = settings.max_batch > 1 and endpoint.takes_batches
    for rows in batching.batch_sizes(settings.max_batch) if is_batched else [1]:
        inputs = {key: _zeros(spec, rows) for key, spec in specs.items()}
        Job(endpoint, inputs, reply=dict).results(deadline)


def _zeros(spec: TensorSpec, rows: int) -> Array:
    dims = (None,) if spec.shape.dims is None else spec.shape.dims
    open_lengths = [rows, *[_OPEN_LENGTH] * len(dims)]
    shape = [length if dim is None else dim for dim, length in zip(dims, open_lengths)]
    if spec.dtype is dtypes.string:
        return np.full(shape, b"", object)
    return np.zeros(shape, spec.dtype.dtype)
