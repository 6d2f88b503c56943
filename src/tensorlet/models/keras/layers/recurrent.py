"""Recurrent layers, as counted loops over the steps of a sequence."""

import math
from typing import Any, ClassVar

import numpy as np

from tensorlet.core import dtypes, nest
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.limits import reserve_memory
from tensorlet.everyday.creation import zeros
from tensorlet.everyday.support import lengths
from tensorlet.graph.control_flow import while_loop
from tensorlet.models.keras.building import add_child
from tensorlet.models.keras.layer import LAYERS, Layer, UnsupportedLayerError, layer
from tensorlet.models.keras.layers.cells import Cell, ConvLSTMCell, plain_cells
from tensorlet.models.keras.layers.spatial import channels_first, channels_last
from tensorlet.models.keras.layers.wrappers import over_steps
from tensorlet.ops.gradient_support import cast, dim_of

_KEYS_OF_THE_LOOP = (
    *("return_sequences", "return_state", "go_backwards", "stateful", "time_major"),
    *("zero_output_for_mask", "unroll", "data_format", "cell", "use_cudnn"),
)


def _swap_batch_and_time(x: Any) -> Any:
    return raw.Transpose(x, [1, 0, *range(2, x.rank)])


def _heeded_mask(layer: Layer, x: Any, mask: Any, initial_state: Any) -> Any:
    """Keras 3 hands a layer the mask of its input only if that is its one tensor argument."""
    is_implicit = mask is layer.translation.masks.get(x)
    is_dropped = layer.writer.generation >= 3 and is_implicit and initial_state is not None
    return None if is_dropped else mask


