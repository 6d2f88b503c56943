"""The simple recurrent operators, RNN and SVDF, and how any cell is run along a sequence."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import UnimplementedError
from tensorlet.graph.control_flow import while_loop
from tensorlet.models.tflite.node import Node, Value, checked_scale, required, rule
from tensorlet.models.tflite.quantization import multiplier_attrs, output_attrs, whole_range
from tensorlet.models.tflite.rules.dense import NO_BIAS, Linear, float_weights, with_bias


class Cell(NamedTuple):
    """One recurrent layer. Its first state is also its output."""

    project: Callable[[Any], Any]
    """Multiplies rows of input by their weights, which is done for all steps at once."""
    step: Callable[..., Sequence[Any]]
    """From one step's projected input and the states, to the next states."""
    states: Sequence[Value]
    widths: Sequence[int]
    """Of each state. A file may store them flat."""


def run_step(node: Node, cell: Cell, x: Value) -> Any:
    states = cell.step(cell.project(x), *_read_states(cell))
    _write_states(node, cell, states)
    return states[0]


def run_sequence(
    node: Node, cell: Cell, x: Any, *, added: Any = None, reverse: bool = False
) -> Any:
    """The outputs of all steps. `added` holds the projected rows of a second input."""
    is_time_major = node.options.get("time_major", True)
    time_axis, shape = 0 if is_time_major else 1, raw.Shape(x)
    projected = cell.project(_as_rows(x))
    if added is not None:
        projected += added
    projected = raw.Reshape(projected, [shape[0], shape[1], raw.Shape(projected)[1]])
    length, first_states = shape[time_axis], _read_states(cell)

    def body(count: Any, outputs: Any, *states: Any) -> Any:
        time = length - 1 - count if reverse else count
        new = cell.step(raw.GatherV2(projected, time, time_axis), *states)
        return count + 1, raw.TensorListSetItem(outputs, time, new[0]), *new

    step_shape, dtype = raw.Shape(first_states[0]), first_states[0].dtype
    outputs = raw.TensorListReserve(step_shape, length, element_dtype=dtype)
    _, outputs, *states = while_loop(
        lambda count, *_: count < length, body, (0, outputs, *first_states)
    )
    _write_states(node, cell, states)
    stacked = raw.TensorListStack(outputs, step_shape, element_dtype=dtype)
    stacked = raw.Reshape(stacked, raw.ConcatV2([[length], step_shape], 0))
    return stacked if is_time_major else raw.Transpose(stacked, [1, 0, 2])


def _as_rows(x: Any) -> Any:
    return raw.Reshape(x, [-1, raw.Shape(x)[-1]])


def _read_states(cell: Cell) -> list[Any]:
    return [raw.Reshape(state, [-1, width]) for state, width in zip(cell.states, cell.widths)]


def _write_states(node: Node, cell: Cell, values: Sequence[Any]) -> None:
    for state, value in zip(cell.states, values):
        node.scope.assign(state, value)


def run_both_ways(
    node: Node,
    cells: Sequence[Cell],
    x: Value,
    aux: Value | None,
    aux_weights: Sequence[Sequence[Value]],
) -> Any:
    """A second input feeds both directions if it has weights, and else is the backward one's."""
    outputs = []
    for cell, matrices, reverse in zip(cells, aux_weights, (False, True)):
        source, added = x, None
        if aux is not None and matrices:
            added = linear_of(node, matrices, aux)(_as_rows(aux))
        elif aux is not None and reverse:
            source = aux
        outputs.append(run_sequence(node, cell, source, added=added, reverse=reverse))
    return raw.ConcatV2(outputs, 2) if node.options["merge_outputs"] else outputs


def linear_of(node: Node, matrices: Sequence[Value], like: Value) -> Linear:
    if not like.dtype.is_floating:
        raise UnimplementedError(f"{like.dtype} input")
    return Linear(matrices, like, node.options["asymmetric_quantize_inputs"])


def _rnn_cell(node: Node, x: Value, inputs: Sequence[Value | None]) -> Cell:
    weights, recurrent_weights, bias, state = required(inputs)
    recur = linear_of(node, [recurrent_weights], x)

    def step(projected: Any, hidden: Any) -> list[Any]:
        return [with_bias(node, projected + recur(hidden), bias)]

    return Cell(linear_of(node, [weights], x), step, [state], weights.dims(2)[:1])


@rule("RNN")
def rnn(node: Node, x: Value, *inputs: Value | None) -> Any:
    return run_step(node, _rnn_cell(node, x, inputs), x)


@rule("UNIDIRECTIONAL_SEQUENCE_RNN")
def sequence_rnn(node: Node, x: Value, *inputs: Value | None) -> Any:
    return run_sequence(node, _rnn_cell(node, x, inputs), x)


@rule("BIDIRECTIONAL_SEQUENCE_RNN")
def bidirectional_rnn(node: Node, x: Value, *inputs: Value | None) -> Any:
    cells = [_rnn_cell(node, x, inputs[start : start + 4]) for start in (0, 4)]
    aux, *aux_weights = inputs[8:] or [None] * 3
    return run_both_ways(node, cells, x, aux, [[] if w is None else [w] for w in aux_weights])


@rule("SVDF")
def svdf(node: Node, x: Value, features: Value, times: Value, *inputs: Value | None) -> Any:
    """Each filter remembers its last few responses, and weighs them; `rank` filters make a unit."""
    bias, state = inputs[0], required(inputs[1:])[0]
    filters, memory = times.dims(2)
    if x.is_quantized:
        response = raw._LiteMatMul(
            x,
            features,
            NO_BIAS,
            [float(x.scale * features.scale / state.scale)],
            input_zero_point=x.zero_point,
            filter_zero_point=0,
            rounding="twice",
            adj_y=True,
            **whole_range(state.dtype),
        )
    else:
        response = linear_of(node, [features], x)(x)
    earlier = raw.Reshape(state, [-1, filters, memory])[:, :, 1:]
    remembered = raw.ConcatV2([earlier, raw.ExpandDims(response, 2)], 2)
    node.scope.assign(state, remembered)

    def by_unit(products: Any) -> Any:
        rank = node.options["rank"]
        return raw.Sum(raw.Reshape(products, [-1, filters // rank, rank * memory]), 2)

    if not x.is_quantized:
        return with_bias(node, by_unit(remembered * real_weights(times, x)), bias)
    sums = by_unit(raw.Cast(remembered, DstT=dtypes.int32) * raw.Cast(times, DstT=dtypes.int32))
    return raw._LiteRequantize(
        sums if bias is None else sums + bias,
        input_zero_point=0,
        **multiplier_attrs(state.scale * times.scale / checked_scale(node.result)),
        **output_attrs(node.result),
    )


def real_weights(weights: Value, like: Value) -> Any:
    """Weights that multiply floats one by one, so that nothing is gained by keeping them whole."""
    whole = float_weights(weights, like)
    return whole * float(weights.scale) if weights.dtype.is_integer else whole
