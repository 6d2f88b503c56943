"""The fused LSTM operators, with float or dynamic-range weights."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.models.tflite.node import Node, Value, required, rule
from tensorlet.models.tflite.rules import integer_lstm
from tensorlet.models.tflite.rules.activations import activate
from tensorlet.models.tflite.rules.dense import stacked
from tensorlet.models.tflite.rules.lstm_weights import WEIGHT_COUNT, Gate, LstmWeights
from tensorlet.models.tflite.rules.recurrent import (
    Cell,
    linear_of,
    real_weights,
    run_both_ways,
    run_sequence,
    run_step,
)

_NORM_EPSILON = 1e-8


def _cell(node: Node, x: Value, weights: LstmWeights) -> Cell:
    make = integer_lstm.IntegerLstm if x.is_quantized else _FloatLstm
    lstm = make(node, x, weights)
    return Cell(lstm.project, lstm.step, weights.states, weights.widths)


class _FloatLstm:
    def __init__(self, node: Node, x: Value, weights: LstmWeights) -> None:
        self.options = node.options
        self.weights = weights
        gates = weights.gates.values()
        self.input_linear = linear_of(node, [gate.weights for gate in gates], x)
        self.peepholes = {
            name: real_weights(gate.peephole, x)
            for name, gate in weights.gates.items()
            if gate.peephole is not None
        }
        recurrent = [gate.recurrent_weights for gate in gates]
        if all(len(matrix.tensor.shape) == 1 for matrix in recurrent):
            diagonal = stacked([real_weights(vector, x) for vector in recurrent])
            self.recur: Any = lambda hidden: raw.Tile(hidden, [1, len(recurrent)]) * diagonal
        else:
            self.recur = linear_of(node, recurrent, x)
        if weights.projection is not None:
            self.output_linear = linear_of(node, [weights.projection], x)

    def project(self, rows: Any) -> Any:
        projected = self.input_linear(rows)
        if self.weights.is_normalized:
            return projected
        return raw.BiasAdd(projected, stacked([gate.bias for gate in self.weights.gates.values()]))

    def step(self, projected: Any, hidden: Any, cell: Any) -> list[Any]:
        sums = self.weights.by_gate(projected + self.recur(hidden))

        def gate(name: str, cell: Any) -> Any:
            total = sums[name]
            if name in self.peepholes:
                total += cell * self.peepholes[name]
            return _normalized(total, self.weights.gates[name])

        activation = self.options["activation"]
        keep = raw.Sigmoid(gate("forget", cell))
        admit = raw.Sigmoid(gate("input", cell)) if "input" in sums else 1 - keep
        cell = keep * cell + admit * activate(gate("cell", cell), activation)
        cell = _clip(cell, self.options["cell_clip"])
        hidden = raw.Sigmoid(gate("output", cell)) * activate(cell, activation)
        if self.weights.projection is None:
            return [hidden, cell]
        hidden = self.output_linear(hidden)
        if self.weights.projection_bias is not None:
            hidden = raw.BiasAdd(hidden, self.weights.projection_bias)
        return [_clip(hidden, self.options["proj_clip"]), cell]


def _normalized(x: Any, gate: Gate) -> Any:
    if gate.norm is None:
        return x
    centred = x - raw.Mean(x, 1, keep_dims=True)
    variance = raw.Mean(raw.Square(centred), 1, keep_dims=True)
    return centred * raw.Rsqrt(variance + _NORM_EPSILON) * gate.norm + gate.bias


def _clip(x: Any, limit: float) -> Any:
    return raw.Minimum(raw.Maximum(x, -limit), limit) if limit > 0 else x


def _one_way(node: Node, x: Value, inputs: Sequence[Value | None]) -> Cell:
    if len(inputs) not in (WEIGHT_COUNT + 2, WEIGHT_COUNT + 6):
        raise InvalidArgumentError(f"it takes 20 or 24 inputs, but has {len(inputs) + 1}")
    weights, states, norms = inputs[:WEIGHT_COUNT], inputs[WEIGHT_COUNT:][:2], inputs[19:]
    return _cell(node, x, LstmWeights(weights, states, norms))


@rule("LSTM")
def lstm(node: Node, x: Value, *inputs: Value | None) -> Any:
    if node.options["kernel_type"] == "BASIC":
        return _basic(node, x, *required(inputs))
    return run_step(node, _one_way(node, x, inputs), x)


@rule("UNIDIRECTIONAL_SEQUENCE_LSTM")
def sequence_lstm(node: Node, x: Value, *inputs: Value | None) -> Any:
    run = run_step if len(x.tensor.shape) == 2 else run_sequence
    return run(node, _one_way(node, x, inputs), x)


@rule("BIDIRECTIONAL_SEQUENCE_LSTM")
def bidirectional_lstm(node: Node, x: Value, *inputs: Value | None) -> Any:
    if len(inputs) != 47:
        raise InvalidArgumentError(f"it takes 48 inputs, but has {len(inputs) + 1}")
    weights = inputs[:WEIGHT_COUNT], inputs[WEIGHT_COUNT:34]
    states, aux, aux_weights = (
        (inputs[34:36], inputs[36:38]),
        inputs[38],
        (inputs[39:43], inputs[43:]),
    )
    cells = [_cell(node, x, LstmWeights(*direction)) for direction in zip(weights, states)]
    present = [[matrix for matrix in matrices if matrix is not None] for matrices in aux_weights]
    return run_both_ways(node, cells, x, aux, present)


def _basic(node: Node, x: Value, *inputs: Value) -> list[Any]:
    """The oldest form: one matrix for input and state together, and its workings as results."""
    hidden, weights, bias, cell = inputs
    joined = raw.ConcatV2([x, hidden], -1)
    if x.is_quantized:
        new_hidden, new_cell, sums = integer_lstm.basic_step(joined, weights, bias, cell)
    else:
        sums = raw.BiasAdd(raw.BatchMatMulV2(joined, weights, adj_y=True), bias)
        admit, candidate, keep, show = raw.Split(-1, sums, num_split=4)
        new_cell = raw.Sigmoid(admit) * raw.Tanh(candidate) + raw.Sigmoid(keep) * cell
        new_hidden = raw.Sigmoid(show) * raw.Tanh(new_cell)
    node.scope.assign(hidden, new_hidden)
    node.scope.assign(cell, new_cell)
    return [new_hidden, new_cell, joined, sums]
