"""Typed scalars, vectors and pointers over LLVM IR, with Python's operators."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tensorlet.backends.cpu.codegen import ir
from tensorlet.backends.cpu.codegen.ir import Builder, is_half, type_of
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType

_PREDICATES = {"<": "lt", "<=": "le", ">": "gt", ">=": "ge", "==": "eq", "!=": "ne"}


def call_text(result: str, callee: str, operands: "Sequence[Value | Pointer | str]") -> str:
    """LLVM declares an intrinsic by itself."""
    return f"call {result} {callee}({', '.join(map(str, operands))})"


def constant(builder: Builder, number: Any, dtype: DType, lanes: int = 0) -> "Value":
    """A number, or with `lanes` a vector of it; a list gives one number per lane."""
    if isinstance(number, list):
        return Value(builder, ir.literals(number, dtype), dtype, len(number))
    return Value(builder, ir.literal(number, dtype), dtype).splat(lanes)


@lru_cache(maxsize=1024)
def _shuffle_mask(picks: tuple[int, ...]) -> str:
    return f"{type_of(dtypes.int32, len(picks))} {ir.literals(picks, dtypes.int32)}"


class Value:
    """A scalar (`lanes` 0) or a vector. Operands must share a dtype; scalars spread to vectors."""

    __slots__ = ("builder", "dtype", "ir", "lanes", "type")

    def __init__(self, builder: Builder, operand: str, dtype: DType, lanes: int = 0) -> None:
        self.builder = builder
        self.ir = operand
        self.dtype = dtype
        self.lanes = lanes
        self.type = type_of(dtype, lanes)

    def __str__(self) -> str:
        return f"{self.type} {self.ir}"

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell this type."""
        bits = 1 if self.dtype.is_bool else 8 * self.dtype.size
        element = f"{'f' if self.dtype.is_floating and bits > 16 else 'i'}{bits}"
        return f"v{self.lanes}{element}" if self.lanes else element

    def like(self, other: Any) -> "Value":
        """A number or a scalar, with this dtype and as many lanes."""
        if not isinstance(other, Value):
            return constant(self.builder, other, self.dtype, self.lanes)
        if other.dtype is not self.dtype:
            raise TypeError(f"cannot mix {self.dtype} and {other.dtype}")
        return other.splat(self.lanes)

    def splat(self, lanes: int) -> "Value":
        if self.lanes == lanes:
            return self
        if self.lanes:
            raise TypeError(f"cannot mix {self.lanes} and {lanes} lanes")
        if not self.ir.startswith("%"):
            return Value(self.builder, f"splat ({self})", self.dtype, lanes)
        kind = type_of(self.dtype, lanes)
        first = self.builder.pure(f"insertelement {kind} poison, {self}, i64 0")
        spread = f"shufflevector {kind} {first}, {kind} poison, <{lanes} x i32> zeroinitializer"
        return Value(self.builder, self.builder.pure(spread), self.dtype, lanes)

    def shuffle(self, picks: Sequence[int], other: "Value | None" = None) -> "Value":
        """The lanes at `picks`, counting on into `other`."""
        if list(picks) == list(range(self.lanes)):
            return self
        second = self if other is None else other
        result = self.builder.pure(f"shufflevector {self}, {second}, {_shuffle_mask(tuple(picks))}")
        return Value(self.builder, result, self.dtype, len(picks))

    def lane(self, index: "int | Value") -> "Value":
        place = index if isinstance(index, Value) else f"i64 {index}"
        return Value(self.builder, self.builder.pure(f"extractelement {self}, {place}"), self.dtype)

    def with_lane(self, index: int, item: "Value") -> "Value":
        return self._new(f"insertelement {self}, {item}, i64 {index}")

    def converted(self, opcode: str, dtype: DType, lanes: int | None = None) -> "Value":
        lanes = self.lanes if lanes is None else lanes
        result = self.builder.pure(f"{opcode} {self} to {type_of(dtype, lanes)}")
        return Value(self.builder, result, dtype, lanes)

    def cast(self, dtype: DType) -> "Value":
        """The same number in another dtype. A float that no integer can hold gives any integer."""
        source = self.dtype
        if dtype is source:
            return self
        if is_half(source):
            return _widened(self).cast(dtype)
        if is_half(dtype):
            return _narrowed(self.cast(dtypes.float32), dtype)
        if dtype.is_bool:
            return self.differs(0)
        is_signed = source.kind == "int"
        if source.is_floating and dtype.is_floating:
            opcode = "fpext" if dtype.size > source.size else "fptrunc"
        elif source.is_floating:
            opcode = "fptosi" if dtype.kind == "int" else "fptoui"
        elif dtype.is_floating:
            opcode = "sitofp" if is_signed else "uitofp"
        elif dtype.size > source.size or source.is_bool:
            opcode = "sext" if is_signed else "zext"
        elif dtype.size < source.size:
            opcode = "trunc"
        else:
            return self.bitcast(dtype)
        return self.converted(opcode, dtype)

    def bitcast(self, dtype: DType) -> "Value":
        """The same bits as another dtype, in as many lanes as they fill."""
        lanes = self.lanes * self.dtype.size // dtype.size
        if type_of(dtype, lanes) == self.type:
            return Value(self.builder, self.ir, dtype, lanes)
        return self.converted("bitcast", dtype, lanes)

    def as_native(self, element: str, opcode: str = "bitcast") -> "Value":
        """As LLVM's `half` or `bfloat`, for an instruction that takes those."""
        kind = ir.vector_of(element, self.lanes)
        native = self._new(f"{opcode} {self} to {kind}")
        native.type = kind
        return native

    def intrinsic(self, name: str, *others: Any) -> "Value":
        """`llvm.<name>` on operands of this one type."""
        first, *rest = aligned(self, *others)
        return first._new(call_text(first.type, f"@llvm.{name}.{first.suffix}", [first, *rest]))

    def any(self) -> "Value":
        """Whether any lane of a bool vector is true."""
        call = call_text("i1", f"@llvm.vector.reduce.or.{self.suffix}", [self])
        return Value(self.builder, self.builder.pure(call), dtypes.bool)

    def as_bits(self) -> "Value":
        """A vector of bools as one word, with the first lane in the lowest bit."""
        word = self.builder.pure(f"bitcast {self} to i{self.lanes}")
        if self.lanes < 64:
            word = self.builder.pure(f"zext i{self.lanes} {word} to i64")
        return Value(self.builder, word, dtypes.int64)

    def _new(self, instruction: str) -> "Value":
        return Value(self.builder, self.builder.pure(instruction), self.dtype, self.lanes)

    def _binary(self, other: Any, on_floats: str, on_signed: str, on_unsigned: str = "") -> "Value":
        a, b = aligned(self, other)
        on_integers = on_signed if self.dtype.kind == "int" else on_unsigned or on_signed
        return a._new(f"{on_floats if self.dtype.is_floating else on_integers} {a}, {b.ir}")

    def _compare(self, symbol: str, other: Any) -> "Value":
        (a, b), predicate = aligned(self, other), _PREDICATES[symbol]
        if self.dtype.is_floating:
            opcode = f"fcmp {'u' if symbol == '!=' else 'o'}{predicate}"
        elif symbol in ("==", "!="):
            opcode = f"icmp {predicate}"
        else:
            opcode = f"icmp {'s' if self.dtype.kind == 'int' else 'u'}{predicate}"
        return Value(self.builder, self.builder.pure(f"{opcode} {a}, {b.ir}"), dtypes.bool, a.lanes)

    def __add__(self, other: Any) -> "Value":
        return self._binary(other, "fadd", "add")

    def __sub__(self, other: Any) -> "Value":
        return self._binary(other, "fsub", "sub")

    def __rsub__(self, other: Any) -> "Value":
        return self.like(other) - self

    def __mul__(self, other: Any) -> "Value":
        return self._binary(other, "fmul", "mul")

    def __truediv__(self, other: Any) -> "Value":
        return self._binary(other, "fdiv", "")

    def __rtruediv__(self, other: Any) -> "Value":
        return self.like(other) / self

    def __floordiv__(self, other: Any) -> "Value":
        """For integers that are not negative."""
        return self._binary(other, "", "udiv")

    def __mod__(self, other: Any) -> "Value":
        """For integers that are not negative."""
        return self._binary(other, "", "urem")

    def __and__(self, other: Any) -> "Value":
        return self._binary(other, "", "and")

    def __or__(self, other: Any) -> "Value":
        return self._binary(other, "", "or")

    def __xor__(self, other: Any) -> "Value":
        return self._binary(other, "", "xor")

    def __lshift__(self, other: Any) -> "Value":
        return self._binary(other, "", "shl")

    def __rshift__(self, other: Any) -> "Value":
        return self._binary(other, "", "ashr", "lshr")

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Value":
        return self._new(f"fneg {self}") if self.dtype.is_floating else 0 - self

    def __invert__(self) -> "Value":
        return self ^ -1

    def __lt__(self, other: Any) -> "Value":
        return self._compare("<", other)

    def __le__(self, other: Any) -> "Value":
        return self._compare("<=", other)

    def __gt__(self, other: Any) -> "Value":
        return self._compare(">", other)

    def __ge__(self, other: Any) -> "Value":
        return self._compare(">=", other)

    def equals(self, other: Any) -> "Value":
        return self._compare("==", other)

    def differs(self, other: Any) -> "Value":
        return self._compare("!=", other)

    def __bool__(self) -> bool:
        raise TypeError("an emitted value has no truth until it runs: use `with k.when(...)`")


