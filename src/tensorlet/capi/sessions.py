"""TF_Session, and the older sessions whose tensors go by name."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count as count_from
from typing import Any

from tensorlet.capi import handles, host, importing, values
from tensorlet.capi.graphs import CGraph
from tensorlet.capi.handles import Handle
from tensorlet.capi.replay import Replay
from tensorlet.capi.shim.memory import WORD, Bytes, Words
from tensorlet.capi.shim.status import Buffer
from tensorlet.core import dtypes, proto
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    CancelledError,
    InvalidArgumentError,
    InvalidValueError,
    NotFoundError,
)
from tensorlet.core.properties import cached_property
from tensorlet.core.spec import Array
from tensorlet.graph.body import Body
from tensorlet.graph.copying import pruned_copy
from tensorlet.graph.operation import Operation, Output
from tensorlet.runtime.program import Program
from tensorlet.runtime.requests import find_feeds, find_target
from tensorlet.runtime.runtime import Runtime
from tensorlet.runtime.session import MAX_PROGRAMS

_MOST_FORMS = 1024
_FULL_TRACE = 3

_partial_runs: dict[str, tuple[bytes, Any]] = {}
"""By name, with the string that the client holds."""
_run_numbers = count_from()


class Options(Handle):
    c_name = "TF_SessionOptions"

    def __init__(self) -> None:
        self.target = ""
        self.config = proto.ConfigProto()

    @property
    def threads(self) -> int | None:
        if self.target:
            raise NotFoundError(f"sessions run only in this process, not at {self.target!r}")
        return max(self.config.intra_op_parallelism_threads, 0) or None


class _Request:
    """One combination of feeds, fetches and targets."""

    def __init__(self, runtime: Runtime, body: Body, timeout: float | None) -> None:
        if not (body.outputs or body.targets):
            raise InvalidArgumentError("a run needs at least one fetch or target")
        self._runtime, self._body, self.timeout = runtime, body, timeout
        self._feeds = find_feeds(body.graph, body.inputs)
        self.result_dtypes = bytes([y.dtype.enum for y in body.outputs])
        self.runners: dict[bytes, Callable[[list[Array]], list[Array]]] = {}
        """By the dtypes and shapes of the inputs."""

    def run_first(self, program: Program, form: bytes, arrays: list[Array]) -> list[Array]:
        results = program.run(arrays, self.timeout)
        if len(self.runners) >= _MOST_FORMS:
            self.runners.clear()
        replay = None if self.timeout else Replay.record(self._runtime, program, arrays)
        self.runners[form] = replay.run if replay else partial(program.run, timeout=self.timeout)
        return results

    def program_for(self, arrays: Sequence[Array], found: Sequence[DType]) -> Program:
        """Unlike its Python API, TensorFlow's C API lets a feed differ from its declared shape."""
        for x, dtype in zip(self._body.inputs, found):
            if dtype is not x.dtype:
                raise InvalidArgumentError(f"{x.name!r} takes {x.dtype}, but is fed {dtype}")
        try:
            for feed, array in zip(self._feeds, arrays):
                if feed.tensor.dtype.kind != "handle":
                    feed.convert(array)
        except InvalidValueError:
            return self._for_any_shapes
        return self._as_declared

    @cached_property
    def _as_declared(self) -> Program:
        return self._runtime.prepare(self._body, is_reused=True)

    @cached_property
    def _for_any_shapes(self) -> Program:
        return self._runtime.prepare(pruned_copy(self._body, keeps_specs=False), is_reused=True)


class CSession(Handle):
    c_name = "TF_Session"

    def __init__(self, graph: CGraph, options: Options, runtime: Runtime | None = None) -> None:
        self.owner = graph
        self.runtime = runtime or Runtime(threads=options.threads)
        self.timeout = _seconds(options.config.operation_timeout_in_ms)
        self.requests: dict[Any, _Request] = {}
        self.is_closed = False
        self.model: object = None
        """One that was loaded owns the files behind the graph."""
        graph.sessions.append(self)

    def check_open(self) -> None:
        if self.is_closed:
            raise CancelledError("the session has been closed")

    def forget_plans(self) -> None:
        self.requests = {}

    def add_request(
        self,
        key: Any,
        ends: tuple[Sequence[Output], Sequence[Output], Sequence[Operation]],
        run_options: bytes,
    ) -> _Request:
        self.check_open()
        timeout = _seconds(proto.coerce(proto.RunOptions, run_options).timeout_in_ms)
        request = _Request(self.runtime, Body(self.owner.graph, *ends), timeout or self.timeout)
        if len(self.requests) >= MAX_PROGRAMS:
            self.requests = dict(list(self.requests.items())[1:])
        return self.requests.setdefault(key, request)

    def release(self) -> bool:
        self.forget_plans()
        self.owner.sessions.remove(self)
        return self.owner.end_if_unused() or self.runtime.plan_bytes.total > 0