@layer("RNN")
class RNN(Layer):
    return_sequences: bool = False
    return_state: bool = False
    go_backwards: bool = False
    stateful: bool = False
    time_major: bool = False
    zero_output_for_mask: bool = False
    ignored: ClassVar[Any] = ("unroll", "cell")

    def prepare(self) -> None:
        self.cells = plain_cells(self.add_cell())
        self._handles: list[Any] = []
        self._kept: list[Any] = []

    def add_cell(self) -> Layer:
        return add_child(self, "cell", self.config["cell"])

    def call(self, inputs: Any, initial_state: Any = None, mask: Any = None) -> Any:
        # Keras 2 stores the initial states among the inputs.
        x, *given = nest.flatten([inputs, [] if initial_state is None else initial_state])
        if len(given) not in (0, sum(cell.state_count for cell in self.cells)):
            raise InvalidArgumentError(f"it cannot start from {len(given)} states")
        mask = nest.flatten(mask)[0]
        heeded = _heeded_mask(self, x, mask, initial_state)
        x, states = self.scan(cast(x, self.dtype), [cast(s, self.dtype) for s in given], heeded)
        is_passed_on = self.return_sequences and self.writer.passes_masks_over_steps
        x = self.translation.with_mask(x, mask if is_passed_on else None)
        return [x, *states] if self.return_state else x

    def scan(self, x: Any, given: list[Any], mask: Any) -> tuple[Any, list[Any]]:
        """Stacked cells run one after the other, each over the whole sequence."""
        x.spec.require_rank(self.input_rank)
        x = self._in_step_order(x)
        if mask is not None:
            mask = self._in_step_order(cast(mask, dtypes.bool))
            while mask.rank < x.rank:
                mask = raw.ExpandDims(mask, -1)
        states: list[Any] = []
        for cell in self.cells:
            inputs = cell.projected(cast(x, cell.dtype))
            count = len(states)
            start = given[count : count + cell.state_count] or self._start(cell, inputs, count)
            keeps_all = self.return_sequences or cell is not self.cells[-1]
            x, final = self._loop(
                cell, inputs, [cast(s, cell.dtype) for s in start], mask, keeps_all
            )
            states += final
        if self.return_sequences and not self.time_major:
            x = _swap_batch_and_time(x)
        if self._handles:
            x, *states = self._keeping(states, x)
        return cast(x, self.dtype), states

    @property
    def input_rank(self) -> int:
        return 3

    def _in_step_order(self, x: Any) -> Any:
        x = x if self.time_major else _swap_batch_and_time(x)
        return x[::-1] if self.go_backwards else x

    def _start(self, cell: Cell, inputs: Any, first: int) -> list[Any]:
        shape = [*lengths(inputs, "a recurrent layer")[1:-1], cell.units]
        if not self.stateful:
            return [zeros(shape, cell.dtype)] * cell.state_count
        if not all(isinstance(length, int) for length in shape):
            raise InvalidArgumentError("it is stateful, so its input needs a fixed batch size")
        while len(self._handles) < first + cell.state_count:
            reserve_memory(math.prod(shape) * cell.dtype.size, "its state")
            value = np.zeros(shape, cell.dtype.dtype)
            self._handles.append(
                self.translation.add_variable(f"state_{len(self._handles)}", value)
            )
            self._kept.append(raw.ReadVariableOp(self._handles[-1], dtype=cell.dtype))
        return self._kept[first : first + cell.state_count]

    def _keeping(self, states: list[Any], output: Any) -> list[Any]:
        """Stores the states whenever any of the results is computed."""
        graph = self.translation.graph
        writes = [raw.AssignVariableOp(handle, x) for handle, x in zip(self._handles, states)]
        results = [
            graph.add_operation("Identity", [x], control_inputs=writes).outputs[0]
            for x in (output, *states)
        ]
        self._kept = results[1:]
        return results

    def _loop(
        self, cell: Cell, inputs: Any, states: list[Any], mask: Any, keeps_all: bool
    ) -> tuple[Any, list[Any]]:
        """The outputs of all steps, or of the last, and the final states."""
        step, count = cell.step_from(states), dim_of(inputs, 0)
        read_input = _reader(inputs)
        read_mask = None if mask is None else _reader(mask)
        item_shape = _element_shape(states[0].spec.shape)
        # A masked step repeats the last output. Before any, that is zeros, or once was the state.
        carried = {"states": states}
        if mask is not None and not self.writer.is_standalone:
            carried["output"] = raw.ZerosLike(states[0])
        if keeps_all:
            carried["all"] = raw.TensorListReserve(item_shape, count, element_dtype=cell.dtype)

        def body(index: Any, before: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
            after: dict[str, Any] = {"states": step(read_input(index), *before["states"])}
            if read_mask is not None:
                counts = read_mask(index)
                if "output" in before:
                    fallback = 0 if self.zero_output_for_mask else before["output"]
                    after["output"] = raw.SelectV2(counts, after["states"][0], fallback)
                pairs = zip(after["states"], before["states"])
                after["states"] = [raw.SelectV2(counts, new, old) for new, old in pairs]
            if keeps_all:
                after["all"] = raw.TensorListSetItem(before["all"], index, _output(after))
            return index + 1, after

        _, final = while_loop(lambda index, _: index < count, body, (0, carried))
        for state, start in zip([_output(final), *final["states"]], [states[0], *states]):
            state.set_shape(start.shape)
        if not keeps_all:
            return _output(final), final["states"]
        outputs = raw.TensorListStack(final["all"], item_shape, element_dtype=cell.dtype)
        outputs.set_shape([inputs.spec.dim(0), *states[0].spec.shape])
        return outputs, final["states"]


def _output(carried: dict[str, Any]) -> Any:
    return carried.get("output", carried["states"][0])


def _element_shape(shape: Any) -> list[int]:
    return [-1 if length is None else length for length in shape]


def _reader(steps: Any) -> Any:
    shape = _element_shape(steps.spec.shape[1:])
    items = raw.TensorListFromTensor(steps, shape)
    return lambda index: raw.TensorListGetItem(items, index, shape, element_dtype=steps.dtype)


@layer("SimpleRNN", "GRU", "LSTM")
class BuiltInRNN(RNN):
    """One config holds the settings of the loop and of the cell."""

    ignored = None

    def cell_config(self) -> dict[str, Any]:
        return {key: item for key, item in self.config.items() if key not in _KEYS_OF_THE_LOOP}

    def add_cell(self) -> Layer:
        class_name = f"{self.class_name}Cell"
        cell: Any = LAYERS[class_name](self.translation, class_name, self.cell_config(), self.path)
        cell.may_be_fused = not self.config.get("unroll")
        self.children["cell"] = cell
        return cell


@layer("ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D")
class ConvLSTM(BuiltInRNN):
    data_format: str = "channels_last"

    def add_cell(self) -> Layer:
        self.require_choice("data_format", "channels_last", "channels_first")
        config = self.cell_config()
        if "filters" not in config:
            raise UnsupportedLayerError("its config lacks the 'filters' of Keras's own class")
        config["units"] = config.pop("filters")
        cell = ConvLSTMCell(self.translation, "ConvLSTMCell", config, self.path)
        cell.config = self.config
        self.children["cell"] = cell
        return cell

    @property
    def input_rank(self) -> int:
        return 3 + int(self.class_name[-2])

    def scan(self, x: Any, given: list[Any], mask: Any) -> tuple[Any, list[Any]]:
        if self.data_format == "channels_last":
            return super().scan(x, given, mask)
        y, states = super().scan(over_steps(channels_last, x), [*map(channels_last, given)], mask)
        y = over_steps(channels_first, y) if self.return_sequences else channels_first(y)
        return y, [*map(channels_first, states)]


@layer("Bidirectional")
class Bidirectional(Layer):
    layer: Any
    backward_layer: Any = None
    merge_mode: Any = "concat"

    def prepare(self) -> None:
        self.require_choice("merge_mode", "concat", "sum", "ave", "mul", None)
        backward = self.backward_layer
        if backward is None:
            config = self.layer["config"]
            turned = {**config, "go_backwards": not config.get("go_backwards")}
            backward = {**self.layer, "config": turned}
        self.forward = add_child(self, "forward_layer", self.layer)
        self.backward = add_child(self, "backward_layer", backward)
        for direction in self.forward, self.backward:
            if isinstance(direction, RNN):
                direction.zero_output_for_mask = direction.return_sequences

    def call(self, inputs: Any, initial_state: Any = None, mask: Any = None) -> Any:
        x, *given = nest.flatten([inputs, [] if initial_state is None else initial_state])
        half, mask = len(given) // 2, nest.flatten(mask)[0]
        x = self.translation.with_mask(x, _heeded_mask(self, x, mask, initial_state))
        ahead, *states = nest.flatten(self.forward([x, *given[:half]] if given else x))
        back, *others = nest.flatten(self.backward([x, *given[half:]] if given else x))
        settings = self.layer["config"]
        if settings.get("return_sequences"):
            back = back[::-1] if settings.get("time_major") else back[:, ::-1]
        if not (settings.get("return_sequences") and self.writer.passes_masks_over_steps):
            mask = None
        outputs = [self.translation.with_mask(y, mask) for y in self._merged(ahead, back)]
        results = [*outputs, *states, *others]
        return results if len(results) > 1 else results[0]

    def _merged(self, ahead: Any, back: Any) -> list[Any]:
        ahead, back = cast(ahead, self.dtype), cast(back, self.dtype)
        match self.merge_mode:
            case "concat":
                return [raw.ConcatV2([ahead, back], -1)]
            case "sum":
                return [ahead + back]
            case "ave":
                return [(ahead + back) / 2]
            case "mul":
                return [ahead * back]
        return [ahead, back]