def _widened(x: Value) -> Value:
    """A 16-bit float as a float32."""
    builder, bits = x.builder, x.bitcast(dtypes.uint16).cast(dtypes.int32)
    if x.dtype is dtypes.bfloat16:
        return (bits << 16).bitcast(dtypes.float32)
    if builder.converts_halves:
        return x.as_native("half").converted("fpext", dtypes.float32)
    size = bits & 0x7FFF
    normal = (size << 13) + select(size >= 0x7C00, size.like(224 << 23), 112 << 23)
    denormal = (size.cast(dtypes.float32) * 2.0**-24).bitcast(dtypes.int32)
    return (select(size < 0x400, denormal, normal) | (bits ^ size) << 16).bitcast(dtypes.float32)


def _narrowed(x: Value, dtype: DType) -> Value:
    """A float32 as the nearest 16-bit float, with ties going to even."""
    builder, bits = x.builder, x.bitcast(dtypes.uint32)
    if dtype is dtypes.bfloat16:
        bits = select(x.equals(x), bits + 0x7FFF + (bits >> 16 & 1), bits | 1 << 22) >> 16
    elif builder.converts_halves:
        return x.as_native("half", "fptrunc").converted("bitcast", dtype)
    else:
        size = bits & 0x7FFFFFFF
        normal = at_most((size + 0xFFF + (size >> 13 & 1) >> 13) - (112 << 10), 0x7C00)
        denormal = (x.intrinsic("fabs") + 0.5).bitcast(dtypes.uint32) & 0x7FF
        number = select(size < 113 << 23, denormal, normal)
        bits = select(x.equals(x), number, 0x7E00) | (bits ^ size) >> 16
    return bits.cast(dtypes.uint16).bitcast(dtype)


