"""The cells of recurrent layers: what happens at one step."""

from collections.abc import Callable
from typing import Any, ClassVar

from tensorlet.core import nest
from tensorlet.core.dispatch import raw
from tensorlet.everyday.arranging import split
from tensorlet.everyday.support import per_axis
from tensorlet.models.keras.building import add_activation, add_children
from tensorlet.models.keras.layer import Layer, UnsupportedLayerError, layer
from tensorlet.models.keras.layers.dense import Affine, project
from tensorlet.models.keras.layers.spatial import convolve
from tensorlet.models.keras.layers.wrappers import over_steps

Step = Callable[..., list[Any]]
"""From one step's projected input and the states, the new states. The first is the output."""


class Cell(Affine):
    units: int
    activation: Any = "tanh"
    ignored = ("implementation", "consume_less", "unit_forget_bias", "enable_caching_device")
    gate_count: ClassVar[int] = 1
    state_count: ClassVar[int] = 1

    may_be_fused = False

    def kernels(self) -> list[str]:
        return ["kernel", "recurrent_kernel"]

    def dropout_masks(self, like: Any, key: str) -> list[Any]:
        """In training, one mask for all gates or one for each. A mask holds for every step."""
        rate = self.config.get(key) or 0
        if not (self.translation.is_training and 0 < rate < 1):
            return []
        count = self.gate_count if self.has_mask_per_gate() else 1
        return [self.dropped(raw.OnesLike(like), rate) for _ in range(count)]

    def has_mask_per_gate(self) -> bool:
        if self.writer.generation >= 3:
            return self.writer.release >= (3, 8) and bool(self.config.get("recurrent_dropout"))
        return self.config.get("implementation", 1) != 2

    def takes_fused_path(self) -> bool:
        """TensorFlow's Keras runs the layers that cuDNN could in a way of their own, on any device.

        There, dropout has one mask for all gates, and a new one at each step.
        """
        config = self.config
        if self.writer.generation != 2 or self.writer.is_standalone or not self.may_be_fused:
            return False
        is_usual = (self.activation, config.get("recurrent_activation")) == ("tanh", "sigmoid")
        has_biases = self.use_bias and config.get("reset_after", True)
        return is_usual and has_biases and not config.get("recurrent_dropout")

    def projected(self, x: Any) -> Any:
        """The part that does not depend on the state, for all steps at once. Steps come first."""
        kernel = self.weight("kernel", [x.spec.dim(-1), self.gate_count * self.units])
        return self.with_bias(_by_gates(project, kernel, self.input_masks(x))(x))

    def input_masks(self, x: Any) -> list[Any]:
        if not (self.translation.is_training and self.config.get("dropout")):
            return []
        if self.takes_fused_path():
            return [self.dropped(raw.OnesLike(x), self.config["dropout"])]
        return self.dropout_masks(x[:1], "dropout")

    def recurrent_kernel(self) -> Any:
        return self.weight("recurrent_kernel", [self.units, self.gate_count * self.units])

    def step(self, masks: list[Any]) -> Step:
        """`masks` are those of recurrent dropout."""
        raise NotImplementedError

    def step_from(self, states: list[Any]) -> Step:
        return self.step(self.dropout_masks(states[0], "recurrent_dropout"))

    def call(self, x: Any, states: Any) -> Any:
        states = nest.flatten(states)
        states = self.step_from(states)(self.projected(x[None])[0], *states)
        return [states[0], states]


def _by_gates(product: Callable[..., Any], kernel: Any, masks: list[Any]) -> Callable[[Any], Any]:
    """The product with a kernel, whose gates each see the operand through their own mask."""
    if len(masks) < 2:
        return lambda x: product(x * masks[0] if masks else x, kernel)
    pairs = list(zip(masks, split(kernel, len(masks), -1)))
    return lambda x: raw.ConcatV2([product(x * mask, part) for mask, part in pairs], -1)


@layer("SimpleRNNCell")
class SimpleRNNCell(Cell):
    def step(self, masks: list[Any]) -> Step:
        recall = _by_gates(raw.MatMul, self.recurrent_kernel(), masks)
        return lambda x, h: [self.activate(x + recall(h))]


