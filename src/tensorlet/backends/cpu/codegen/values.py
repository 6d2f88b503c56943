"""Typed scalars, vectors and pointers over LLVM IR, with Python's operators."""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import Any, NamedTuple

import numpy as np

from tensorlet.backends.cpu.codegen import ir
from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType


@cache
def pointer_type() -> Any:
    return ir.PointerType()


@cache
def _i32(number: int) -> Any:
    return ir.IntType(32)(number)


@cache
def _named(name: str) -> Any:
    """A type by its name, since llvmlite has no `bfloat`."""
    return type(name, (ir.Type,), {"_to_string": lambda _: name})()


def _is_half(dtype: DType) -> bool:
    return dtype.is_floating and dtype.size == 2


@cache
def llvm_type(dtype: DType, lanes: int = 0) -> Any:
    """16-bit floats are integers here, since LLVM would call a library to work with them."""
    if dtype.is_floating and not _is_half(dtype):
        element = ir.FloatType() if dtype.size == 4 else ir.DoubleType()
    else:
        element = ir.IntType(1 if dtype.is_bool else 8 * dtype.size)
    return _vector_of(element, lanes)


def _vector_of(element: Any, lanes: int) -> Any:
    return ir.VectorType(element, lanes) if lanes else element


def call_intrinsic(builder: Any, name: str, result: Any, arguments: Sequence[Any]) -> Any:
    """Calls an LLVM intrinsic by its full name, declaring it on first use."""
    function = builder.module.globals.get(name)
    if function is None:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = ir.Function(builder.module, signature, name)
    return builder.call(function, arguments)


class _Splat:
    """A vector constant in LLVM's short form, which llvmlite would spell out lane by lane."""

    def __init__(self, kind: Any, scalar: Any) -> None:
        self.type = kind
        self._text = f"splat ({scalar})"

    def get_reference(self) -> str:
        return self._text

    def __str__(self) -> str:
        return f"{self.type} {self._text}"


def constant(builder: Any, number: Any, dtype: DType, lanes: int = 0) -> "Value":
    """A number, or with `lanes` a vector of it; a list gives one number per lane."""
    if isinstance(number, list):
        if dtype.is_floating:
            vector = ir.Constant(llvm_type(dtype, len(number)), number)
        else:
            vector = _integers(tuple(number), dtype)
        return Value(builder, vector, dtype, len(number))
    bits = np.array(number, dtype.dtype).tobytes() if dtype.is_floating else int(number)
    return Value(builder, _uniform(bits, dtype, lanes), dtype, lanes)


# llvmlite takes longer to make and print a constant than an instruction, and kernels repeat them.
@lru_cache(maxsize=1024)
def _integers(numbers: tuple[int, ...], dtype: DType) -> Any:
    return ir.Constant(llvm_type(dtype, len(numbers)), list(numbers))


@lru_cache(maxsize=1024)
def _uniform(item: Any, dtype: DType, lanes: int) -> Any:
    """A float comes as its bytes, which tell 0 from -0."""
    if dtype.is_floating:
        item = np.frombuffer(item, np.uint16 if _is_half(dtype) else dtype.dtype).item()
    scalar = ir.Constant(llvm_type(dtype), item)
    return _Splat(llvm_type(dtype, lanes), scalar) if lanes else scalar


@cache
def _undefined(dtype: DType) -> Any:
    return ir.Constant(llvm_type(dtype, 1), ir.Undefined)


