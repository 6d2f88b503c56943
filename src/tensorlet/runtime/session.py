"""Runs parts of a graph, and holds the state of its variables and tables."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from tensorlet.core import dispatch, nest
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.errors import FailedPreconditionError, InvalidTypeError
from tensorlet.core.indexed_slices import IndexedSlices, IndexedSlicesValue
from tensorlet.core.resources import Lock
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.runtime import devices
from tensorlet.runtime.program import Program
from tensorlet.runtime.requests import Feed, fetched, find_feeds, find_target, read_config
from tensorlet.runtime.runtime import FilePolicy, Runtime

if TYPE_CHECKING:
    from tensorlet.runtime.partial import PartialRun

MAX_PROGRAMS = 256
"""How many combinations of feeds and fetches a session keeps ready; the oldest goes first."""


@dataclass(frozen=True, slots=True)
class _Request:
    program: Program
    feeds: list[Feed]
    has_value: list[bool]
    """For each fetch, whether it is a tensor."""


class Session:
    """Runs a graph, also the nodes that are added later. Many threads may share one.

    `config` is a ConfigProto, or a dict or JSON text with its fields. Of those,
    `intra_op_parallelism_threads` stands in for `threads`, and `operation_timeout_in_ms` for the
    `timeout` of each run.

    With `device`, every run uses that device, wherever the nodes were placed. `precision` is as
    for `tl.load`.
    """

    def __init__(
        self,
        graph: Graph | None = None,
        *,
        config: Any = None,
        threads: int | None = None,
        engine: str = "auto",
        max_memory: int | None = None,
        files: FilePolicy | None = None,
        device: str | None = None,
        precision: str = "float32",
    ) -> None:
        if graph is None and dispatch.state.graphs:
            graph = dispatch.state.graphs[-1]
        if not isinstance(graph, Graph):
            raise InvalidTypeError(f"a Session needs a tl.Graph, not {type(graph).__name__}")
        self.graph = graph
        self._timeout: float | None = None
        if config is not None:
            config = read_config(config)
            if threads is None and config.intra_op_parallelism_threads > 0:
                threads = config.intra_op_parallelism_threads
            if config.operation_timeout_in_ms > 0:
                self._timeout = config.operation_timeout_in_ms / 1000
        self.runtime = Runtime(
            threads=threads,
            engine=engine,
            max_memory=max_memory,
            files=files,
            device=device,
            precision=precision,
        )
        self._requests: dict[Hashable, _Request] = {}
        self._lock = Lock()
        self._is_closed = False

    @property
    def threads(self) -> int:
        """The most threads that one run uses."""
        return self.runtime.threads

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        *,
        targets: Iterable[Any] = (),
        timeout: float | None = None,
    ) -> Any:
        """Computes `fetches`, and returns their values in the same nesting.

        Tensors and operations may be given by name. An operation stands for its first output, or
        gives None if it has none. `targets` run too, for their effects. `timeout` is in seconds.
        """
        is_single = isinstance(fetches, Output | str)
        flat = (fetches,) if is_single else tuple(nest.flatten(fetches))
        if not is_single and any(isinstance(item, IndexedSlices) for item in flat):
            spelt_out = nest.map_leaves(_with_sparse_parts, fetches)
            return self.run(spelt_out, feed_dict, targets=targets, timeout=timeout)
        if feed_dict is None:
            feed_dict = {}
        elif type(feed_dict) is not dict and not isinstance(feed_dict, Mapping):
            raise InvalidTypeError(f"feed_dict must be a dict, not {type(feed_dict).__name__}")
        if isinstance(targets, str | Operation | Output):
            targets = (targets,)
        key = (flat, tuple(feed_dict), tuple(targets))
        try:
            request = self._requests[key]
        except (KeyError, TypeError):
            request = None
        if request is None:
            request = self._prepare(*key)

        arrays = [feed.convert(value) for feed, value in zip(request.feeds, feed_dict.values())]
        results = request.program.run(arrays, self._timeout if timeout is None else timeout)
        if is_single:
            return results[0] if results else None
        values = iter(results)
        return nest.pack_as(fetches, [next(values) if has else None for has in request.has_value])

    def runner(self) -> "Runner":
        """Starts a run that is described step by step."""
        return Runner(self)

    def partial(self, feeds: Any, fetches: Any) -> "PartialRun":
        """Starts a run that takes `feeds` and gives `fetches` a few at a time."""
        from tensorlet.runtime.partial import PartialRun

        self.check_open()
        return PartialRun(self.graph, self.runtime, self.check_open, feeds, fetches, self._timeout)

    def list_devices(self) -> list[devices.Device]:
        return devices.list_devices()

    def close(self) -> None:
        """Frees the plans. The session cannot run after this."""
        with self._lock:
            self._is_closed = True
            self._requests.clear()

    def check_open(self) -> None:
        if self._is_closed:
            raise FailedPreconditionError("the session is closed")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepare(
        self, fetches: Sequence[Any], feed_keys: Sequence[Any], targets: Sequence[Any]
    ) -> _Request:
        self.check_open()
        items = [fetched(self.graph, fetch) for fetch in fetches]
        feeds = find_feeds(self.graph, feed_keys)
        nodes = [item for item in items if isinstance(item, Operation)]
        nodes += [find_target(self.graph, target) for target in targets]
        outputs = [item for item in items if isinstance(item, Output)]
        body = Body(self.graph, [feed.tensor for feed in feeds], outputs, nodes)
        has_value = [isinstance(item, Output) for item in items]
        request = _Request(self.runtime.prepare(body), feeds, has_value)
        with self._lock:
            request = self._requests.setdefault((fetches, feed_keys, targets), request)
            if len(self._requests) > MAX_PROGRAMS:
                del self._requests[next(iter(self._requests))]
        return request

    def __getstate__(self) -> dict[str, Any]:
        runtime = self.runtime
        settings = ("threads", "engine", "precision", "max_memory", "files", "resources")
        kept = {name: getattr(runtime, name) for name in settings}
        kept["device"] = None if runtime.follows_nodes else runtime.device
        return {**vars(self), "runtime": kept, "_requests": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, runtime=Runtime(**state["runtime"]))


class Runner:
    """One run, described by chained calls: `runner.feed(x, 3).fetch(y).run()`."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._feeds: dict[Output, Any] = {}
        self._fetches: list[Output | Operation] = []
        self._targets: list[Operation] = []

    def feed(self, tensor: Any, value: Any) -> Self:
        (feed,) = find_feeds(self._session.graph, [tensor])
        self._feeds[feed.tensor] = value
        return self

    def fetch(self, *tensors: Any) -> Self:
        self._fetches += [fetched(self._session.graph, tensor) for tensor in tensors]
        return self

    def add_target(self, *operations: Any) -> Self:
        self._targets += [find_target(self._session.graph, op) for op in operations]
        return self

    def run(self, *, timeout: float | None = None) -> list[Any]:
        """The values of the fetches, in their order."""
        return self._session.run(self._fetches, self._feeds, targets=self._targets, timeout=timeout)


def _with_sparse_parts(fetch: Any) -> Any:
    return IndexedSlicesValue(*fetch.parts) if isinstance(fetch, IndexedSlices) else fetch
