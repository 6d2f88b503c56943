"""LSTM and GRU cells as single ops, and the LSTM over a whole sequence."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import shapes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.registry import Op, op
from tensorlet.core.shapes import Dim, Dims, Shape
from tensorlet.core.spec import Array, Spec
from tensorlet.core.traits import Trait
from tensorlet.ops.gradient_support import Gradients

_MOST_UNROLLED_STEPS = 32


class Functions(NamedTuple):
    """What a cell needs beside operators, so that one formula serves arrays and ops."""

    sigmoid: Callable[[Any], Any]
    tanh: Callable[[Any], Any]
    clip: Callable[[Any, float], Any]
    join: Callable[[Any, Any], Any]


_ON_ARRAYS = Functions(
    sigmoid=lambda x: 1 / (1 + np.exp(-x)),
    tanh=np.tanh,
    clip=lambda x, limit: x.clip(-limit, limit),
    join=lambda a, b: np.concatenate([a, b], axis=1),
)
_WITH_OPS = Functions(
    sigmoid=lambda x: raw.Sigmoid(x),
    tanh=lambda x: raw.Tanh(x),
    clip=lambda x, limit: raw.Maximum(raw.Minimum(x, limit), -limit),
    join=lambda a, b: raw.ConcatV2([a, b], 1),
)


def _require(spec: Spec, dims: Dims, name: str) -> None:
    shapes.merge(spec.shape, dims, f"the shape of {name} and the one that the other inputs imply")


def _weight_dims(inputs: Dim, cells: Dim, gates: int) -> Dims:
    rows = None if inputs is None or cells is None else inputs + cells
    return (rows, shapes.size_of((gates, cells)))


class LSTM(Op):
    """The weights hold four gates side by side: input, candidate, forget and output.

    In the V2 ops the middle two change places. `peepholes` are the input, forget and output
    gates' weights on the cell state. A step's activations are i, cs, f, o, ci, co and h.
    """

    widens = True

    use_peephole: bool
    forget_bias: float = 0.0
    cell_clip: float = 0.0

    def __post_init__(self) -> None:
        self.gate_places = (0, 2, 1, 3) if self.op_type.endswith("V2") else (0, 1, 2, 3)

    def state_dims(self, x_dims: Dims, parameters: Sequence[Spec]) -> Dims:
        """[batch, cells], after checking cs_prev, h_prev, w, the peepholes and b."""
        cs, h, w, *peepholes, b = parameters
        batch, cells = cs.require_rank(2, "cs_prev")
        dims = (shapes.merge_dims(x_dims[0], batch, "the batch sizes of x and cs_prev"), cells)
        _require(h, dims, "h_prev")
        _require(w, _weight_dims(x_dims[1], cells, 4), "w")
        _require(b, (shapes.size_of((4, cells)),), "b")
        for peephole in peepholes:
            peephole.require_rank(1, "a peephole")
            if self.use_peephole:
                _require(peephole, (cells,), "a peephole")
        return dims

    def step(self, do: Functions, gates: Any, cs_prev: Any, peepholes: Sequence[Any]) -> list[Any]:
        cells = cs_prev.shape[1]
        i, ci, f, o = (gates[:, at * cells : (at + 1) * cells] for at in self.gate_places)
        if self.forget_bias:
            f = f + self.forget_bias
        if self.use_peephole:
            i, f = i + cs_prev * peepholes[0], f + cs_prev * peepholes[1]
        i, ci, f = do.sigmoid(i), do.tanh(ci), do.sigmoid(f)
        cs = i * ci + f * cs_prev
        if self.cell_clip > 0:
            cs = do.clip(cs, self.cell_clip)
        o = do.sigmoid(o + cs * peepholes[2] if self.use_peephole else o)
        co = do.tanh(cs)
        return [i, cs, f, o, ci, co, o * co]

    def step_back(
        self,
        activations: Sequence[Array],
        cs_prev: Array,
        peepholes: Sequence[Array],
        d_cs: Array,
        d_h: Array,
    ) -> list[Array]:
        """The gradients of cs_prev, the gates and the peepholes. The clip is taken to be idle."""
        i, cs, f, o, ci, co = activations
        d_o = o * (1 - o) * d_h * co
        d_cs = d_cs + (1 - co * co) * d_h * o
        if self.use_peephole:
            d_cs += d_o * peepholes[2]
        d_i, d_f = i * (1 - i) * d_cs * ci, f * (1 - f) * d_cs * cs_prev
        parts = [d_i, (1 - ci * ci) * d_cs * i, d_f, d_o]
        d_gates = np.concatenate([parts[at] for at in self.gate_places], axis=1)
        if not self.use_peephole:
            return [d_cs * f, d_gates, *map(np.zeros_like, peepholes)]
        d_peepholes = [term.sum(axis=0) for term in (d_i * cs_prev, d_f * cs_prev, d_o * cs)]
        return [d_cs * f + d_i * peepholes[0] + d_f * peepholes[1], d_gates, *d_peepholes]


@op("LSTMBlockCell")
class LSTMBlockCell(LSTM):
    def infer(self, x: Spec, *parameters: Spec) -> list[Shape]:
        return [self.state_dims(x.require_rank(2, "x"), parameters)] * 7

    def run(self, *inputs: Array) -> list[Array]:
        return self._cell(_ON_ARRAYS, *inputs)

    def decompose(self, *inputs: Any) -> Any:
        return self._cell(_WITH_OPS, *inputs)

    def _cell(self, do: Functions, *inputs: Any) -> list[Any]:
        x, cs_prev, h_prev, w, *peepholes, b = inputs
        return self.step(do, do.join(x, h_prev) @ w + b, cs_prev, peepholes)


@op("LSTMBlockCellGrad")
class LSTMBlockCellGrad(LSTM):
    def infer(self, x: Spec, *rest: Spec) -> list[Shape]:
        dims = self.state_dims(x.require_rank(2, "x"), rest[:7])
        for activation in rest[7:]:
            _require(activation, dims, "an activation or its gradient")
        gates = (dims[0], shapes.size_of((4, dims[1])))
        return [dims, gates, *(peephole.shape for peephole in rest[3:6])]

    def run(self, x: Array, cs_prev: Array, h_prev: Array, w: Array, *rest: Array) -> list[Array]:
        peepholes, (*activations, d_cs, d_h) = rest[:3], rest[4:]
        return self.step_back(activations, cs_prev, peepholes, d_cs, d_h)


class LSTMSequence(LSTM):
    """x is [time, batch, inputs]; only the first `length` steps are taken."""

    def sequence_dims(self, length: Spec, x: Spec, parameters: Sequence[Spec]) -> Dims:
        time, *x_dims = x.require_rank(3, "x")
        length.require_rank(0, "seq_len_max")
        steps = length.item()
        if steps is not None and time is not None and not 0 <= steps <= time:
            raise InvalidArgumentError(f"seq_len_max {steps} is outside [0, {time}]")
        return (time, *self.state_dims(tuple(x_dims), parameters))


@op("BlockLSTM", "BlockLSTMV2", traits=Trait.HEAVY)
class BlockLSTM(LSTMSequence):
    def infer(self, length: Spec, x: Spec, *parameters: Spec) -> list[Shape]:
        return [self.sequence_dims(length, x, parameters)] * 7

    def run(self, length: Array, x: Array, *parameters: Array) -> list[Array]:
        cs, h, w, *peepholes, b = parameters
        (time, batch, inputs), steps = x.shape, int(length)
        from_x = x[:steps].reshape(steps * batch, inputs) @ w[:inputs] + b
        results = np.zeros((7, time, *cs.shape), x.dtype)
        for t, gates in enumerate(from_x.reshape(steps, batch, len(b))):
            results[:, t] = self.step(_ON_ARRAYS, gates + h @ w[inputs:], cs, peepholes)
            cs, h = results[1, t], results[6, t]
        return list(results)

    def gradient(self, dy: list[Any], y: list[Any], *inputs: Any) -> Gradients:
        """As in TensorFlow, only `cs` and `h` pass a gradient on."""
        backward = getattr(raw, self.op_type.replace("LSTM", "LSTMGrad"))
        return None, *backward(*inputs, *y, dy[1], dy[6], use_peephole=self.use_peephole)

    def decompose(self, length: Any, x: Any, *parameters: Any) -> Any:
        cs, h, w, *peepholes, b = parameters
        time, batch, inputs = x.spec.shape
        if length.spec.item() != time or time > _MOST_UNROLLED_STEPS or not x.spec.size:
            return None
        from_x, recurrent = raw.Reshape(x, [-1, inputs]) @ w[:inputs] + b, w[inputs:]
        steps = []
        for start in range(0, time * batch, batch):
            gates = from_x[start : start + batch] + h @ recurrent
            steps.append(self.step(_WITH_OPS, gates, cs, peepholes))
            cs, h = steps[-1][1], steps[-1][6]
        return [raw.Pack(list(series)) for series in zip(*steps)]


@op("BlockLSTMGrad", "BlockLSTMGradV2", traits=Trait.HEAVY)
class BlockLSTMGrad(LSTMSequence):
    def infer(self, length: Spec, x: Spec, *rest: Spec) -> list[Shape]:
        dims = self.sequence_dims(length, x, rest[:7])
        for activation in rest[7:]:
            _require(activation, dims, "an activation or its gradient")
        return [x.shape, *(parameter.shape for parameter in rest[:7])]

    def run(self, length: Array, x: Array, *rest: Array) -> list[Array]:
        first_cs, first_h, w, *peepholes, b = rest[:7]
        *activations, h, cs_seeds, h_seeds = rest[7:]
        inputs, steps = x.shape[2], int(length)
        cs_before = np.concatenate([first_cs[None], activations[1]])
        h_before = np.concatenate([first_h[None], h])
        d_gates = np.zeros((*x.shape[:2], len(b)), x.dtype)
        d_cs, d_h = np.zeros_like(first_cs), np.zeros_like(first_h)
        d_peepholes = [np.zeros_like(peephole) for peephole in peepholes]
        for t in reversed(range(steps)):
            now = [series[t] for series in activations]
            seeds = (d_cs + cs_seeds[t], d_h + h_seeds[t])
            d_cs, d_gates[t], *terms = self.step_back(now, cs_before[t], peepholes, *seeds)
            d_h = d_gates[t] @ w[inputs:].T
            d_peepholes = [total + term for total, term in zip(d_peepholes, terms)]
        sources = np.concatenate([x[:steps], h_before[:steps]], axis=2)
        d_w = np.tensordot(sources, d_gates[:steps], axes=([0, 1], [0, 1]))
        return [d_gates @ w[:inputs].T, d_cs, d_h, d_w, *d_peepholes, d_gates.sum(axis=(0, 1))]


def _gru_state_dims(x: Spec, h: Spec, w_ru: Spec, w_c: Spec, b_ru: Spec, b_c: Spec) -> Dims:
    (batch, inputs), (h_batch, cells) = x.require_rank(2, "x"), h.require_rank(2, "h_prev")
    _require(w_ru, _weight_dims(inputs, cells, 2), "w_ru")
    _require(w_c, _weight_dims(inputs, cells, 1), "w_c")
    _require(b_ru, (shapes.size_of((2, cells)),), "b_ru")
    _require(b_c, (cells,), "b_c")
    return (shapes.merge_dims(batch, h_batch, "the batch sizes of x and h_prev"), cells)


def _gru_cell(do: Functions, x: Any, h: Any, w_ru: Any, w_c: Any, b_ru: Any, b_c: Any) -> list[Any]:
    gates = do.sigmoid(do.join(x, h) @ w_ru + b_ru)
    reset, update = gates[:, : h.shape[1]], gates[:, h.shape[1] :]
    candidate = do.tanh(do.join(x, h * reset) @ w_c + b_c)
    return [reset, update, candidate, update * (h - candidate) + candidate]


@op("GRUBlockCell")
class GRUBlockCell(Op):
    def infer(self, *inputs: Spec) -> list[Shape]:
        return [_gru_state_dims(*inputs)] * 4

    def run(self, *inputs: Array) -> list[Array]:
        return _gru_cell(_ON_ARRAYS, *inputs)

    def decompose(self, *inputs: Any) -> Any:
        return _gru_cell(_WITH_OPS, *inputs)


@op("GRUBlockCellGrad")
class GRUBlockCellGrad(Op):
    """Gives the gradients of x, h_prev, and the candidate and the gates before activation."""

    def infer(self, *inputs: Spec) -> list[Shape]:
        dims = _gru_state_dims(*inputs[:6])
        for activation in inputs[6:]:
            _require(activation, dims, "an activation or its gradient")
        return [inputs[0].shape, dims, dims, (dims[0], shapes.size_of((2, dims[1])))]

    def run(self, x: Array, h: Array, w_ru: Array, w_c: Array, *rest: Array) -> list[Array]:
        _, _, reset, update, candidate, dy = rest
        d_candidate = dy * (1 - update) * (1 - candidate * candidate)
        d_x, d_reset_h = np.hsplit(d_candidate @ w_c.T, [x.shape[1]])
        d_reset = d_reset_h * h * reset * (1 - reset)
        d_gates = np.hstack([d_reset, dy * (h - candidate) * update * (1 - update)])
        x_by_gates, h_by_gates = np.hsplit(d_gates @ w_ru.T, [x.shape[1]])
        d_h = h_by_gates + d_reset_h * reset + dy * update
        return [d_x + x_by_gates, d_h, d_candidate, d_gates]
