"""Records ops as they are applied, to differentiate them afterwards."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Self

from tensorlet.autodiff.backprop import backpropagate
from tensorlet.autodiff.cotangents import carries_gradient, seed_for, varying_outputs
from tensorlet.core import dispatch, dtypes, nest, shapes
from tensorlet.core.dispatch import Symbol, raw
from tensorlet.core.errors import FailedPreconditionError, InvalidTypeError, InvalidValueError
from tensorlet.core.indexed_slices import IndexedSlices, densify
from tensorlet.core.resources import Cell
from tensorlet.eager.variable import Variable
from tensorlet.graph.operation import Operation, Output


class TapeUsedError(FailedPreconditionError, RuntimeError):
    """A tape that is not persistent was asked for a second gradient."""


class GradientTape:
    """Within `with`, records the ops on watched tensors and trainable variables.

    It works on eager tensors and in a trace. Tapes nest, for derivatives of any order. One that
    is not `persistent` gives one gradient, and then frees what it recorded.
    """

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._is_persistent = persistent
        self._watches_accessed = watch_accessed_variables
        self.reset()

    def __enter__(self) -> Self:
        if self in dispatch.state.recorders:
            raise InvalidValueError("this tape is recording already")
        dispatch.state.recorders.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        if self in dispatch.state.recorders:
            dispatch.state.recorders.remove(self)

    def reset(self) -> None:
        """Forgets all that was watched and recorded."""
        self._records: list[Any] = []
        self._followed: dict[int, Any] = {}
        self._variables: dict[int, Variable] = {}
        self._is_used = False

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Leaves the ops of this block off the tape."""
        recorders = dispatch.state.recorders
        dispatch.state.recorders = [other for other in recorders if other is not self]
        try:
            yield
        finally:
            dispatch.state.recorders = recorders

    def watch(self, tensor: Any) -> None:
        """Follows a tensor or variable, or each in a nested structure."""
        for item in map(dispatch.unwrapped, nest.flatten(tensor)):
            if isinstance(item, Variable):
                self._variables[id(item)] = item
                item = item.handle
            elif isinstance(item, IndexedSlices):
                item = item.values
            elif not isinstance(item, Symbol):
                raise InvalidValueError(
                    f"a tape watches tensors and variables, not a {type(item).__name__}"
                )
            self._followed[id(item)] = item

    def watched_variables(self) -> tuple[Variable, ...]:
        return tuple(self._variables.values())

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: str = "none",
    ) -> Any:
        """The derivative of the sum of `target` by each of `sources`, in their structure.

        `output_gradients` weights the targets. A source that they do not depend on gets None, or
        zeros if `unconnected_gradients` is "zero".
        """
        if unconnected_gradients not in ("none", "zero"):
            raise InvalidValueError(
                f"unconnected_gradients is 'none' or 'zero', not {unconnected_gradients!r}"
            )
        flat = nest.flatten(sources)
        found = self._pull_back(_paired(target, output_gradients), flat)
        self._use_up()
        if unconnected_gradients == "zero":
            found = [raw.ZerosLike(x) if dx is None else dx for x, dx in zip(flat, found)]
        return nest.pack_as(sources, found)

    def jacobian(self, target: Any, sources: Any) -> Any:
        """For each source, the derivative of every element of `target`, in one pass for each.

        A result's shape is that of `target` followed by that of the source.
        """
        target = dispatch.convert(target)
        shape, flat = target.spec.shape, nest.flatten(sources)
        if not shapes.is_static(shape):
            raise InvalidValueError(f"a Jacobian needs a target of known shape, not {target.spec}")
        size = math.prod(shape)
        one, zero = (dispatch.convert(value, target.dtype) for value in (1, 0))
        seeds = (raw.Reshape(raw.OneHot(i, size, one, zero), shape) for i in range(max(size, 1)))
        rows = [self._pull_back([(target, seed)], flat) for seed in seeds]
        self._use_up()

        def assemble(source: Any, parts: Sequence[Any]) -> Any:
            if parts[0] is None:
                return None
            stacked = raw.Pack([densify(part) for part in parts])[:size]
            return raw.Reshape(stacked, raw.ConcatV2([list(shape), raw.Shape(source)], 0))

        return nest.pack_as(sources, map(assemble, flat, zip(*rows)))

    def note_access(self, variable: Variable) -> None:
        """Called as a variable is read."""
        if self._watches_accessed and variable.trainable and carries_gradient(variable):
            self._variables[id(variable)] = variable
            self._followed[id(variable.handle)] = variable.handle

    def follows(self, tensor: Any) -> bool:
        """Whether an eager tensor is watched, or comes from one that is."""
        return id(tensor) in self._followed

    def expand(self, application: Any) -> Any:
        from tensorlet.autodiff.interpreter import interpreter_of

        return interpreter_of(application.context).expand(application.rules, application.inputs)

    def record(self, application: Any) -> None:
        """Called for every op that is applied."""
        followed = self._followed
        if isinstance(application, Operation):
            # A node is kept anyway, and which tensors it captures is settled when they are asked.
            self._records.append(application)
            if application.signature.function_attrs:
                for variable in _variables_among(application.inputs):
                    self.note_access(variable)
        elif not followed.keys().isdisjoint(map(id, application.inputs)):
            if application.was_expanded:
                return
            self._records.append(application)
            for y in varying_outputs(application):
                followed[id(y)] = y

    def _pull_back(self, weighted: Sequence[tuple[Any, Any]], sources: Sequence[Any]) -> list[Any]:
        if self._is_used:
            raise TapeUsedError("this tape has given its gradient; pass persistent=True for more")
        # Reading a variable that is a target has to be on the tape.
        recorders = dispatch.state.recorders
        dispatch.state.recorders = recorders if self in recorders else [*recorders, self]
        try:
            ys = [dispatch.convert(y) for y, _ in weighted]
        finally:
            dispatch.state.recorders = recorders
        if not self._is_persistent:
            self.__exit__()

        graph = next((y.graph for y in ys if y.graph is not None), None)
        xs = [self._source_in(graph, source) for source in sources]
        seeds = [(y, seed_for(y, dy)) for y, (_, dy) in zip(ys, weighted) if carries_gradient(y)]
        found = iter(backpropagate(self._records, seeds, [x for x in xs if x is not None]))
        return [None if x is None else next(found) for x in xs]

    def _source_in(self, graph: Any, source: Any) -> Any:
        """The tensor that recorded ops took for `source`, if the tape follows it."""
        source = dispatch.unwrapped(source)
        if not isinstance(source, Symbol):
            raise InvalidTypeError(
                f"a source is a tensor or a variable, not a {type(source).__name__}"
            )
        tensor = source.handle if isinstance(source, Variable) else source
        if tensor.graph is None and not self.follows(tensor):
            return None
        return tensor if graph is None else graph.convert(tensor)

    def _use_up(self) -> None:
        if not self._is_persistent:
            self._records, self._followed, self._is_used = [], {}, True