def aligned(*operands: Any) -> list[Value]:
    """Values and numbers, as values of one dtype and lane count."""
    widest = max((x for x in operands if isinstance(x, Value)), key=lambda x: x.lanes)
    return [widest.like(operand) for operand in operands]


def concatenate(vectors: Sequence[Value]) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    middle = (len(vectors) + 1) // 2
    first, second = concatenate(vectors[:middle]), concatenate(vectors[middle:])
    filled = second.shuffle([min(lane, second.lanes - 1) for lane in range(first.lanes)])
    return first.shuffle(range(first.lanes + second.lanes), filled)


def select(condition: Value, if_true: Any, if_false: Any) -> Value:
    a, b = (x.splat(max(x.lanes, condition.lanes)) for x in aligned(if_true, if_false))
    return a._new(f"select {condition}, {a}, {b}")


def fma(a: Value, b: Any, c: Any) -> Value:
    """a * b + c, rounded once where the CPU can."""
    return a.intrinsic("fmuladd", b, c)


def at_least(x: Value, bound: Any) -> Value:
    """The larger; a NaN in `x` stays, and one in `bound` is ignored."""
    return select(x < bound, bound, x)


def at_most(x: Value, bound: Any) -> Value:
    """The smaller; a NaN in `x` stays, and one in `bound` is ignored."""
    return select(x > bound, bound, x)