def _seconds(milliseconds: int) -> float | None:
    return milliseconds / 1000 if milliseconds > 0 else None


def run_session(
    status: int, address: int, key: bytes, form: bytes, arrays: list[Array], room: int
) -> tuple[list[Array], bytes] | None:
    """The Python half of TF_SessionRun."""
    try:
        try:
            request = handles.live[address].requests[key]  # type: ignore[attr-defined]
            run = request.runners[form]
        except (KeyError, AttributeError):
            run = None
        if run is not None:
            return run(arrays), request.result_dtypes
        request, program = _prepare(CSession.at(address), key, form, arrays)
        return request.run_first(program, form, arrays), request.result_dtypes
    except Exception as failure:
        host.report(status, failure)
        return None


def _prepare(
    session: CSession, key: bytes, form: bytes, arrays: list[Array]
) -> tuple[_Request, Program]:
    """The key has three counted arrays, and then the RunOptions."""
    graph = session.owner
    with graph.lock:
        request = session.requests.get(key)
        if request is None:
            parts, rest = [], key
            for item_size in (2 * WORD, 2 * WORD, WORD):
                end = WORD + item_size * int.from_bytes(rest[:WORD], "little")
                parts.append(rest[WORD:end])
                rest = rest[end:]
            targets = graph.operations([x for (x,) in struct.iter_unpack("<q", parts[2])])
            ends = graph.outputs_in(parts[0]), graph.outputs_in(parts[1]), targets
            request = session.add_request(key, ends, rest)
        return request, request.program_for(arrays, dtypes_in(form))


def dtypes_in(form: bytes) -> list[DType]:
    """For each tensor, a form has the dtype, the rank and the lengths."""
    found, place = [], 0
    while place < len(form):
        enum, rank = struct.unpack_from("<ii", form, place)
        found.append(dtypes.as_dtype(enum))
        place += WORD * (1 + rank)
    return found


def TF_NewSessionOptions() -> Options:
    return Options()


def TF_SetTarget(options: Options, target: str) -> None:
    options.target = target


def TF_SetConfig(options: Options, data: Bytes, size: int) -> None:
    options.config = values.parse(proto.ConfigProto, data, size)


def TF_CreateConfig(uses_xla: bool, grows_gpu_memory: bool, cpu_count: int) -> int:
    config = proto.ConfigProto(device_count={"CPU": cpu_count})
    config.graph_options.optimizer_options.global_jit_level = 1 if uses_xla else -1
    config.gpu_options.allow_growth = grows_gpu_memory
    return values.new_buffer(config)


def TF_CreateRunOptions(traces: bool) -> int:
    return values.new_buffer(proto.RunOptions(trace_level=_FULL_TRACE * traces))


def TF_NewSession(graph: CGraph, options: Options | None) -> CSession:
    return CSession(graph, options or Options())


def TF_LoadSessionFromSavedModel(
    options: Options | None,
    run_options: int,
    folder: str,
    tags: Words,
    tag_count: int,
    graph: CGraph,
    meta_graph: Buffer,
) -> CSession:
    from tensorlet.models.model import load

    options = options or Options()
    with graph.lock:
        if graph.graph.nodes:
            raise InvalidArgumentError("a model is loaded into an empty graph")
        model = load(folder, tags=values.texts_at(tags, tag_count), threads=options.threads)
        if meta_graph:
            values.fill(meta_graph, model.meta_graph_def)
        graph.graph = model.graph
    session = CSession(graph, options, model.session.runtime)
    # While it loads, a model reads only its own files. What runs after that is the client's choice.
    session.runtime.files = None
    session.model = model
    return session


def TF_CloseSession(session: CSession) -> None:
    session.is_closed = True
    session.forget_plans()


def _fed(tensors: Sequence[Output], addresses: Words) -> list[Array]:
    arrays = []
    for x, (array, dtype) in zip(tensors, map(values.array_at, addresses.read(len(tensors)))):
        if dtype is not x.dtype:
            raise InvalidArgumentError(f"{x.name!r} takes {x.dtype}, but is fed {dtype}")
        arrays.append(array)
    return arrays


def _give(results: Words, tensors: Sequence[Output], arrays: Sequence[Array]) -> None:
    results.write([values.new_tensor(array, y.dtype) for y, array in zip(tensors, arrays)])


def _set_up_partial(
    session: CSession, feeds: list[Output], fetches: list[Any], name: Words
) -> None:
    from tensorlet.runtime.partial import PartialRun

    session.check_open()
    graph, key = session.owner, f"partial run {next(_run_numbers)}"
    with graph.lock:
        run = PartialRun(
            graph.graph, session.runtime, session.check_open, feeds, fetches, session.timeout
        )
    _partial_runs[key] = key.encode(), run
    name[0] = values.address_of(_partial_runs[key][0])


