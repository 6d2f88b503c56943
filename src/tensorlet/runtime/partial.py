"""A run that is fed and fetched in steps, and computes each node once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core import dispatch, dtypes, nest
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.resources import Cell, Lock
from tensorlet.core.spec import Array, Spec
from tensorlet.graph.body import Body, topological_order
from tensorlet.graph.graph import Graph
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.frames import structure_frames
from tensorlet.runtime.requests import fetched, find_feeds
from tensorlet.runtime.runtime import Runtime
from tensorlet.runtime.steps import DEAD

_Item = Output | Operation
"""What a later step may ask of an earlier one: a value, or whether a node was live."""


class PartialRun:
    """`Session.partial` makes one."""

    def __init__(
        self,
        graph: Graph,
        runtime: Runtime,
        check_open: Callable[[], None],
        feeds: Any,
        fetches: Any,
        timeout: float | None,
    ) -> None:
        self._graph, self._runtime, self._check_open = graph, runtime, check_open
        self._timeout = timeout
        inputs = [feed.tensor for feed in find_feeds(graph, nest.flatten(feeds))]
        items = [fetched(graph, item) for item in nest.flatten(fetches)]
        outputs = [item for item in items if isinstance(item, Output)]
        targets = [item for item in items if isinstance(item, Operation)]
        body = structure_frames(Body(graph, inputs, outputs, targets))
        self._feeds = dict(zip(inputs, body.inputs))
        self._feed_names = {inner: outer.name for outer, inner in self._feeds.items()}
        self._fetches: dict[_Item, _Item] = dict(zip(outputs, body.outputs))
        self._fetches.update(zip(targets, body.targets))
        self._pending = set(body.needed_nodes())
        self._known: dict[_Item, Any] = {}
        self._lock = Lock()

    def run(self, fetches: Any, feed_dict: Mapping[Any, Any] | None = None) -> Any:
        """Computes what `fetches` still needs. Each feed is given once, in any step."""
        self._check_open()
        graph = self._graph
        asked = [fetched(graph, item) for item in nest.flatten(fetches)]
        for item in asked:
            if item not in self._fetches:
                raise InvalidArgumentError(f"{item.name!r} is not a fetch of this partial run")
        wanted = [self._fetches[item] for item in asked]
        with self._lock:
            known = self._known | self._new_feeds(feed_dict or {})
            nodes = self._nodes_for(wanted, known)
            known |= self._compute(nodes, known)
            self._known = known
            self._pending.difference_update(nodes)
        values = [_result(item, known.get(inner)) for item, inner in zip(asked, wanted)]
        return nest.pack_as(fetches, values)

    def _new_feeds(self, feed_dict: Mapping[Any, Any]) -> dict[_Item, Array]:
        values: dict[_Item, Array] = {}
        for feed, value in zip(find_feeds(self._graph, feed_dict), feed_dict.values()):
            inner = self._feeds.get(feed.tensor)
            if inner is None:
                raise InvalidArgumentError(
                    f"{feed.tensor.name!r} is not a feed of this partial run"
                )
            if inner in self._known:
                raise InvalidArgumentError(f"{feed.tensor.name!r} has already been fed")
            values[inner] = feed.convert(value).copy()
        return values

    def _nodes_for(self, wanted: Sequence[_Item], known: Mapping[_Item, Any]) -> list[Operation]:
        def producers(items: Sequence[_Item]) -> list[Operation]:
            nodes = []
            for item in items:
                if item not in self._feed_names:
                    nodes.append(item.op if isinstance(item, Output) else item)
                elif item not in known:
                    name = self._feed_names[item]  # type: ignore[index]
                    raise InvalidArgumentError(f"these fetches need {name!r}, which is not fed yet")
            return [op for op in nodes if op in self._pending]

        return topological_order(
            producers(wanted), lambda op: producers([*op.inputs, *op.control_inputs])
        )

    def _compute(self, nodes: list[Operation], known: Mapping[_Item, Any]) -> dict[_Item, Any]:
        """Runs `nodes`, and returns all that is asked of them now, or may be later."""
        later = self._pending.difference(nodes)
        useful = {item for op in later for item in (*op.inputs, *op.control_inputs)}
        useful.update(self._fetches.values())
        items: list[_Item] = [*nodes, *(output for op in nodes for output in op.outputs)]
        kept = [item for item in items if item in useful and item not in self._feed_names]

        step = _Step(known)
        with dispatch.isolated(step.graph):
            copies = [step.copy(op) for op in nodes]
            outputs = [step.portable(item) for item in kept]
        runtime = self._runtime
        context = runtime.context if self._timeout is None else runtime.context_until(self._timeout)
        program = runtime.prepare(Body(step.graph, step.inputs, outputs, copies))
        with np.errstate(all="ignore"):
            return dict(zip(kept, program.call(context, step.arrays)))


class _Step:
    """The graph of one step: copies of its nodes, fed with the results of earlier steps."""

    def __init__(self, known: Mapping[_Item, Any]) -> None:
        self.graph = Graph()
        self.graph.checks_shapes = False
        self.inputs: list[Output] = []
        self.arrays: list[Array] = []
        self._known = known
        self._copies: dict[Any, Any] = {}

    def copy(self, op: Operation) -> Operation:
        inputs = [self._tensor(source) for source in op.inputs]
        controls = [self._copies[other] for other in op.control_inputs if other in self._copies]
        if any(self._known.get(other) is DEAD for other in op.control_inputs):
            controls.append(raw.Identity(raw._Dead(T=dtypes.bool)).op)
        new = self._copies[op] = self.graph.insert_like(op)
        new.connect(inputs, controls)
        self._copies.update({x: y for x, y in zip(op.outputs, new.outputs) if x not in self._known})
        return new

    def portable(self, item: _Item) -> Output:
        """A tensor whose value lets a later step stand in for `item`."""
        new = self._copies[item]
        if isinstance(item, Operation):
            return self.graph.add_operation("Identity", [True], control_inputs=[new]).outputs[0]
        return raw._RefToHandle(new) if item.is_ref else new

    def _tensor(self, source: Output) -> Output:
        if source not in self._copies:
            value = self._known[source]
            is_handle = source.is_ref and (value is DEAD or _holds_variable(value))
            dtype = dtypes.resource if is_handle else source.dtype
            if value is DEAD:
                new = raw._Dead(T=dtype)
            else:
                new = self.graph.insert_placeholder(Spec(dtype), source.op.name)
                self.inputs.append(new)
                self.arrays.append(value)
            self._copies[source] = raw._HandleToRef(new, T=source.dtype) if is_handle else new
        return self._copies[source]


def _holds_variable(value: Array) -> bool:
    return value.shape == () and isinstance(value.item(), Cell)


def _result(item: _Item, value: Any) -> Array | None:
    if isinstance(item, Operation):
        return None
    if value is DEAD:
        raise InvalidArgumentError(f"{item.name!r} has no value: it is on a branch not taken")
    return (value.item().read() if item.is_ref and _holds_variable(value) else value).copy()