def clamp(x: Value, low: Any, high: Any) -> Value:
    return at_most(at_least(x, low), high)


class Span(NamedTuple):
    """The neighbouring elements in one vector: `lanes` of them, or those that `mask` keeps."""

    lanes: int
    mask: Value | None = None


SCALAR = Span(0)


class Pointer:
    """An address of elements of one dtype. Nothing is assumed about its alignment."""

    __slots__ = ("builder", "dtype", "ir")
    type = "ptr"

    def __init__(self, builder: Builder, operand: str, dtype: DType) -> None:
        self.builder = builder
        self.ir = operand
        self.dtype = dtype

    def __str__(self) -> str:
        return f"ptr {self.ir}"

    @classmethod
    def at(cls, address: Value, dtype: DType) -> "Pointer":
        return cls(address.builder, address.builder.pure(f"inttoptr {address} to ptr"), dtype)

    @property
    def address(self) -> Value:
        return Value(self.builder, self.builder.pure(f"ptrtoint {self} to i64"), dtypes.int64)

    def viewed_as(self, dtype: DType) -> "Pointer":
        return Pointer(self.builder, self.ir, dtype)

    @property
    def _stored(self) -> DType:
        return dtypes.uint8 if self.dtype.is_bool else self.dtype

    def __add__(self, elements: Value | int) -> "Pointer":
        if isinstance(elements, Value):
            step = f"{type_of(self._stored)}, {self}, {elements.cast(dtypes.int64)}"
        elif elements:
            step = f"i8, {self}, i64 {elements * self._stored.size}"
        else:
            return self
        return Pointer(self.builder, self.builder.pure(f"getelementptr {step}"), self.dtype)

    def __getitem__(self, index: Value | int) -> Value:
        return (self + index).load()

    def __setitem__(self, index: Value | int, value: Any) -> None:
        is_value = isinstance(value, Value)
        (self + index).store(value if is_value else constant(self.builder, value, self.dtype))

    def load(self, span: Span = SCALAR) -> Value:
        """Lanes outside the mask are zero, and their memory is not touched."""
        builder, stored = self.builder, self._stored
        if span.mask is None:
            loading = f"load {type_of(stored, span.lanes)}, {self}, align 1"
        else:
            zero = constant(builder, 0, stored, span.lanes)
            name = f"@llvm.masked.load.{zero.suffix}.p0"
            loading = call_text(zero.type, name, [self, span.mask, zero])
        return Value(builder, builder.result(loading), stored, span.lanes).cast(self.dtype)

    def store(self, value: Value, span: Span | None = None) -> None:
        if value.dtype is not self.dtype:
            raise TypeError(f"cannot store {value.dtype} as {self.dtype}")
        value = (value if span is None else value.splat(span.lanes)).cast(self._stored)
        if span is None or span.mask is None:
            self.builder.do(f"store {value}, {self}, align 1")
        else:
            name = f"@llvm.masked.store.{value.suffix}.p0"
            self.builder.do(call_text("void", name, [value, self, span.mask]))

    def prefetch(self, level: int) -> None:
        """Asks for this line in the cache of that level. Any address will do."""
        to_read, locality, is_data = "i32 0", f"i32 {4 - level}", "i32 1"
        self.builder.do(call_text("void", "@llvm.prefetch.p0", [self, to_read, locality, is_data]))

    def load_acquire(self) -> Value:
        loading = f"load atomic {type_of(self.dtype)}, {self} acquire, align {self.dtype.size}"
        return Value(self.builder, self.builder.result(loading), self.dtype)

    def store_release(self, value: Value) -> None:
        self.builder.result(f"atomicrmw xchg {self}, {value} release")

    def fetch_add(self, amount: Value) -> Value:
        """Adds atomically, and returns what was there."""
        before = self.builder.result(f"atomicrmw add {self}, {amount} acq_rel")
        return Value(self.builder, before, self.dtype)
