"""TensorFlow 1's Session."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, Self

import numpy as np

from tensorlet.compat import _config
from tensorlet.compat._default_graph import get_default_graph
from tensorlet.compat._graphs import Graph, defaults
from tensorlet.compat._unavailable import refuse
from tensorlet.core import dtypes, nest
from tensorlet.core.errors import (
    FailedPreconditionError,
    InvalidTypeError,
    InvalidValueError,
    NotFoundError,
)
from tensorlet.eager.tensor import Concrete
from tensorlet.graph import graph as graphs
from tensorlet.graph.operation import Operation, Output
from tensorlet.lite.errors import also
from tensorlet.models.objects.tensors import unwrapped
from tensorlet.runtime import session
from tensorlet.runtime.requests import read_config


class Session(session.Session):
    """Runs a graph. A `with` block makes it and its graph the default ones, and closes it."""

    graph: Graph

    def __init__(self, target: str = "", graph: Any = None, config: Any = None) -> None:
        if not isinstance(target, str | bytes):
            raise InvalidTypeError("the first argument is a server's address; use graph= instead")
        if target:
            refuse(f"sessions on a server, such as {target!r}", "Leave out the target.")
        if graph is not None and not isinstance(graph, graphs.Graph):
            raise InvalidTypeError(f"graph must be a tf.Graph, not a {type(graph).__name__}")
        sets_threads = config is not None and read_config(config).intra_op_parallelism_threads
        super().__init__(
            get_default_graph() if graph is None else Graph.adopt(graph),
            config=config,
            threads=None if sets_threads else _config.settings.threads,
        )
        self._blocks = ExitStack()

    @property
    def graph_def(self) -> Any:
        return self.graph.as_graph_def()

    def run(  # type: ignore[override]
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: Any = None,
        run_metadata: Any = None,
    ) -> Any:
        """Computes `fetches`. An operation gives None, and a scalar a NumPy scalar or bytes."""
        try:
            self.check_open()
        except FailedPreconditionError as error:
            raise also(RuntimeError, error) from None
        items = [self._fetched(item) for item in nest.flatten(fetches)]
        values = super().run(
            [item for item in items if isinstance(item, Output)],
            dict(self._feeds(feed_dict or {})),
            targets=[item for item in items if isinstance(item, Operation)],
            timeout=getattr(options, "timeout_in_ms", 0) / 1000 or None,
        )
        remaining = iter(values)

        def result(item: Any) -> Any:
            if isinstance(item, Operation):
                return None
            return unwrapped(next(remaining) if isinstance(item, Output) else np.array(item))

        return nest.pack_as(fetches, map(result, items))

    def make_callable(self, fetches: Any, feed_list: Sequence[Any] = ()) -> Callable[..., Any]:
        return lambda *values: self.run(fetches, dict(zip(feed_list or (), values, strict=True)))

    def list_devices(self) -> list[Any]:
        return _config.list_logical_devices()

    @contextmanager
    def as_default(self) -> Iterator[Self]:
        """Within this block, `eval` and `run` use this session. Leaving does not close it."""
        sessions = defaults.sessions
        sessions.append(self)
        try:
            yield self
        finally:
            # Interactive sessions may be closed in any order.
            del sessions[-1 - sessions[::-1].index(self)]

    def __enter__(self) -> Self:
        self._blocks.enter_context(self.graph.as_default())
        return self._blocks.enter_context(self.as_default())

    def __exit__(self, *_: object) -> None:
        self._blocks.close()
        self.close()

    def _fetched(self, item: Any) -> Any:
        # TensorFlow 1 code that never disables eager execution fetches values that are ready.
        if isinstance(item, Concrete):
            return item
        try:
            return self.graph.as_graph_element(item)
        except NotFoundError as error:
            raise also(ValueError, error) from None

    def _feeds(self, feed_dict: Mapping[Any, Any]) -> Iterator[tuple[Output, Any]]:
        if not isinstance(feed_dict, Mapping):
            raise InvalidTypeError(f"feed_dict must be a dict, not {type(feed_dict).__name__}")
        pending = list(feed_dict.items())
        for key, value in pending:
            if isinstance(key, tuple):
                pending += zip(key, value, strict=True)
                continue
            try:
                tensor = self.graph.as_graph_element(key, allow_operation=False)
            except (NotFoundError, InvalidValueError) as error:
                raise also(TypeError, error.within("feed_dict")) from None
            yield tensor, _cast(value, tensor)


def _cast(value: Any, tensor: Output) -> Any:
    """TensorFlow casts whatever numbers it is fed, even floats to integers."""
    if tensor.dtype is dtypes.string or isinstance(value, Output):
        return value
    try:
        return np.asarray(value, tensor.dtype.dtype)
    except (ValueError, TypeError, OverflowError) as error:
        raise InvalidValueError(f"the value for {tensor.name!r}: {error}") from None


class InteractiveSession(Session):
    """A session that is the default one until it is closed."""

    def __init__(self, target: str = "", graph: Any = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        if graph is not None:
            self._blocks.enter_context(self.graph.as_default())
        self._blocks.enter_context(self.as_default())

    def close(self) -> None:
        self._blocks.close()
        super().close()


def get_default_session() -> Session | None:
    return defaults.sessions[-1] if defaults.sessions else None