class Value:
    """A scalar (`lanes` 0) or a vector. Operands must share a dtype; scalars spread to vectors."""

    __slots__ = ("builder", "dtype", "ir", "lanes")

    def __init__(self, builder: Any, value: Any, dtype: DType, lanes: int = 0) -> None:
        self.builder = builder
        self.ir = value
        self.dtype = dtype
        self.lanes = lanes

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
        single = self.builder.insert_element(_undefined(self.dtype), self.ir, _i32(0))
        return Value(self.builder, single, self.dtype, 1).shuffle([0] * lanes)

    def shuffle(self, picks: Sequence[int], other: "Value | None" = None) -> "Value":
        """The lanes at `picks`, counting on into `other`."""
        if list(picks) == list(range(self.lanes)):
            return self
        mask = _integers(tuple(picks), dtypes.int32)
        second = self if other is None else other
        result = self.builder.shuffle_vector(self.ir, second.ir, mask)
        return Value(self.builder, result, self.dtype, len(picks))

    def lane(self, index: "int | Value") -> "Value":
        place = index.ir if isinstance(index, Value) else _i32(index)
        return Value(self.builder, self.builder.extract_element(self.ir, place), self.dtype)

    def with_lane(self, index: int, item: "Value") -> "Value":
        return self._new(self.builder.insert_element(self.ir, item.ir, _i32(index)))

    def cast(self, dtype: DType) -> "Value":
        """The same number in another dtype. A float that no integer can hold gives any integer."""
        source, builder = self.dtype, self.builder
        if dtype is source:
            return self
        if _is_half(source):
            return _widened(self).cast(dtype)
        if _is_half(dtype):
            return _narrowed(self.cast(dtypes.float32), dtype)
        if dtype.is_bool:
            return self.differs(0)
        is_signed = source.kind == "int"
        if source.is_floating and dtype.is_floating:
            convert = builder.fpext if dtype.size > source.size else builder.fptrunc
        elif source.is_floating:
            convert = builder.fptosi if dtype.kind == "int" else builder.fptoui
        elif dtype.is_floating:
            convert = builder.sitofp if is_signed else builder.uitofp
        elif dtype.size > source.size or source.is_bool:
            convert = builder.sext if is_signed else builder.zext
        else:
            convert = builder.trunc
        return Value(builder, convert(self.ir, llvm_type(dtype, self.lanes)), dtype, self.lanes)

    def bitcast(self, dtype: DType) -> "Value":
        """The same bits as another dtype, in as many lanes as they fill."""
        lanes = self.lanes * self.dtype.size // dtype.size
        result = self.builder.bitcast(self.ir, llvm_type(dtype, lanes))
        return Value(self.builder, result, dtype, lanes)

    def as_native(self, element: str) -> "Value":
        """16-bit floats as LLVM's `half` or `bfloat`, for an instruction that takes those."""
        return self._new(self.builder.bitcast(self.ir, _vector_of(_named(element), self.lanes)))

    def intrinsic(self, name: str, *others: Any) -> "Value":
        """`llvm.<name>` on operands of this one type."""
        first, *rest = aligned(self, *others)
        operands = [value.ir for value in (first, *rest)]
        full_name = f"llvm.{name}.{first.suffix}"
        return first._new(call_intrinsic(self.builder, full_name, first.ir.type, operands))

    def any(self) -> "Value":
        """Whether any lane of a bool vector is true."""
        name = f"llvm.vector.reduce.or.{self.suffix}"
        result = call_intrinsic(self.builder, name, llvm_type(dtypes.bool), [self.ir])
        return Value(self.builder, result, dtypes.bool)

    def as_bits(self) -> "Value":
        """A vector of bools as one word, with the first lane in the lowest bit."""
        bits = self.builder.bitcast(self.ir, ir.IntType(self.lanes))
        word = self.builder.zext(bits, llvm_type(dtypes.int64))
        return Value(self.builder, word, dtypes.int64)

    def _new(self, value: Any) -> "Value":
        return Value(self.builder, value, self.dtype, self.lanes)

    def _binary(self, other: Any, on_floats: str, on_signed: str, on_unsigned: str = "") -> "Value":
        a, b = aligned(self, other)
        on_integers = on_signed if self.dtype.kind == "int" else on_unsigned or on_signed
        name = on_floats if self.dtype.is_floating else on_integers
        return a._new(getattr(self.builder, name)(a.ir, b.ir))

    def _compare(self, symbol: str, other: Any) -> "Value":
        a, b = aligned(self, other)
        builder = self.builder
        if self.dtype.is_floating:
            compare = builder.fcmp_unordered if symbol == "!=" else builder.fcmp_ordered
        else:
            compare = builder.icmp_signed if self.dtype.kind == "int" else builder.icmp_unsigned
        return Value(builder, compare(symbol, a.ir, b.ir), dtypes.bool, a.lanes)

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
        return self._binary(other, "", "and_")

    def __or__(self, other: Any) -> "Value":
        return self._binary(other, "", "or_")

    def __xor__(self, other: Any) -> "Value":
        return self._binary(other, "", "xor")

    def __lshift__(self, other: Any) -> "Value":
        return self._binary(other, "", "shl")

    def __rshift__(self, other: Any) -> "Value":
        return self._binary(other, "", "ashr", "lshr")

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Value":
        return self._new(self.builder.fneg(self.ir)) if self.dtype.is_floating else 0 - self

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
    if builder.module.converts_halves:
        wide = builder.fpext(x.as_native("half").ir, llvm_type(dtypes.float32, x.lanes))
        return Value(builder, wide, dtypes.float32, x.lanes)
    size = bits & 0x7FFF
    normal = (size << 13) + select(size >= 0x7C00, size.like(224 << 23), 112 << 23)
    denormal = (size.cast(dtypes.float32) * 2.0**-24).bitcast(dtypes.int32)
    return (select(size < 0x400, denormal, normal) | (bits ^ size) << 16).bitcast(dtypes.float32)


