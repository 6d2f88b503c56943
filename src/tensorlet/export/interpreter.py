"""Emits the native loop that runs a library's programs. `layout.Op` says what each op does."""

import operator
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from tensorlet.backends.cpu.codegen.functions import Function, words_at
from tensorlet.backends.cpu.codegen.values import (
    Pointer,
    Value,
    at_least,
    at_most,
    call_text,
    select,
)
from tensorlet.core import dtypes
from tensorlet.executable import driver, frames
from tensorlet.export.layout import (
    FINE,
    INSTRUCTION_FIELDS,
    MISMATCH,
    Arena,
    Context,
    Given,
    Op,
)
from tensorlet.export.memory import aligned

NO_MEMORY = -2
"""What a program gives if `malloc` fails."""


class _Instruction(NamedTuple):
    k: Function
    program: Value
    registers: Pointer
    fields: Pointer

    def number(self, place: int) -> Value:
        return self.fields[place].cast(dtypes.int64)

    def operand(self, place: int) -> Value:
        number = self.number(place)
        return words_at(select(number < 0, self.program, self.registers.address))[number]

    @property
    def d(self) -> Value:
        return self.operand(1)

    @property
    def a(self) -> Value:
        return self.operand(2)

    @property
    def b(self) -> Value:
        return self.operand(3)

    @property
    def c(self) -> Value:
        return self.operand(4)

    def set(self, result: Value) -> None:
        self.registers[self.number(1)] = result.cast(dtypes.int64)

    def memory(self, dtype: dtypes.DType) -> Pointer:
        return Pointer.at(self.a + self.number(3), dtype)


def execute(k: Function, program: Value, registers: Value) -> None:
    """Gives `FINE`, `MISMATCH`, `NO_MEMORY` or the offset of a failure."""
    first = Pointer.at(program, dtypes.int32)
    following = k.variable(first)
    with k.while_(lambda: following.get()[0].differs(Op.END)):
        x = _Instruction(k, program, words_at(registers), following.get())
        following.set(x.fields + INSTRUCTION_FIELDS)

        def jump() -> None:
            with k.when(x.a >= x.c):
                following.set(first + x.number(3) * INSTRUCTION_FIELDS)

        cases: dict[int, Callable[[], None]] = {op: partial(f, x) for op, f in _OPS.items()}
        k.switch(x.fields[0], {**cases, Op.JUMP_UNLESS_BELOW: jump})
    k.gives(FINE)


def _checked(name: str, x: _Instruction) -> None:
    builder, kind = x.k.builder, "{i64, i1}"
    pair = builder.result(call_text(kind, f"@llvm.s{name}.with.overflow.i64", [x.a, x.b]))
    result, overflows = (builder.result(f"extractvalue {kind} {pair}, {i}") for i in range(2))
    with x.k.when(Value(builder, overflows, dtypes.bool)):
        x.k.gives(MISMATCH)
    x.set(Value(builder, result, dtypes.int64))


def _divide(x: _Instruction, *, gives_remainder: bool) -> None:
    a, b, builder = x.a, x.b, x.k.builder
    with x.k.when(b.equals(0) | a.equals(dtypes.int64.min)):
        x.k.gives(MISMATCH)
    truncated = Value(builder, builder.result(f"sdiv {a}, {b.ir}"), dtypes.int64)
    is_rounded_up = (truncated * b).differs(a) & ((a ^ b) < 0)
    quotient = truncated - is_rounded_up.cast(dtypes.int64)
    x.set(a - quotient * b if gives_remainder else quotient)


def _plain(function: Callable[[Value, Value], Value], x: _Instruction) -> None:
    x.set(function(x.a, x.b))


def _require(x: _Instruction) -> None:
    with x.k.when((x.a < x.b) | (x.a > x.c)):
        x.k.gives(x.d)


def _copy(x: _Instruction) -> None:
    with x.k.when(x.c > 0):
        x.k.invoke("memmove", x.a, x.b, x.c)


def _take(x: _Instruction) -> None:
    address = x.k.invoke("tl.take", x.a, x.b)
    with x.k.when(address.equals(0)):
        x.k.gives(NO_MEMORY)
    x.set(address)


def _run_region(x: _Instruction) -> None:
    k, state, words = x.k, words_at(x.a), driver.State
    context = words_at(x.registers[Given.CONTEXT])
    for word in (words.STEP, words.TASK, words.ITERATION, words.FAULT):
        state[word] = 0
    pool = select(x.d.differs(0), context[Context.POOL], 0)
    state[words.POOL] = pool
    with k.when(pool.differs(0)):
        k.invoke("tl.wake_workers", context)
    with k.while_(lambda: (state[words.STEP] < state[words.STOP]) & state[words.FAULT].equals(0)):
        k.call(x.b, state)
    with k.when(pool.differs(0)):
        (words_at(pool) + driver.Pool.ACTIVE).store_release(k.constant(0))
    with k.when(state[words.FAULT].differs(0)):
        place = state[words.STEP] * len(driver.FaultCode) + state[words.FAULT] - 1
        k.gives(words_at(x.c)[place])


def _run_frame(x: _Instruction) -> None:
    k, frame, arena, words = x.k, words_at(x.a), words_at(x.d), frames.State
    frame[words.STATUS] = frames.Status.PAUSED
    with k.while_(lambda: frame[words.STATUS].differs(frames.Status.FINE)):
        frame[words.FREE], frame[words.END] = arena[Arena.FREE], arena[Arena.END]
        k.call(x.b, frame)
        arena[Arena.FREE] = aligned(frame[words.FREE])
        with k.when(frame[words.STATUS].equals(frames.Status.FAULT)):
            k.gives(x.c)
        is_short = frame[words.STATUS].equals(frames.Status.OUT_OF_ROOM)
        with k.when(is_short), k.when(k.invoke("tl.grow", arena, frame[words.WANTED]).equals(0)):
            k.gives(NO_MEMORY)


_OPS: dict[int, Callable[[_Instruction], None]] = {
    Op.ADD: partial(_checked, "add"),
    Op.SUB: partial(_checked, "sub"),
    Op.MUL: partial(_checked, "mul"),
    Op.FLOORDIV: partial(_divide, gives_remainder=False),
    Op.MOD: partial(_divide, gives_remainder=True),
    Op.MIN: partial(_plain, at_most),
    Op.MAX: partial(_plain, at_least),
    Op.BELOW: partial(_plain, operator.lt),
    Op.AS_FLOAT: lambda x: x.set(x.a.cast(dtypes.float32).bitcast(dtypes.uint32)),
    Op.REQUIRE: _require,
    Op.LOAD: lambda x: x.set(x.memory(dtypes.int64).load()),
    Op.LOAD_BYTE: lambda x: x.set(x.memory(dtypes.uint8).load()),
    Op.STORE: lambda x: x.memory(dtypes.int64).store(x.c),
    Op.STORE_HALF: lambda x: x.memory(dtypes.int32).store(x.c.cast(dtypes.int32)),
    Op.COPY: _copy,
    Op.TAKE: _take,
    Op.RUN_REGION: _run_region,
    Op.RUN_FRAME: _run_frame,
}
