"""The rules of the ops that draw random numbers."""

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.ops.stablehlo import random_bits
from tensorlet.ops.stablehlo.arithmetic import apply, bitcast, convert
from tensorlet.ops.stablehlo.arrays import result_dims
from tensorlet.ops.stablehlo.dims import Dim, vector_of
from tensorlet.ops.stablehlo.instruction import Instruction, rule
from tensorlet.ops.stablehlo.scalars import integers_like
from tensorlet.ops.stablehlo.values import Value, value_of

_ALGORITHMS = {
    "DEFAULT": random_bits.DEFAULT,
    "PHILOX": random_bits.PHILOX,
    "THREE_FRY": random_bits.THREE_FRY,
}


@rule("rng")
def _rng(op: Instruction, a: Value, b: Value, shape: Value) -> Value:
    dims = result_dims(op, shape)
    if not a.dtype.is_floating:
        low, high = (convert(x, dtypes.int64).tensor for x in (a, b))
        return convert(value_of(raw.RandomUniformInt(vector_of(dims), low, high), dims), a.dtype)
    is_normal = op.attrs["rng_distribution"] == "NORMAL"
    draw = raw.RandomStandardNormal if is_normal else raw.RandomUniform
    unit = value_of(draw(vector_of(dims), dtype=a.dtype), dims)
    return apply("add", a, apply("multiply", unit, b if is_normal else apply("subtract", b, a)))


@rule("rng_bit_generator")
def _rng_bit_generator(op: Instruction, state: Value) -> list[Value]:
    return random_bits_of(op, state, op.dims_at(1))


def random_bits_of(op: Instruction, state: Value, dims: tuple[Dim, ...]) -> list[Value]:
    algorithm, dtype = _ALGORITHMS[op.attrs["rng_algorithm"]], op.result_at(1).dtype
    drawn = integers_like(dtype, is_signed=False)
    longs = state if state.dtype.size == 8 else state.reshaped([state.dims[0] // 2, 2])
    longs = bitcast(longs, dtypes.uint64)
    kind = dtypes.uint64 if dtype.size == 8 else dtypes.uint32
    after, bits = raw.XlaRngBitGenerator(algorithm, longs.tensor, vector_of(dims), dtype=kind)
    after = bitcast(value_of(after, longs.dims), state.dtype).reshaped(state.dims)
    return [after, bitcast(convert(value_of(bits, dims), drawn), dtype)]