def _narrowed(x: Value, dtype: DType) -> Value:
    """A float32 as the nearest 16-bit float, with ties going to even."""
    builder, bits = x.builder, x.bitcast(dtypes.uint32)
    if dtype is dtypes.bfloat16:
        bits = select(x.equals(x), bits + 0x7FFF + (bits >> 16 & 1), bits | 1 << 22) >> 16
    elif builder.module.converts_halves:
        half = builder.fptrunc(x.ir, _vector_of(ir.HalfType(), x.lanes))
        return Value(builder, builder.bitcast(half, llvm_type(dtype, x.lanes)), dtype, x.lanes)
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
    return Value(a.builder, a.builder.select(condition.ir, a.ir, b.ir), a.dtype, a.lanes)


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

    def __init__(self, builder: Any, value: Any, dtype: DType) -> None:
        self.builder = builder
        self.ir = value
        self.dtype = dtype

    @classmethod
    def at(cls, address: Value, dtype: DType) -> "Pointer":
        return cls(address.builder, address.builder.inttoptr(address.ir, pointer_type()), dtype)

    @property
    def address(self) -> Value:
        number = self.builder.ptrtoint(self.ir, llvm_type(dtypes.int64))
        return Value(self.builder, number, dtypes.int64)

    def viewed_as(self, dtype: DType) -> "Pointer":
        return Pointer(self.builder, self.ir, dtype)

    @property
    def _stored(self) -> DType:
        return dtypes.uint8 if self.dtype.is_bool else self.dtype

    def __add__(self, elements: Value | int) -> "Pointer":
        if not isinstance(elements, Value):
            if not elements:
                return self
            elements = constant(self.builder, elements, dtypes.int64)
        index = elements.cast(dtypes.int64).ir
        moved = self.builder.gep(self.ir, [index], source_etype=llvm_type(self._stored))
        return Pointer(self.builder, moved, self.dtype)

    def __getitem__(self, index: Value | int) -> Value:
        return (self + index).load()

    def __setitem__(self, index: Value | int, value: Any) -> None:
        is_value = isinstance(value, Value)
        (self + index).store(value if is_value else constant(self.builder, value, self.dtype))

    def load(self, span: Span = SCALAR) -> Value:
        """Lanes outside the mask are zero, and their memory is not touched."""
        builder, stored = self.builder, self._stored
        kind = llvm_type(stored, span.lanes)
        if span.mask is None:
            loaded = builder.load(self.ir, typ=kind, align=1)
        else:
            zero = constant(builder, 0, stored, span.lanes)
            name = f"llvm.masked.load.{zero.suffix}.p0"
            loaded = call_intrinsic(builder, name, kind, [self.ir, _i32(1), span.mask.ir, zero.ir])
        return Value(builder, loaded, stored, span.lanes).cast(self.dtype)

    def store(self, value: Value, span: Span | None = None) -> None:
        if value.dtype is not self.dtype:
            raise TypeError(f"cannot store {value.dtype} as {self.dtype}")
        value = (value if span is None else value.splat(span.lanes)).cast(self._stored)
        if span is None or span.mask is None:
            self.builder.store(value.ir, self.ir, align=1)
        else:
            name = f"llvm.masked.store.{value.suffix}.p0"
            arguments = [value.ir, self.ir, _i32(1), span.mask.ir]
            call_intrinsic(self.builder, name, ir.VoidType(), arguments)

    def prefetch(self, level: int) -> None:
        """Asks for this line in the cache of that level. Any address will do."""
        read, locality, data = _i32(0), _i32(4 - level), _i32(1)
        arguments = [self.ir, read, locality, data]
        call_intrinsic(self.builder, "llvm.prefetch.p0", ir.VoidType(), arguments)

    def load_acquire(self) -> Value:
        kind = llvm_type(self.dtype)
        loaded = self.builder.load_atomic(self.ir, "acquire", self.dtype.size, typ=kind)
        return Value(self.builder, loaded, self.dtype)

    def store_release(self, value: Value) -> None:
        # An exchange, since llvmlite's atomic store does not take opaque pointers.
        self.builder.atomic_rmw("xchg", self.ir, value.ir, "release")

    def fetch_add(self, amount: Value) -> Value:
        """Adds atomically, and returns what was there."""
        before = self.builder.atomic_rmw("add", self.ir, amount.ir, "acq_rel")
        return Value(self.builder, before, self.dtype)
