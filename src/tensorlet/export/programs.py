"""Turns a variant into two programs: one prepares it for some shapes, and one runs it."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Code, UnimplementedError
from tensorlet.core.lengths import LONGEST, Open
from tensorlet.core.resources import Cell
from tensorlet.executable.schema import (
    Compiled,
    DynamicRegion,
    Load,
    Region,
    Size,
    Sized,
    Source,
    Store,
)
from tensorlet.export import formulas, layout
from tensorlet.export.assembler import (
    INPUTS,
    OUTPUTS,
    PREPARED,
    RESULTS,
    Assembler,
    Operand,
    Register,
    Registers,
)
from tensorlet.export.image import Image
from tensorlet.export.layout import MAX_RANK, MISMATCH, WORD, Context, Op
from tensorlet.export.regions import LinkedFrame, LinkedRegion, as_array
from tensorlet.export.sized import origin, sized_table, weights_of
from tensorlet.export.state import State
from tensorlet.export.tensors import STRING_BYTES, Tensor, allocated, byte_count, copied
from tensorlet.export.variants import Variant

_LONGEST_STRING = 1 << 47


def _field(a: Assembler, index: int, word: int) -> Register:
    return a.load(INPUTS, index * layout.Tensor.SIZE + word)


def check_input(a: Assembler, index: int, key: str, dtype: DType, *, is_optional: bool) -> None:
    """Words what is wrong with it, whatever the variant."""
    _require_address(a, INPUTS, 1, a.image.failure(Code.INVALID_ARGUMENT, "the inputs are NULL"))
    found = _field(a, index, layout.Tensor.DTYPE)
    with a.loop(a.is_nonzero(found) if is_optional else 1):
        _check_given_input(a, index, key, dtype)


def _check_given_input(a: Assembler, index: int, key: str, dtype: DType) -> None:
    def failure(text: str) -> int:
        return a.image.failure(Code.INVALID_ARGUMENT, text)

    found = _field(a, index, layout.Tensor.DTYPE)
    a.require(found, dtype.enum, dtype.enum, failure(f"input {key!r} takes {dtype.name}"))
    no_shape = failure(f"the rank or a length of input {key!r} is out of range")
    rank, count = _field(a, index, layout.Tensor.RANK), a.apply(Op.MAX, 1, 1)
    a.require(rank, 0, MAX_RANK, no_shape)
    with a.loop(rank) as axis:
        dim = a.load(a.item(INPUTS, axis, WORD), index * layout.Tensor.SIZE + layout.Tensor.SHAPE)
        a.require(dim, 0, LONGEST, no_shape)
        a.emit(Op.MUL, count, count, dim, 0)
        a.require(count, 0, LONGEST, no_shape)
    x = Tensor(_field(a, index, layout.Tensor.DATA), dtype, [count])
    _require_data(a, x, failure(f"input {key!r} has no data, or a string of a negative size"))


def _input(a: Assembler, index: int, dtype: DType, rank: int) -> Tensor:
    """What a caller has passed; a `MISMATCH` unless that is a tensor of this dtype and rank."""
    described = (_field(a, index, word) for word in (layout.Tensor.DTYPE, layout.Tensor.RANK))
    a.require_equal(described, (dtype.enum, rank))
    dims = [_field(a, index, layout.Tensor.SHAPE + axis) for axis in range(rank)]
    return Tensor(_field(a, index, layout.Tensor.DATA), dtype, dims)


def _require_data(a: Assembler, x: Tensor, otherwise: int) -> None:
    count = a.product(*x.dims)
    a.require(count, 0, LONGEST, otherwise)
    _require_address(a, x.address, count, otherwise)
    if x.dtype is dtypes.string:
        with a.loop(count) as place:
            item = a.item(x.address, place, STRING_BYTES)
            size = a.load(item, 1)
            a.require(size, 0, _LONGEST_STRING, otherwise)
            _require_address(a, a.load(item), size, otherwise)


def _require_address(a: Assembler, address: Operand, size: Operand, otherwise: int) -> None:
    """Only what is empty may be at NULL."""
    a.require(a.is_nonzero(address), a.apply(Op.MIN, size, 1), 1, otherwise)


class Programs:
    def __init__(
        self,
        image: Image,
        state: State,
        variant: Variant,
        types: Sequence[DType],
        feed: Sequence[int],
    ) -> None:
        """`types` are those of the signature's inputs, and `feed` says which the variant takes."""
        self.registers = Registers()
        self._state, self._variant = state, variant
        self._executable = executable = variant.executable
        self._block = block = executable.main
        self._prepare, self._run = (Assembler(image, self.registers) for _ in range(2))
        self._scratch = self._run.arena(Context.SCRATCH)
        self._values: Sequence[Operand] = ()
        self._slots: dict[int, Tensor] = {}
        self._weights: dict[Source, Tensor] = {}
        self._in_results: set[int] = set()
        self._last_use = {x: number for number, step in enumerate(block.steps) for x in step.inputs}
        self._last_use.update(dict.fromkeys(block.results, len(block.steps)))

        self._take_inputs(types, feed)
        self._compute_weights()
        self._arena = self._take_arena()
        for number, (work, inputs, outputs) in enumerate(block.steps):
            if isinstance(work, Load):
                loaded = (state.variable(self._run, cell) for cell in work.cells)
                self._slots.update(zip(outputs, loaded))
            elif isinstance(work, Store):
                self._store(number, work.cells, inputs)
            elif isinstance(work, Compiled) and isinstance(work.region, Region):
                self._slots.update(zip(outputs, self._region(number, work, inputs, outputs)))
            elif isinstance(work, Compiled):
                self._slots.update(zip(outputs, self._dynamic_region(work, inputs)))
        self._give_results()
        self.prepare, self.run = self._prepare.finish(), self._run.finish()

    def _size(self, size: Size) -> Operand:
        return self._values[size.register] if isinstance(size, Open) else size

    def _take_inputs(self, types: Sequence[DType], feed: Sequence[int]) -> None:
        """Both programs check them, so that a run on the last shapes needs only the second."""
        variant = self._variant
        shapes: list[list[Any]] = [list(shape) for shape in variant.shapes]
        for a in self._prepare, self._run:
            for index in sorted({*range(len(types))} - {*feed}):
                a.require(_field(a, index, layout.Tensor.DTYPE), 0, 0)
            inputs = [_input(a, index, types[index], len(x)) for index, x in zip(feed, shapes)]
            for axes in variant.open_axes if a is self._prepare else ():
                for index, axis in axes:
                    shapes[index][axis] = inputs[axes[0][0]].dims[axes[0][1]]
            for slot, (x, shape) in enumerate(zip(inputs, shapes)):
                dims = [found if dim is None else dim for found, dim in zip(x.dims, shape)]
                a.require_equal(x.dims, dims)
                for found, dim in zip(x.dims, shape):
                    if dim is None:
                        a.require(found, 0, LONGEST)
                self._slots[slot] = x._replace(dims=dims)
                if a is self._run:
                    _require_data(a, self._slots[slot], MISMATCH)
            for index, value in variant.flags.items():
                flag = a.load(inputs[index].address, 0, Op.LOAD_BYTE)
                a.require(flag, int(value), 255 * value)
        if self._executable.formulas is not None:
            lengths = [shapes[index][axis] for (index, axis), *_ in variant.open_axes]
            self._values = formulas.assemble(self._prepare, self._executable.formulas, lengths)

    def _compute_weights(self) -> None:
        a, linker, sized = self._prepare, self._variant.linker, self._variant.sized
        # All at once, so that they share what they have in common.
        fixed = (x for x in weights_of(self._executable) if x[0] not in linker.sized)
        linker.weights.values([linker[x] for x in fixed])
        if sized is not None:
            region = sized.region
            arrays = [as_array(a, PREPARED, self._weight(sized.inputs[x])) for x in region.picks]
            frame = LinkedFrame(a, PREPARED, region.frame, region.label, self._state.constant)
            self._weights.update(zip(sized.outputs, frame.run(a, PREPARED, arrays)))

    def _weight(self, source: Source) -> Tensor:
        linker = self._variant.linker
        source = origin(self._executable, source) if source[0] in linker.sized else source
        if source not in self._weights:
            work = self._executable.recipes[source[0]].work
            if not isinstance(work, Sized):
                (work,) = linker.weights.values([linker[source]])
            self._weights[source] = self._fixed(work)
        return self._weights[source]

    def _fixed(self, array: Any) -> Tensor:
        if isinstance(array, Sized):
            return sized_table(self._prepare, array, list(map(self._size, array.sizes)))
        return self._state.constant(self._prepare, array)

    def _slot(self, slot: int) -> Tensor:
        return self._slots[slot] if slot in self._slots else self._weight(self._block.weights[slot])

    def _take_arena(self) -> Operand:
        """The regions take turns in one."""
        regions = (x.work.region for x in self._block.steps if isinstance(x.work, Compiled))
        sizes = [self._size(x.table.arena_bytes) for x in regions if isinstance(x, Region)]
        largest: Operand = 0
        for size in sizes:
            largest = self._prepare.apply(Op.MAX, largest, size)
        return self._run.take(self._scratch, largest)

    def _region(
        self, number: int, work: Compiled, inputs: Sequence[int], outputs: Sequence[int]
    ) -> list[Tensor]:
        a, region = self._run, work.region
        bases = [(base, self._fixed(array).address) for base, array in region.data]
        for (base, _), source in zip(region.weights, work.weights, strict=True):
            bases.append((base, self._weight(source).address))
        linked = LinkedRegion(self._prepare, region, self._size, self._values, bases)
        self._set_aside(number, [cell for cell, _ in work.updates])
        updated = {output: self._state.variable(a, cell) for cell, output in work.updates}
        taken = [*map(self._slot, inputs), *updated.values()]
        for x, port in zip(taken, region.inputs, strict=True):
            self._require_shape(x, [self._size(dim) for dim in port.shape], "a region's input")
        given = []
        for index, (slot, port) in enumerate(zip(outputs, region.outputs, strict=True)):
            is_result = slot in self._block.results and index not in updated
            self._in_results.update([slot] if is_result else [])
            arena, dims = RESULTS if is_result else self._scratch, [*map(self._size, port.shape)]
            given.append(updated.get(index) or allocated(a, arena, port.dtype, dims))
        linked.run(a, self._arena, [*taken, *given])
        return given

    def _require_shape(self, x: Tensor, dims: Sequence[Operand], what: str) -> None:
        pairs = zip(x.dims, dims)
        are_known = [(p, q) for p, q in pairs if Register not in (type(p), type(q))]
        if len(x.dims) != len(dims) or any(p != q for p, q in are_known):
            raise UnimplementedError(f"a library cannot change the shape of {what}")
        text = f"a library cannot change the shape of {what}"
        self._run.require_equal(x.dims, dims, self._run.image.failure(Code.UNIMPLEMENTED, text))

    def _dynamic_region(self, work: Compiled, inputs: Sequence[int]) -> list[Tensor]:
        a, prepare, state = self._run, self._prepare, self._state
        region: DynamicRegion = work.region
        fixed = list(map(self._weight, work.weights))
        for table, indexing in region.tables:
            fixed += state.table(prepare, table, indexing, region.label)
        arrays = []
        for place in region.picks:
            if place >= len(inputs):
                arrays.append(as_array(prepare, PREPARED, fixed[place - len(inputs)]))
                continue
            x = self._slot(inputs[place])
            # A result may be a view of an argument, and so must not see a later store.
            own = x if x.home is None else copied(a, self._scratch, x)
            arrays.append(as_array(a, self._scratch, own))
        frame = LinkedFrame(prepare, PREPARED, region.frame, region.label, state.constant)
        return frame.run(a, self._scratch, arrays)

    def _store(self, number: int, cells: Sequence[Cell], slots: Sequence[int]) -> None:
        a = self._run
        # What a region has changed in place is at home, unless this step writes there again.
        stores = [
            (cell, slot)
            for cell, slot in dict(zip(cells, slots)).items()
            if self._slot(slot).home is not cell
        ]
        self._set_aside(number, [cell for cell, _ in stores])
        for cell, slot in stores:
            x, variable = self._slot(slot), self._state.variable(a, cell)
            self._require_shape(x, variable.dims, f"the variable {cell.name!r}")
        for cell, slot in stores:
            variable = self._state.variable(a, cell)
            a.copy(variable.address, self._slot(slot).address, byte_count(a, variable))

    def _set_aside(self, number: int, cells: Sequence[Cell]) -> None:
        """Copies the values of these variables that this step or a later one still reads."""
        changing = set(cells)
        for slot, x in self._slots.items():
            if x.home in changing and self._last_use.get(slot, -1) >= number:
                self._slots[slot] = copied(self._run, self._scratch, x)

    def _give_results(self) -> None:
        a, results = self._run, []
        for slot in self._block.results:
            y = self._slot(slot)
            if len(y.dims) > MAX_RANK:
                raise UnimplementedError(f"a library's outputs have at most {MAX_RANK} axes")
            results.append(y if slot in self._in_results else copied(a, RESULTS, y))
        for index, y in enumerate(results):
            words = [y.address, y.dtype.enum, len(y.dims), *y.dims]
            a.store_all(OUTPUTS, index * layout.Tensor.SIZE, words)
