"""The many inputs of a fused LSTM, sorted by gate."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorlet.core.dispatch import raw
from tensorlet.models.tflite.node import Value, required

GATES = ("input", "forget", "cell", "output")
WEIGHT_COUNT = 17
"""Four input and four recurrent matrices, three peepholes, four biases, and a projection's two."""


class Gate(NamedTuple):
    weights: Value
    recurrent_weights: Value
    bias: Value
    peephole: Value | None
    norm: Value | None
    """The coefficients of its layer normalisation, after which the bias is added."""


class LstmWeights:
    def __init__(
        self,
        weights: Sequence[Value | None],
        states: Sequence[Value | None],
        norms: Sequence[Value | None] = (),
    ) -> None:
        peepholes = [weights[8], weights[9], None, weights[10]]
        self.gates: dict[str, Gate] = {}
        """Without an input gate, the cell admits as much as it forgets."""
        for i, name in enumerate(GATES):
            if name != "input" or weights[i] is not None:
                parts = [weights[i], weights[4 + i], weights[11 + i]]
                matrix, recurrent, bias = required(parts, f"a part of the {name} gate")
                norm = norms[i] if norms else None
                self.gates[name] = Gate(matrix, recurrent, bias, peepholes[i], norm)
        self.is_normalized = self.gates["forget"].norm is not None
        if any(gate.norm is not None for gate in self.gates.values()):
            required([gate.norm for gate in self.gates.values()], "a gate's normalisation")
        self.projection, self.projection_bias = weights[15:]
        self.states = required(states, "a state")
        cells = self.gates["forget"].weights.dims(2)[0]
        self.widths = cells if self.projection is None else self.projection.dims(2)[0], cells

    def by_gate(self, sums: Any) -> dict[str, Any]:
        """Cuts rows that hold all the gates side by side."""
        return dict(zip(self.gates, raw.Split(1, sums, num_split=len(self.gates))))
