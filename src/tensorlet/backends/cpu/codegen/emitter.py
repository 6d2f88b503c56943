"""Emits one function, `void f(const int64 *arguments)`, with loops and branches as `with` blocks.

Python's `for` unrolls; `with k.loop(...)` runs in the emitted code.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

from tensorlet.backends.cpu.codegen import ir
from tensorlet.backends.cpu.codegen.values import (
    Pointer,
    Span,
    Value,
    at_most,
    call_text,
    constant,
)
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.executable.target import Target

_X86_FLUSH_BITS = 0x8040  # flush to zero, and denormals are zero, in MXCSR
_ARM_FLUSH_BIT = 1 << 24  # FZ in FPCR


class NativeKernel(Protocol):
    """A hashable description of a function. Its `repr` says all that its code depends on."""

    @property
    def parameters(self) -> Sequence[str]: ...

    def emit(self, k: "Emitter") -> None: ...

    def __hash__(self) -> int: ...


class Variable:
    """A Value or a Pointer that changes as the code runs. LLVM keeps it in a register."""

    def __init__(self, k: "Emitter", initial: Any) -> None:
        self._builder = k.builder
        self._like = initial
        self._slot = k.stack_slot(initial.type)
        self.set(initial)

    def get(self) -> Any:
        like = self._like
        loaded = self._builder.result(f"load {like.type}, ptr {self._slot}")
        if isinstance(like, Pointer):
            return Pointer(self._builder, loaded, like.dtype)
        return Value(self._builder, loaded, like.dtype, like.lanes)

    def set(self, value: Any) -> None:
        value = value if isinstance(value, Pointer) else self._like.like(value)
        self._builder.do(f"store {value}, ptr {self._slot}")


class Emitter:
    def __init__(self, target: Target, parameters: Sequence[str] = ()) -> None:
        self.target = target
        self.lanes = target.lanes
        # The CPUs that have fused multiply-add are those that convert float16.
        self.builder = ir.Builder(converts_halves=target.has_fma and not target.is_emulated)
        self._slots, self._first_block = self.builder.block, self.builder.append_basic_block()
        self.builder.position_at_end(self._first_block)
        self.arguments = Pointer(self.builder, "%arguments", dtypes.int64)
        self._parameters = {name: index for index, name in enumerate(parameters)}

    def finish(self, linkage: str = "") -> str:
        """The module, as text."""
        self.builder.ret_void()
        self.builder.position_at_end(self._slots)
        self.builder.branch(self._first_block)
        head = f"define {linkage} {self.target.calling_convention} void @entry(ptr %arguments)"
        # Windows grows a stack only a page at a time.
        return f'{head} nounwind "probe-stack"="inline-asm" {{\n{self.builder}\n}}\n'

    def integer(self, name: str) -> Value:
        """An argument. Each call loads it anew, which spares a register in the loops between."""
        return self.arguments[self._parameters[name]]

    def pointer(self, name: str, dtype: DType) -> Pointer:
        loaded = self.builder.result(f"load ptr, {self.arguments + self._parameters[name]}")
        return Pointer(self.builder, loaded, dtype)

    def constant(self, number: Any, dtype: DType = dtypes.int64, lanes: int = 0) -> Value:
        return constant(self.builder, number, dtype, lanes)

    def index(self, number: Value | int) -> Value:
        return number if isinstance(number, Value) else self.constant(number)

    def variable(self, initial: Value | Pointer | int) -> Variable:
        return Variable(self, self.constant(initial) if isinstance(initial, int) else initial)

    def stack_slot(self, kind: str) -> str:
        with self.builder.goto_block(self._slots):
            return self.builder.result(f"alloca {kind}")

    def stack_array(self, dtype: DType, count: int) -> Pointer:
        slot = self.stack_slot(f"[{count} x {ir.type_of(dtype)}], align {4 * self.lanes}")
        return Pointer(self.builder, slot, dtype)

    @contextmanager
    def when(self, condition: Value, *, is_rare: bool = False) -> Iterator[None]:
        builder = self.builder
        body, after = builder.append_basic_block(), builder.append_basic_block()
        builder.cbranch(condition.ir, body, after, (1, 99) if is_rare else ())
        builder.position_at_end(body)
        yield
        if not builder.block.is_terminated:
            builder.branch(after)
        builder.position_at_end(after)

    @contextmanager
    def while_(self, condition: Callable[[], Value]) -> Iterator[None]:
        test, body, after = (self.builder.append_basic_block() for _ in range(3))
        self.builder.branch(test)
        self.builder.position_at_end(test)
        self.builder.cbranch(condition().ir, body, after)
        self.builder.position_at_end(body)
        yield
        self.builder.branch(test)
        self.builder.position_at_end(after)

    @contextmanager
    def loop(
        self, stop: Value | int, *, start: Value | int = 0, step: int = 1, runs_once: bool = False
    ) -> Iterator[Value]:
        """Like `range`. With `runs_once` the caller promises that it is not empty."""
        builder = self.builder
        first, stop = self.index(start), self.index(stop)
        body, after = builder.append_basic_block(), builder.append_basic_block()
        if runs_once:
            builder.branch(body)
        else:
            builder.cbranch((first < stop).ir, body, after)
        before = builder.block
        builder.position_at_end(body)
        index = Value(builder, builder.new_name(), dtypes.int64)
        yield index
        following = index + step
        ways_in = f"[{first.ir}, {before.label}], [{following.ir}, {builder.block.label}]"
        body.lines.insert(1, f"{index.ir} = phi i64 {ways_in}")
        builder.cbranch((following < stop).ir, body, after)
        builder.position_at_end(after)

    def masked(self, count: Value, lanes: int | None = None) -> Span:
        """The first `count` lanes of a vector; `count` fits in 32 bits."""
        lanes = lanes or self.lanes
        places = self.constant(list(range(lanes)), dtypes.int32)
        return Span(lanes, places < count.cast(dtypes.int32))

    def sweep(
        self, count: Value | int, body: Callable[[Value, Span], None], together: int = 1
    ) -> None:
        """Emits `body(start, span)` to cover `count` elements: whole vectors, then the rest.

        As far as they last, it takes `together` vectors at a time, which is a power of two.
        """
        lanes = self.lanes
        whole = count & -lanes
        wide = count & -(lanes * together) if together > 1 else 0
        if isinstance(wide, Value) or wide:
            with self.loop(wide, step=lanes * together) as start:
                body(start, Span(lanes * together))
        if isinstance(whole, Value) or whole:
            with self.loop(whole, start=wide, step=lanes) as start:
                body(start, Span(lanes))
        if isinstance(count, Value):
            with self.when(count > whole):
                body(self.index(whole), self.masked(count - whole))
        elif count % lanes:
            body(self.index(whole), Span(count % lanes))

    def sweep_masked(self, count: Value, body: Callable[[Value, Span], None], lanes: int) -> None:
        """Like `sweep`, for a body that is too long to emit more than once."""
        with self.loop(count, step=lanes) as start:
            body(start, self.masked(at_most(count - start, lanes), lanes))

    def call(self, address: Value, arguments: Pointer) -> None:
        """Calls another emitted function."""
        result = f"{self.target.calling_convention} void"
        self.builder.do(call_text(result, Pointer.at(address, dtypes.uint8).ir, [arguments]))

    def call_c(self, address: Value, *operands: Value, gives: DType = dtypes.int64) -> Value:
        """Calls a C function. Its pointers count as 64-bit integers."""
        result = f"{self.target.calling_convention} {ir.type_of(gives)}"
        call = call_text(result, Pointer.at(address, dtypes.uint8).ir, operands)
        return Value(self.builder, self.builder.result(call), gives)

    def intrinsic(self, name: str, dtype: DType, lanes: int, *operands: Value) -> Value:
        """Calls an intrinsic by its full name."""
        result = self.builder.result(call_text(ir.type_of(dtype, lanes), f"@{name}", operands))
        return Value(self.builder, result, dtype, lanes)

    def pause(self) -> None:
        """Tells the CPU that this is a spin loop."""
        if self.target.architecture == "x86_64":
            self._command("llvm.x86.sse2.pause")
        else:
            self._command("llvm.aarch64.isb", self.constant(15, dtypes.int32))

    @contextmanager
    def flushing_denormals(self) -> Iterator[None]:
        """Denormal floats count as zero within the block; all flags are put back after it."""
        if self.target.architecture == "x86_64":
            saved, changed = (self.stack_array(dtypes.int32, 1) for _ in range(2))
            self._command("llvm.x86.sse.stmxcsr", saved)
            changed.store(saved.load() | _X86_FLUSH_BITS)
            self._command("llvm.x86.sse.ldmxcsr", changed)
            yield
            self._command("llvm.x86.sse.ldmxcsr", saved)
        else:
            mode = self.intrinsic("llvm.aarch64.get.fpcr", dtypes.int64, 0)
            self._command("llvm.aarch64.set.fpcr", mode | _ARM_FLUSH_BIT)
            yield
            self._command("llvm.aarch64.set.fpcr", mode)

    def _command(self, name: str, *operands: Value | Pointer) -> None:
        self.builder.do(call_text("void", f"@{name}", operands))
