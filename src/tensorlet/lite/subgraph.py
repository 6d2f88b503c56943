"""LiteRT's mutable tensors, kept on top of a runtime whose values never change."""

import math
from collections.abc import Sequence

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.errors import Error, InvalidValueError, ResourceExhaustedError
from tensorlet.core.inference import infer
from tensorlet.core.properties import cached_property
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array, Spec
from tensorlet.formats.tflite.model import Tensor
from tensorlet.graph.body import Body
from tensorlet.graph.calls import with_nested
from tensorlet.graph.operation import Operation, Output
from tensorlet.graph.refusals import unsupported_error
from tensorlet.graph.support import can_run
from tensorlet.lite.errors import AllocateTensorsRequiredError
from tensorlet.lite.tensors import constant_value
from tensorlet.models import state
from tensorlet.models.tflite.node import working_dtype
from tensorlet.models.tflite.scope import Scope, reset_value, state_name
from tensorlet.runtime.program import Program
from tensorlet.runtime.runtime import Runtime

Shape = tuple[int, ...]

_MOST_REMEMBERED_SHAPES = 256


class Subgraph:
    """The tensors of a subgraph that can be invoked. Indices have been checked."""

    def __init__(self, scope: Scope, runtime: Runtime, *, keeps_all: bool = False) -> None:
        self.tensors: Sequence[Tensor] = scope.subgraph.tensors
        """As in the file, until allocating lets operators correct their results' dtypes."""
        self.inputs, self.outputs = scope.subgraph.inputs, scope.subgraph.outputs
        self.is_allocated = False
        self._scope = scope
        self._runtime = runtime
        self._fed = scope.fed_inputs
        self._input_shapes = {index: self.tensors[index].shape for index in self._fed}
        self._shapes: dict[int, Shape] = {}
        """Of the computed tensors, as far as they follow from the shapes of the inputs."""
        self._remembered_shapes: dict[tuple[Shape, ...], dict[int, Shape]] = {}
        self._variables = [index for index in scope.outputs if self.tensors[index].is_variable]
        self._values: dict[int, Array] = {}
        self._viewed: set[int] = set()
        """The tensors whose arrays a caller may hold, and which are therefore filled in place."""
        wanted = scope.outputs if keeps_all else self.outputs
        self._kept = [index for index in dict.fromkeys(wanted) if self._is_computed(index)]
        self._ends = {*self._fed, *self._kept} - {*self._variables}
        self._program: Program | None = None
        self._last_run: tuple[list[Array], state.Snapshot] | None = None
        """The inputs of the latest invocation, and the state that it began from."""

    @property
    def was_invoked(self) -> bool:
        return self._last_run is not None

    def shape(self, index: int) -> Shape:
        if index in self._input_shapes:
            return self._input_shapes[index]
        if index in self._values:
            return self._values[index].shape
        return self._shapes.get(index, self.tensors[index].shape)

    def resize(self, index: int, shape: Shape) -> None:
        if shape == self.shape(index):
            return
        tensor = self.tensors[index]
        if tensor.data is not None or tensor.is_variable:
            raise InvalidValueError(
                f"{tensor.name!r} is a weight or a state, so its shape is fixed"
            )
        # Any other tensor takes its shape from the inputs again, as it does in LiteRT.
        if index in self._input_shapes:
            self._input_shapes[index] = shape
        self._values.pop(index, None)
        self.is_allocated = False
        self._last_run = None

    def allocate(self) -> None:
        """After a change of shape, this resets the variable tensors too, as LiteRT does."""
        if self.is_allocated:
            return
        key = tuple(self._input_shapes.values())
        if key not in self._remembered_shapes:
            if len(self._remembered_shapes) >= _MOST_REMEMBERED_SHAPES:
                self._remembered_shapes.clear()
            self._remembered_shapes[key] = self._infer_shapes()
        self._shapes, self.tensors = self._remembered_shapes[key], self._scope.tensors
        self._values = {i: array for i, array in self._values.items() if i in self._input_shapes}
        self.reset_variables()
        self.is_allocated = True

    def reset_variables(self) -> None:
        for index in self._variables:
            tensor = self.tensors[index]
            self._store(index, np.full(tensor.shape, reset_value(tensor)))

    def read(self, index: int) -> Array:
        """The array that holds a tensor now. The caller must not change it."""
        if index in self._values and index in self._ends and self.is_allocated:
            return self._values[index]
        tensor = self.tensors[index]
        if tensor.dtype.kind == "handle":
            raise InvalidValueError(f"{tensor.name!r} is a {tensor.dtype}, which has no elements")
        if tensor.data is not None and not tensor.is_variable:
            return constant_value(tensor)
        self.require_allocated()
        if index in self._variables and index not in self._viewed:
            return self._cell(index).read()
        if index not in self._kept and self._is_computed(index):
            self._start_keeping(index)
        if index not in self._values:
            self._values[index] = self._blank(index)
        return self._values[index]

    def view(self, index: int) -> Array:
        """An array through which the tensor can be written, until the next change of shape."""
        array = self.read(index)
        if index not in self._viewed and self.tensors[index].data is None:
            array = self._values[index] = array.copy()
            self._viewed.add(index)
        return array.view()

    def write(self, index: int, array: Array) -> None:
        """Copies an array of the right dtype and shape."""
        tensor = self.tensors[index]
        if tensor.data is not None and not tensor.is_variable:
            raise InvalidValueError(f"{tensor.name!r} is a constant, and cannot be set")
        if tensor.dtype is not dtypes.string:
            self.require_allocated()
        self._store(index, array.copy())

    def invoke(self) -> None:
        self.require_allocated()
        inputs = [self.read(i).copy() if i in self._viewed else self.read(i) for i in self._fed]
        viewed_variables = self._viewed.intersection(self._variables)
        for index in viewed_variables:
            self._cell(index).write(self._values[index])
        before = state.snapshot(self._runtime.resources)
        self._last_run = None
        results = self._run(inputs)
        self._last_run = inputs, before
        for index, result in zip(self._kept, results):
            self._store(index, result)
        for index in viewed_variables:
            self._values[index][...] = self._cell(index).read()

    def require_allocated(self) -> None:
        if not self.is_allocated:
            raise AllocateTensorsRequiredError

    def _run(self, inputs: Sequence[Array]) -> list[Array]:
        if self._program is None:
            self._program = self._runtime.prepare(self._body(self._kept), is_reused=True)
        return self._program.run(inputs)

    def _start_keeping(self, index: int) -> None:
        """Makes an inner tensor a result from now on, and repeats the latest run to get it."""
        self._kept.append(index)
        self._program = None
        if self._last_run is None:
            return
        (inputs, before), resources = self._last_run, self._runtime.resources
        now = state.snapshot(resources)
        state.restore(resources, before)
        try:
            self._store(index, self._run(inputs)[-1])
        finally:
            state.restore(resources, now)

    def _store(self, index: int, array: Array) -> None:
        """Takes over an array that nobody else holds."""
        held = self._values.get(index) if index in self._viewed else None
        if held is not None and held.shape == array.shape:
            held[...] = array
        elif index in self._variables and index not in self._viewed:
            self._cell(index).write(array, is_fresh=True)
        else:
            self._values[index] = array

    def _blank(self, index: int) -> Array:
        dtype, shape = working_dtype(self.tensors[index]), self.shape(index)
        return (
            np.full(shape, b"", object) if dtype is dtypes.string else np.zeros(shape, dtype.dtype)
        )

    def _is_computed(self, index: int) -> bool:
        tensor = self.tensors[index]
        is_held = tensor.data is not None or tensor.is_variable or index in self._input_shapes
        return index in self._scope.outputs and not is_held and tensor.dtype.kind != "handle"

    def _cell(self, index: int) -> Cell:
        tensor = self.tensors[index]
        name = state_name(tensor, self._scope.index, index)
        return self._runtime.resources.get(
            "", name, Cell, lambda: Cell(name, working_dtype(tensor), tensor.shape)
        )

    def _body(self, results: Sequence[int]) -> Body:
        inputs, outputs = (
            [self._scope.outputs[i] for i in group] for group in (self._fed, results)
        )
        return Body(self._scope.graph, inputs, outputs, self._scope.effects.last)

    @cached_property
    def _nodes(self) -> list[Operation]:
        needed = self._body(self.outputs).needed_nodes()
        if missing := [op for op in with_nested(needed) if not can_run(op)]:
            raise unsupported_error(missing)
        return needed

    def _infer_shapes(self) -> dict[int, Shape]:
        specs = self._infer_specs()
        is_resized = any(self.tensors[i].shape != now for i, now in self._input_shapes.items())
        known = {}
        for index, output in self._scope.outputs.items():
            shape = specs[output].shape if output in specs else None
            # Until a resize or a run, LiteRT reports the file's shape for a tensor that varies.
            varies = -1 in self.tensors[index].shape_signature
            if shapes.is_static(shape) and (is_resized or not varies):
                known[index] = shape
        return known

    def _infer_specs(self) -> dict[Output, Spec]:
        """Raises if the ops do not accept the inputs' shapes."""
        specs: dict[Output, Spec] = {}
        for index, shape in self._input_shapes.items():
            source = self._scope.outputs[index]
            spec = specs[source] = Spec(source.dtype, shape)
            if math.prod(shape) * source.dtype.dtype.itemsize > self._runtime.max_memory:
                raise ResourceExhaustedError(f"an input that is {spec} does not fit in memory")
        for op in self._nodes:
            found, output_dtypes = [specs[x] for x in op.inputs], [y.dtype for y in op.outputs]
            try:
                results = infer(op.rules, op.signature, op.attrs, found, output_dtypes)
            except Error as error:
                raise op.blame(error, found) from None
            specs.update(zip(op.outputs, results))
        return specs
