"""Runs parts of a graph, and holds the state of its variables and tables."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Self

from tensorlet.core import nest, shapes
from tensorlet.core.conversion import to_array
from tensorlet.core.errors import Error, InvalidValueError
from tensorlet.core.spec import Array
from tensorlet.graph.body import Body
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.runtime.program import Program
from tensorlet.runtime.runtime import FilePolicy, Runtime


class Session:
    def __init__(
        self,
        graph: Graph,
        *,
        threads: int | None = None,
        engine: str = "auto",
        max_memory: int | None = None,
        files: FilePolicy | None = None,
    ) -> None:
        self.graph = graph
        self.runtime = Runtime(threads=threads, engine=engine, max_memory=max_memory, files=files)
        self._programs: dict[Hashable, Program] = {}

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        *,
        targets: Iterable[Any] = (),
        timeout: float | None = None,
    ) -> Any:
        items = [self._element(fetch) for fetch in nest.flatten(fetches)]
        outputs = tuple(item for item in items if isinstance(item, Output))
        nodes = [item for item in items if isinstance(item, Operation)]
        nodes += [getattr(item, "op", item) for item in map(self._element, targets)]
        feeds = {self._element(key): value for key, value in (feed_dict or {}).items()}
        key = (tuple(feeds), outputs, tuple(nodes))
        if key not in self._programs:
            self._programs[key] = self.runtime.prepare(Body(self.graph, *key))
        values = iter(self._programs[key].run([_fed(*item) for item in feeds.items()], timeout))
        return nest.pack_as(
            fetches, [next(values) if isinstance(x, Output) else None for x in items]
        )

    def _element(self, item: Any) -> Any:
        if isinstance(item, str):
            item = self.graph.operation(item) if item in self.graph else self.graph.output(item)
        return item.outputs[0] if isinstance(item, Operation) and item.outputs else item

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._programs.clear()


def _fed(target: Output, value: Any) -> Array:
    try:
        array = to_array(value, target.dtype)
    except Error as error:
        raise error.within(f"the value for {target.name!r}") from None
    if target.op.type == "Placeholder" and not shapes.are_compatible(
        target.spec.shape, array.shape
    ):
        raise InvalidValueError(f"{target.name!r} takes {target.spec}, not {list(array.shape)}")
    return array
