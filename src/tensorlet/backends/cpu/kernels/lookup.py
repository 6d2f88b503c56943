"""Looks small integers up in a table that has an entry for each of their values."""

from collections.abc import Callable

from tensorlet.backends.cpu.codegen.emitter import Emitter
from tensorlet.backends.cpu.codegen.values import Pointer, Span, Value, concatenate, select

_BYTE_SHUFFLES = {16: "ssse3.pshuf.b.128", 32: "avx2.pshuf.b", 64: "avx512.pshuf.b.512"}


def look_up(k: Emitter, indices: Value, table: Pointer) -> Value:
    """`indices` is a vector of uint8 or uint16."""
    if indices.dtype.size > 1 or table.dtype.size > 1 or k.target.is_emulated:
        result = k.constant(0, table.dtype, indices.lanes)
        for lane in range(indices.lanes):
            result = result.with_lane(lane, table[indices.lane(lane)])
        return result
    count, width = indices.lanes, 4 * k.lanes
    parts = [
        indices.shuffle([min(start + lane, count - 1) for lane in range(width)])
        for start in range(0, count, width)
    ]
    return concatenate([_look_up_bytes(k, part, table) for part in parts]).shuffle(range(count))


def _look_up_bytes(k: Emitter, indices: Value, table: Pointer) -> Value:
    """Shuffles each part of the table by the low bits, and lets the high bits choose among them."""
    size, shuffled = _shuffler(k, indices, table)
    choices = [shuffled(start) for start in range(0, 256, size)]
    while len(choices) > 1:
        is_set = (indices & size).differs(0)
        choices = [select(is_set, high, low) for low, high in zip(choices[::2], choices[1::2])]
        size *= 2
    return choices[0]


def _shuffler(k: Emitter, indices: Value, table: Pointer) -> tuple[int, Callable[[int], Value]]:
    """How many entries one instruction reaches, and that instruction on those from some start."""
    lanes = indices.lanes

    def call(name: str, *operands: Value) -> Value:
        return k.intrinsic(f"llvm.{name}", table.dtype, lanes, *operands)

    def vector(start: int) -> Value:
        return (table + start).load(Span(lanes))

    def sixteen(start: int) -> Value:
        return (table + start).load(Span(16)).shuffle([lane % 16 for lane in range(lanes)])

    if k.target.architecture == "aarch64":
        name = "aarch64.neon.tbl4.v16i8"
        return 64, lambda at: call(name, *map(vector, range(at, at + 64, 16)), indices & 63)
    if k.target.has_byte_permute:
        name = "x86.avx512.vpermi2var.qi.512"
        return 128, lambda at: call(name, vector(at), indices, vector(at + 64))
    return 16, lambda at: call(f"x86.{_BYTE_SHUFFLES[lanes]}", sixteen(at), indices & 15)
