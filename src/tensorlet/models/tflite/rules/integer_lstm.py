"""The fused LSTM in integers: 8-bit inputs and weights, with 16-bit gates and cell state.

A gate's sum has 12 fraction bits, and its value after the activation has 15.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.models.tflite.node import Node, Value, checked_scale
from tensorlet.models.tflite.quantization import (
    every_value,
    multiplier_attrs,
    whole_log2,
    whole_range,
)
from tensorlet.models.tflite.rules.arithmetic import Q15_PRODUCT
from tensorlet.models.tflite.rules.dense import NO_BIAS, stacked
from tensorlet.models.tflite.rules.lstm_weights import GATES, LstmWeights
from tensorlet.ops.lite import fixed_point as fixed
from tensorlet.ops.lite.rescale import rounding_shift

_GATE_WHOLE_BITS = 3
_ALMOST_ONE = (1 << 31) - 1
"""As a multiplier, it leaves a product of two int16 values as it is."""


class IntegerLstm:
    def __init__(self, node: Node, x: Value, weights: LstmWeights) -> None:
        inner = [node.scope.tensors[index] for index in node.operator.intermediates]
        if len(inner) != 5 or x.dtype is not dtypes.int8:
            raise UnimplementedError("an integer LSTM other than int8 with 16-bit gates")
        self.x, self.weights, self.options = x, weights, node.options
        self.hidden_state, self.cell_state = weights.states
        self.unprojected = inner[4]
        self.gate_scales = {
            name: checked_scale(tensor) if weights.is_normalized else np.float32(2**-12)
            for name, tensor in zip(GATES, inner)
        }
        exponent = whole_log2(self.cell_state.scale)
        if exponent is None or not -30 <= exponent <= -9:
            raise InvalidArgumentError("the cell state's scale must be a power of two up to 2**-9")
        self.cell_whole_bits = 15 + exponent
        self.recurrent = stacked([gate.recurrent_weights for gate in weights.gates.values()])

    def project(self, rows: Any) -> Any:
        gates = self.weights.gates
        bias = NO_BIAS if self.weights.is_normalized else stacked([g.bias for g in gates.values()])
        matrices = {name: gate.weights for name, gate in gates.items()}
        weights, multipliers = stacked(list(matrices.values())), self._multipliers(matrices, self.x)
        return _matmul(
            rows, weights, bias, multipliers, self.x.zero_point, whole_range(dtypes.int16)
        )

    def _multipliers(self, matrices: dict[str, Value], source: Value) -> np.ndarray:
        reals = [m.scale * source.scale / self.gate_scales[name] for name, m in matrices.items()]
        return np.repeat(np.array(reals, np.float64), self.weights.widths[1])

    def step(self, projected: Any, hidden: Any, cell: Any) -> list[Any]:
        matrices = {name: gate.recurrent_weights for name, gate in self.weights.gates.items()}
        multipliers = self._multipliers(matrices, self.hidden_state)
        zero_point, wide = self.hidden_state.zero_point, whole_range(dtypes.int32)
        recurred = _matmul(hidden, self.recurrent, NO_BIAS, multipliers, zero_point, wide)
        sums = self.weights.by_gate(_saturating_add(projected, recurred))

        keep = _logistic(self._gate("forget", sums, cell))
        admit = _logistic(self._gate("input", sums, cell)) if "input" in sums else 32767 - keep
        candidate = _tanh(self._gate("cell", sums, cell), _GATE_WHOLE_BITS)
        kept = _multiply(keep, cell, _ALMOST_ONE, -15)
        admitted = _multiply(admit, candidate, _ALMOST_ONE, -15 - self.cell_whole_bits)
        cell = _clip(_saturating_add(kept, admitted), self.options["cell_clip"], self.cell_state)
        show = _logistic(self._gate("output", sums, cell))
        return [self._output(show, _tanh(cell, self.cell_whole_bits)), cell]

    def _gate(self, name: str, sums: dict[str, Any], cell: Any) -> Any:
        gate, total = self.weights.gates[name], sums[name]
        if gate.peephole is not None:
            cell_scale = np.float32(2.0 ** (self.cell_whole_bits - 15))
            scaling = multiplier_attrs(cell_scale * gate.peephole.scale / self.gate_scales[name])
            peeped = _multiply(
                cell, self._peephole_weights(gate.peephole, cell), **scaling, dtype=dtypes.int32
            )
            total = _saturating_add(total, peeped)
        if gate.norm is None:
            return total
        return raw._LiteLayerNorm(
            total,
            gate.norm,
            gate.bias,
            least_variance=max(1, int(10000 * gate.norm.scale)),
            **multiplier_attrs(float(gate.norm.scale) * 2**12),
            **whole_range(dtypes.int16),
        )

    def _peephole_weights(self, weights: Value, cell: Any) -> Any:
        """LiteRT takes the cell state's rows to be as wide as the output's.

        With a narrowing projection its weights therefore meet the wrong cells, and leave the rest
        out. A model that was tuned on LiteRT expects just that.
        """
        outputs, cells = self.weights.widths
        if outputs >= cells:
            return weights
        # A batch-major sequence is run one sample at a time.
        rows = raw.Shape(cell)[0] if self.options.get("time_major", True) else 1
        used = raw.Tile(weights[:outputs], [rows])
        return raw.Reshape(raw.Pad(used, [[0, rows * (cells - outputs)]]), [rows, cells])

    def _output(self, show: Any, squashed: Any) -> Any:
        projection, state = self.weights.projection, self.hidden_state
        scale, zero_point = checked_scale(self.unprojected), self.unprojected.zero_point
        if projection is not None:
            zero_point = -zero_point  # LiteRT does so, and its results saturate accordingly.
        scaling = multiplier_attrs(np.float32(2**-30 / float(scale)))
        hidden = _multiply(show, squashed, **scaling, dtype=dtypes.int8, zero_point=zero_point)
        if projection is None:
            return hidden
        bias = NO_BIAS if self.weights.projection_bias is None else self.weights.projection_bias
        multiplier = [float(projection.scale * scale / state.scale)]
        output = whole_range(dtypes.int8, state.zero_point)
        projected = _matmul(hidden, projection, bias, multiplier, zero_point, output)
        return _clip(projected, self.options["proj_clip"], state)


def basic_step(joined: Any, weights: Value, bias: Value, cell: Value) -> tuple[Any, Any, Any]:
    """The new output, the new cell state and the gates' sums of the basic uint8 form.

    Its activations have steps of 1/128 about 128, and its cell state has 4 integer bits.
    """
    multiplier = float(bias.scale) * 2**12
    # This form alone rounds halves upward in its final shift.
    divisor = 2 ** max(-math.frexp(multiplier)[1], 0)
    attrs = whole_range(dtypes.int32) | {"rounding": "twice", "adj_y": True}
    attrs |= {"input_zero_point": 128, "filter_zero_point": weights.zero_point}
    unshifted = raw._LiteMatMul(joined, weights, bias, [multiplier * divisor], **attrs)
    sums = _saturated((unshifted + divisor // 2) // divisor)
    admit, candidate, keep, show = raw.Split(-1, sums, num_split=4)
    admitted = _multiply(_logistic(admit), _tanh(candidate, _GATE_WHOLE_BITS), Q15_PRODUCT, -4)
    new_cell = _saturating_add(admitted, _multiply(_logistic(keep), cell, Q15_PRODUCT, 0))
    squashed = _tanh(_saturating_add(new_cell, new_cell), _GATE_WHOLE_BITS)
    hidden = _multiply(_logistic(show), squashed, Q15_PRODUCT, -8, dtypes.uint8, zero_point=128)
    return hidden, new_cell, sums


def _matmul(
    x: Any, weights: Any, bias: Any, multiplier: Any, zero_point: int, output: dict[str, Any]
) -> Any:
    zero_points = {"input_zero_point": zero_point, "filter_zero_point": 0}
    return raw._LiteMatMul(
        x, weights, bias, multiplier, adj_y=True, rounding="twice", **zero_points, **output
    )


def _multiply(
    x: Any, y: Any, multiplier: int, shift: int, dtype: DType = dtypes.int16, zero_point: int = 0
) -> Any:
    attrs = {"multiplier": multiplier, "shift": shift, **whole_range(dtype, zero_point)}
    return raw._LiteMul(x, y, x_zero_point=0, y_zero_point=0, **attrs)


def _saturating_add(x: Any, y: Any) -> Any:
    return _saturated(raw.Cast(x, DstT=dtypes.int32) + raw.Cast(y, DstT=dtypes.int32))


def _saturated(x: Any) -> Any:
    return raw.Cast(raw.Minimum(raw.Maximum(x, -32768), 32767), DstT=dtypes.int16)


def _clip(x: Any, limit: float, like: Value) -> Any:
    steps = int(min(np.float32(limit) / like.scale, x.dtype.max))
    return raw.Minimum(raw.Maximum(x, -steps), steps) if steps > 0 else x


def _logistic(x: Any) -> Any:
    return raw._LiteLookup(x, _table(fixed.logistic, _GATE_WHOLE_BITS))


def _tanh(x: Any, whole_bits: int) -> Any:
    return raw._LiteLookup(x, _table(fixed.tanh, whole_bits))


@cache
def _table(function: Callable[..., np.ndarray], whole_bits: int) -> np.ndarray:
    # A cell state that stays under 1/2 has more than 15 fraction bits; the extra ones are dropped.
    x = rounding_shift(every_value(dtypes.int16), max(-whole_bits, 0))
    table = function(x, max(whole_bits, 0), 16).astype(np.int16)
    table.flags.writeable = False
    return table
