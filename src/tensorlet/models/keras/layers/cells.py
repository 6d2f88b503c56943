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

    def kernels(self) -> list[str]:
        return ["kernel", "recurrent_kernel"]

    def projected(self, x: Any) -> Any:
        """The part that does not depend on the state, for all steps at once."""
        kernel = self.weight("kernel", [x.spec.dim(-1), self.gate_count * self.units])
        return self.with_bias(project(x, kernel))

    def recurrent_kernel(self) -> Any:
        return self.weight("recurrent_kernel", [self.units, self.gate_count * self.units])

    def step(self) -> Step:
        raise NotImplementedError

    def call(self, x: Any, states: Any) -> Any:
        states = self.step()(self.projected(x), *nest.flatten(states))
        return [states[0], states]


@layer("SimpleRNNCell")
class SimpleRNNCell(Cell):
    def step(self) -> Step:
        kernel = self.recurrent_kernel()
        return lambda x, h: [self.activate(x + raw.MatMul(h, kernel))]


class GatedCell(Cell):
    recurrent_activation: Any = "sigmoid"

    def prepare(self) -> None:
        super().prepare()
        self.gate = add_activation(self, "recurrent_activation")


@layer("LSTMCell")
class LSTMCell(GatedCell):
    gate_count = 4
    state_count = 2

    def step(self) -> Step:
        kernel = self.recurrent_kernel()
        return lambda x, h, c: self.advance(x + raw.MatMul(h, kernel), c)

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

    def step(self) -> Step:
        kernel, units = self.recurrent_kernel(), self.units
        gate_kernel, candidate_kernel = split(kernel, [2 * units, units], 1)

        def step(x: Any, h: Any) -> list[Any]:
            x_keep, x_reset, x_candidate = split(x, 3, 1)
            if self.reset_after:
                keep, reset, recalled = split(self.with_bias(raw.MatMul(h, kernel), row=1), 3, 1)
                recalled *= self.gate(x_reset + reset)
            else:
                keep, reset = split(raw.MatMul(h, gate_kernel), 2, 1)
                recalled = raw.MatMul(self.gate(x_reset + reset) * h, candidate_kernel)
            keep = self.gate(x_keep + keep)
            return [keep * h + (1 - keep) * self.activate(x_candidate + recalled)]

        return step


class ConvLSTMCell(LSTMCell):
    """It takes and gives pictures with the channels last."""

    kernel_size: Any
    strides: Any = 1
    padding: str = "valid"
    dilation_rate: Any = 1

    def projected(self, x: Any) -> Any:
        rank = x.rank - 3
        sizes, strides, rates = (
            per_axis(getattr(self, key), rank, key)
            for key in ("kernel_size", "strides", "dilation_rate")
        )
        kernel = self.weight("kernel", [*sizes, x.spec.dim(-1), 4 * self.units])
        y = over_steps(lambda items: convolve(self, items, kernel, strides, self.padding, rates), x)
        return self.with_bias(y)

    def step(self) -> Step:
        kernel = self.weight("recurrent_kernel")
        ones = [1] * (kernel.rank - 2)
        return lambda x, h, c: self.advance(x + convolve(self, h, kernel, ones, "same", ones), c)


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
