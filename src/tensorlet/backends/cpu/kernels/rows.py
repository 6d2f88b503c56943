"""A formula that holds sums or extremes of its own rows, as every kind of layer norm does."""

from functools import partial

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Span, Value
from tensorlet.backends.cpu.kernels.formula import Formula, identity_of
from tensorlet.backends.cpu.kernels.reductions import reduce_values
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.properties import cached_property

_REDUCTIONS = ("sum", "max", "min")


@dataclass(frozen=True)
class RowFormula:
    """Finishes each row while it is in the nearest cache, and stores nothing in between."""

    formula: Formula

    @cached_property
    def parameters(self) -> tuple[str, ...]:
        return ("rows", "length", *self.formula.matrix_parameters)

    def emit(self, k: Emitter) -> None:
        formula, length = self.formula, k.integer("length")
        with k.loop(k.integer("rows"), runs_once=True) as row:
            starts = []
            for index, (dtype, access) in enumerate(formula.operands):
                start = k.pointer(f"operand{index}", dtype)
                moves = access in ("vector", "row")
                starts.append(start + row * k.integer(f"operand{index}_stride") if moves else start)
            # The terms that are one number for the whole row.
            known: dict[int, Value] = {}

            def value_at(place: int, column: Value, span: Span) -> Value:
                def load(index: int) -> Value:
                    return (starts[index] + column).load(span)

                return formula.value_at(place, k, span.lanes, load, known)

            for place, (function, dtype, arguments, detail) in enumerate(formula.terms):
                if function in _REDUCTIONS:
                    identity = k.constant(identity_of(function, dtype), dtype, k.lanes)
                    values = partial(value_at, arguments[0])
                    known[place] = reduce_values(k, function, identity, values, length)
                elif function == "load":
                    if formula.operands[detail][1] in ("scalar", "row"):
                        known[place] = starts[detail].load()
                elif all(argument in known for argument in arguments):
                    known[place] = value_at(place, k.constant(0), Span(1)).lane(0)

            out = k.pointer("out", formula.dtype) + row * k.integer("out_stride")
            last = len(formula.terms) - 1
            k.sweep(length, lambda at, span: (out + at).store(value_at(last, at, span), span))