class GatedCell(Cell):
    recurrent_activation: Any = "sigmoid"

    def prepare(self) -> None:
        super().prepare()
        self.gate = add_activation(self, "recurrent_activation")


@layer("LSTMCell")
class LSTMCell(GatedCell):
    gate_count = 4
    state_count = 2

    def step(self, masks: list[Any]) -> Step:
        recall = _by_gates(raw.MatMul, self.recurrent_kernel(), masks)
        return lambda x, h, c: self.advance(x + recall(h), c)

    def advance(self, sums: Any, memory: Any) -> list[Any]:
        write, keep, candidate, read = split(sums, 4, -1)
        memory = self.gate(keep) * memory + self.gate(write) * self.activate(candidate)
        return [self.gate(read) * self.activate(memory), memory]


@layer("GRUCell")
class GRUCell(GatedCell):
    reset_after: bool = False
    gate_count = 3

    def with_bias(self, y: Any, row: int = 0) -> Any:
        if not (self.use_bias and self.reset_after):
            return super().with_bias(y)
        return y + self.weight("bias", [2, 3 * self.units])[row]

    def step(self, masks: list[Any]) -> Step:
        kernel, units = self.recurrent_kernel(), self.units
        # With one mask for all gates, Keras also drops from the state that it carries over.
        whole, masks = (masks[0], []) if len(masks) == 1 else (None, masks)
        gate_kernel, candidate_kernel = split(kernel, [2 * units, units], 1)
        recall_all = _by_gates(raw.MatMul, kernel, masks)
        recall_gates = _by_gates(raw.MatMul, gate_kernel, masks[:2])
        recall_candidate = _by_gates(raw.MatMul, candidate_kernel, masks[2:])

        def step(x: Any, h: Any) -> list[Any]:
            h = h if whole is None else h * whole
            x_keep, x_reset, x_candidate = split(x, 3, 1)
            if self.reset_after:
                keep, reset, recalled = split(self.with_bias(recall_all(h), row=1), 3, 1)
                recalled *= self.gate(x_reset + reset)
            else:
                keep, reset = split(recall_gates(h), 2, 1)
                recalled = recall_candidate(self.gate(x_reset + reset) * h)
            keep = self.gate(x_keep + keep)
            return [keep * h + (1 - keep) * self.activate(x_candidate + recalled)]

        return step


class ConvLSTMCell(LSTMCell):
    """It takes and gives images with the channels last."""

    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    dilation_rate: Any = 1

    def dropout_masks(self, like: Any, key: str) -> list[Any]:
        has_none = (3, 0) <= self.writer.release < (3, 5)
        return [] if has_none else super().dropout_masks(like, key)

    def has_mask_per_gate(self) -> bool:
        return True

    def projected(self, x: Any) -> Any:
        rank = x.rank - 3
        sizes, strides, rates = (
            per_axis(getattr(self, key), rank, key)
            for key in ("kernel_size", "strides", "dilation_rate")
        )

        def convolve_steps(steps: Any, kernel: Any) -> Any:
            return over_steps(
                lambda items: convolve(self, items, kernel, strides, self.padding, rates), steps
            )

        kernel = self.weight("kernel", [*sizes, x.spec.dim(-1), 4 * self.units])
        return self.with_bias(_by_gates(convolve_steps, kernel, self.input_masks(x))(x))

    def step(self, masks: list[Any]) -> Step:
        kernel = self.weight("recurrent_kernel")
        ones = [1] * (kernel.rank - 2)
        recall = _by_gates(lambda h, k: convolve(self, h, k, ones, "same", ones), kernel, masks)
        return lambda x, h, c: self.advance(x + recall(h), c)


@layer("StackedRNNCells")
class StackedRNNCells(Layer):
    cells: Any

    def prepare(self) -> None:
        entries = [{**entry, "name": f"cell_{index}"} for index, entry in enumerate(self.cells)]
        members = add_children(self, "cells", entries)
        self.members = [cell for member in members for cell in plain_cells(member)]


def plain_cells(cell: Layer) -> list[Cell]:
    if isinstance(cell, StackedRNNCells):
        return cell.members
    if not isinstance(cell, Cell):
        name = cell.entry.get("class_name")
        raise UnsupportedLayerError(
            f"its cell, {name!r}, is a custom one, so replace the whole layer"
        )
    return [cell]