def _variables_among(inputs: Sequence[Output]) -> Iterator[Variable]:
    """The variables whose handles a call, branch or loop takes, unseen by `note_access`."""
    handles = {id(x): x for x in inputs if x.dtype is dtypes.resource}
    captures = getattr(inputs[0].graph, "captures", ()) if handles else ()
    arrays = [x.op.attrs["value"] for x in handles.values() if x.op.type == "Const"]
    arrays += [x.array for x, inner in captures if id(inner) in handles and x.graph is None]
    held = (item for array in arrays for item in array.flat)
    return (Variable.of_cell(item) for item in held if isinstance(item, Cell))


def _paired(target: Any, weights: Any) -> list[tuple[Any, Any]]:
    """Each tensor of a nested target, with its part of `weights`."""
    if isinstance(target, dict) and isinstance(weights, dict):
        if not weights.keys() <= target.keys():
            raise InvalidValueError(f"the results are {list(target)}, not {list(weights)}")
        return [pair for key in weights for pair in _paired(target[key], weights[key])]
    if isinstance(target, dict | list | tuple):
        items = nest.flatten(target) if isinstance(target, dict) else target
        weights = [None] * len(items) if weights is None else weights
        if not isinstance(weights, list | tuple) or len(weights) != len(items):
            raise InvalidValueError(f"there are {len(items)} results, and each needs a cotangent")
        return [pair for y, dy in zip(items, weights) for pair in _paired(y, dy)]
    target = dispatch.unwrapped(target)
    if not isinstance(target, Symbol):
        raise InvalidTypeError(f"a target is a tensor, not a {type(target).__name__}")
    is_wrapped = isinstance(weights, list | tuple) and len(weights) == 1
    if is_wrapped and isinstance(weights[0], Symbol) and weights[0].rank == target.rank:  # type: ignore[attr-defined]
        weights = weights[0]
    return [(target, weights)]
