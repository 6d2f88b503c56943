"""The instructions that link a compiled region, and those that run it.

They do what `runtime/native/region.py` and `machine.py` do in Python.
"""

from collections.abc import Callable, Sequence

from tensorlet.core import dtypes
from tensorlet.core.errors import Code
from tensorlet.core.spec import Array
from tensorlet.executable import driver, frames
from tensorlet.executable.driver import FaultCode
from tensorlet.executable.schema import Frame, Label, ObjectCode, Region, Size
from tensorlet.export.assembler import CODE, MOST, PREPARED, Assembler, Operand
from tensorlet.export.layout import WORD, Op
from tensorlet.export.tensors import STRING_BYTES, Tensor

_BYTES_TYPE = 1
_MAX_MEMORY = 1 << 36


def _kernel(a: Assembler, kernel: ObjectCode) -> Operand:
    return a.add(CODE, a.image.kernel(kernel))


class LinkedRegion:
    """Its table and its state are made once for each shape."""

    def __init__(
        self,
        a: Assembler,
        region: Region,
        size_of: Callable[[Size], Operand],
        registers: Sequence[Operand],
        bases: Sequence[tuple[int, Operand]],
    ) -> None:
        """`registers` are those of the formulas, and `bases` the addresses of weights and data."""
        self._region, table = region, region.table
        words = a.words(PREPARED, table.words.tolist())
        for place, register in table.open_words.items():
            a.store(words, place, registers[register])
        for kernel, places in table.relocations.items():
            address = _kernel(a, kernel)
            for place in places:
                a.store(words, place, address)
        start = [0] * (driver.State.BASES + region.base_count)
        start[driver.State.STOP], start[driver.State.SLICE] = len(table.labels), MOST
        start[driver.State.LEAST_SHARING] = driver.Sharing.ALWAYS
        self._state = state = a.words(PREPARED, start)
        a.store(state, driver.State.TABLE, words)
        fault = driver.FAULT_BASE, a.add(state, WORD * driver.State.FAULT)
        self._set_bases(a, [fault, *bases])
        self._driver, self._is_shared = _kernel(a, region.driver), size_of(table.is_shared)
        failures = (_failure(a, x, code) for x in table.labels for code in FaultCode)
        self._failures = a.data(a.image.words(failures))

    def _set_bases(self, a: Assembler, bases: Sequence[tuple[int, Operand]]) -> None:
        for base, address in bases:
            a.store(self._state, driver.State.BASES + base, address)

    def run(self, a: Assembler, arena: Operand, tensors: Sequence[Tensor]) -> None:
        """Takes the inputs and then the outputs."""
        ports = zip((*self._region.inputs, *self._region.outputs), tensors, strict=True)
        self._set_bases(a, [(driver.ARENA_BASE, arena), *((x.base, y.address) for x, y in ports)])
        a.emit(Op.RUN_REGION, self._is_shared, self._state, self._driver, self._failures)


def _failure(a: Assembler, label: Label, code: FaultCode) -> int:
    status = Code.UNIMPLEMENTED if code is FaultCode.UNUSUAL else Code.INVALID_ARGUMENT
    return a.image.failure(status, f"{label.ops} {label.first_node!r}: {code.meaning}")


class LinkedFrame:
    """The calls of a dynamic region. Its results stay where the kernels leave them."""

    def __init__(
        self,
        a: Assembler,
        arena: Operand,
        frame: Frame,
        label: Label,
        constant: Callable[[Assembler, Array], Tensor],
    ) -> None:
        self._frame = frame
        start = list(frame.words)
        start[frames.State.MAX_MEMORY], start[frames.State.BYTES_TYPE] = _MAX_MEMORY, _BYTES_TYPE
        self._words = words = a.words(arena, start)
        for place in frame.references:
            a.store(words, place, a.add(words, start[place] * WORD))
        for place, kernel in frame.relocations:
            a.store(words, place, _kernel(a, kernel))
        for place, value in frame.constants:
            a.store(words, place, constant(a, value).address)
        self._driver = _kernel(a, frame.driver)
        text = "its data is wrong, or needs the reference kernels"
        self._failure = a.image.failure(
            Code.INVALID_ARGUMENT, f"{label.ops} from {label.first_node!r} on: {text}"
        )

    def run(self, a: Assembler, arena: Operand, arrays: Sequence[Operand]) -> list[Tensor]:
        """Takes what `as_array` gives."""
        frame, words = self._frame, self._words
        a.store_all(words, frame.arguments.start, arrays)
        no_slots = frame.words[frame.slots]
        slots = a.add(words, frame.slots.start * WORD)
        a.copy(slots, a.data(a.image.words(no_slots)), WORD * len(no_slots))
        a.store(words, frames.State.NEXT_CALL, a.add(words, frame.first_call * WORD))
        a.emit(Op.RUN_FRAME, arena, words, self._driver, self._failure)
        results = []
        for place, dtype in frame.results:
            address, *dims = (a.load(words, word) for word in range(place.start - 1, place.stop))
            results.append(Tensor(address, dtype, dims))
        return results


def as_array(a: Assembler, arena: Operand, x: Tensor) -> Operand:
    """What a dynamic kernel takes for a NumPy array, with `bytes` objects for strings."""
    address, item_bytes = x.address, x.item_bytes
    if x.dtype is dtypes.string:
        address, item_bytes = _as_objects(a, arena, x), WORD
    rank, first = len(x.dims), frames.ARRAY_STRIDES + 1
    array = a.take(arena, WORD * (first + 2 * rank))
    a.store(array, frames.ARRAY_DATA, address)
    a.store(array, frames.ARRAY_RANK, rank)
    a.store(array, frames.ARRAY_DIMS, a.add(array, WORD * first))
    a.store(array, frames.ARRAY_STRIDES, a.add(array, WORD * (first + rank)))
    strides = [a.product(item_bytes, *x.dims[axis + 1 :]) for axis in range(rank)]
    a.store_all(array, first, [*x.dims, *strides])
    return array


def as_pairs(x: Tensor) -> Tensor:
    """A table's strings are taken as they are."""
    return Tensor(x.address, dtypes.int64, [*x.dims, 2]) if x.dtype is dtypes.string else x


def _as_objects(a: Assembler, arena: Operand, x: Tensor) -> Operand:
    count, header = a.product(*x.dims), WORD * frames.BYTES_DATA
    objects = a.take(arena, a.product(count, WORD))
    with a.loop(count) as index:
        item = a.item(x.address, index, STRING_BYTES)
        size = a.load(item, 1)
        made = a.take(arena, a.add(size, header))
        a.store(made, frames.OBJECT_TYPE, _BYTES_TYPE)
        a.store(made, frames.BYTES_SIZE, size)
        a.copy(a.add(made, header), a.load(item), size)
        a.store(a.item(objects, index, WORD), 0, made)
    return objects