def _run_partial(
    name: str,
    ends: tuple[Sequence[Output], Sequence[Output], Sequence[Operation]],
    tensors: Words,
    results: Words,
) -> None:
    feeds, fetches, targets = ends
    results.write([0] * len(fetches))
    if name not in _partial_runs:
        raise InvalidArgumentError(f"{name!r} is not the name of a partial run")
    fed = dict(zip(feeds, _fed(feeds, tensors)))
    _give(results, fetches, _partial_runs[name][1].run([*fetches, *targets], fed))


def TF_SessionPRunSetup(
    session: CSession,
    feeds: int,
    feed_count: int,
    fetches: int,
    fetch_count: int,
    targets: Words,
    target_count: int,
    name: Words,
) -> None:
    graph, name[0] = session.owner, 0
    wanted = [
        *graph.outputs_at(fetches, fetch_count),
        *graph.operations(targets.read(target_count)),
    ]
    _set_up_partial(session, graph.outputs_at(feeds, feed_count), wanted, name)


def TF_SessionPRun(
    session: CSession,
    name: str,
    feeds: int,
    tensors: Words,
    feed_count: int,
    fetches: int,
    results: Words,
    fetch_count: int,
    targets: Words,
    target_count: int,
) -> None:
    graph = session.owner
    inputs, outputs = graph.outputs_at(feeds, feed_count), graph.outputs_at(fetches, fetch_count)
    ends = inputs, outputs, graph.operations(targets.read(target_count))
    _run_partial(name, ends, tensors, results)


def TF_DeletePRunHandle(name: str | None) -> None:
    _partial_runs.pop(name or "", None)


def TF_NewDeprecatedSession(options: Options | None) -> CSession:
    graph = CGraph()
    session = CSession(graph, options or Options())
    graph.release()
    return session


TF_CloseDeprecatedSession = TF_CloseSession


def TF_ExtendGraph(session: CSession, data: Bytes, size: int) -> None:
    """Its nodes may read those of earlier calls by name."""
    graph_def, options = values.parse(proto.GraphDef, data, size), importing.Options()
    graph = session.owner.graph
    for text in {text for node in graph_def.node for text in node.input}:
        if text.removeprefix("^").partition(":")[0] in graph:
            is_control = text.startswith("^")
            options.input_map[text] = find_target(graph, text) if is_control else graph.output(text)
    importing.import_into(session.owner, graph_def, options)


def _named(session: CSession, *lists: tuple[Words, int]) -> Any:
    graph = session.owner.graph
    feeds, fetches, targets = (values.texts_at(*names) for names in lists)
    outputs = (tuple(map(graph.output, names)) for names in (feeds, fetches))
    return *outputs, tuple(find_target(graph, name) for name in targets)


def TF_Run(
    session: CSession,
    run_options: Buffer,
    feeds: Words,
    tensors: Words,
    feed_count: int,
    fetches: Words,
    results: Words,
    fetch_count: int,
    targets: Words,
    target_count: int,
    metadata: int,
) -> None:
    results.write([0] * fetch_count)
    ends = _named(session, (feeds, feed_count), (fetches, fetch_count), (targets, target_count))
    settings = run_options.data.take(run_options.length) if run_options else b""
    arrays = _fed(ends[0], tensors)
    with session.owner.lock:
        key = ends, settings
        request = session.requests.get(key) or session.add_request(key, ends, settings)
        program = request.program_for(arrays, [x.dtype for x in ends[0]])
    _give(results, ends[1], program.run(arrays, request.timeout))


def TF_PRunSetup(
    session: CSession,
    feeds: Words,
    feed_count: int,
    fetches: Words,
    fetch_count: int,
    targets: Words,
    target_count: int,
    name: Words,
) -> None:
    name[0] = 0
    ends = _named(session, (feeds, feed_count), (fetches, fetch_count), (targets, target_count))
    _set_up_partial(session, list(ends[0]), [*ends[1], *ends[2]], name)


def TF_PRun(
    session: CSession,
    name: str,
    feeds: Words,
    tensors: Words,
    feed_count: int,
    fetches: Words,
    results: Words,
    fetch_count: int,
    targets: Words,
    target_count: int,
) -> None:
    ends = _named(session, (feeds, feed_count), (fetches, fetch_count), (targets, target_count))
    _run_partial(name, ends, tensors, results)


def TF_Reset(options: Options, containers: Words, count: int) -> None:
    """Empties these containers, by default the nameless one, in every session, and closes all."""
    names = values.texts_at(containers, count) or [""]
    for session in list(handles.live.values()):
        if isinstance(session, CSession):
            TF_CloseSession(session)
            for name in names:
                session.runtime.resources.discard(name)
