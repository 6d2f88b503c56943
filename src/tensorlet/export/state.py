"""What a context holds for all signatures: variables, constant strings and the tables' indexes."""

from collections.abc import Callable, Hashable
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.resources import Cell
from tensorlet.core.spec import Array
from tensorlet.executable.schema import Frame, Label
from tensorlet.export.assembler import CONTEXT, Assembler, Operand, Registers
from tensorlet.export.image import Image
from tensorlet.export.layout import WORD, Context
from tensorlet.export.regions import LinkedFrame, as_array, as_pairs
from tensorlet.export.tensors import Tensor, byte_count, linked_strings

_Make = Callable[[Assembler, Operand], Operand]
"""Takes the set-up program and an arena, and gives a word to remember."""


class State:
    """The set-up program makes each thing once, and leaves its address in `Context.STATE`."""

    def __init__(self, image: Image) -> None:
        self.registers = Registers()
        self._image = image
        self._makers: list[_Make] = []
        self._places: dict[Hashable, int] = {}
        self._variables: dict[Cell, None] = {}
        self._columns: dict[Any, tuple[Array, Array]] = {}

    def _remembered(self, a: Assembler, key: Hashable, make: _Make) -> Operand:
        if key not in self._places:
            self._places[key] = len(self._makers)
            self._makers.append(make)
        return a.load(a.load(CONTEXT, Context.STATE), self._places[key])

    def constant(self, a: Assembler, value: Array) -> Tensor:
        if not value.dtype.hasobject:
            address = a.data(self._image.array(value))
            return Tensor(address, dtypes.of_numpy(value.dtype), value.shape)
        key = "strings", self._image.strings(value), value.size
        address = self._remembered(a, key, lambda a, arena: linked_strings(a, arena, value))
        return Tensor(address, dtypes.string, value.shape)

    def variable(self, a: Assembler, cell: Cell) -> Tensor:
        value = cell.read()
        self._variables[cell] = None
        address = self._remembered(a, cell, lambda a, arena: a.take(arena, value.nbytes))
        return Tensor(address, cell.dtype, value.shape, cell)

    def table(self, a: Assembler, table: Any, indexing: Frame, label: Label) -> list[Tensor]:
        """The index, the keys and the values of a static table, as its kernels take them."""
        if table not in self._columns:
            self._columns[table] = table.export()
        columns = self._columns[table]

        def make_index(a: Assembler, arena: Operand) -> Operand:
            keys = as_array(a, arena, as_pairs(self.constant(a, columns[0])))
            (index,) = LinkedFrame(a, arena, indexing, label, self.constant).run(a, arena, [keys])
            place = a.take(arena, 2 * WORD)
            a.store_all(place, 0, [index.address, *index.dims])
            return place

        found = [as_pairs(self.constant(a, column)) for column in columns]
        place = self._remembered(a, table, make_index)
        return [Tensor(a.load(place), dtypes.int64, [a.load(place, 1)]), *found]

    def programs(self) -> tuple[int, int]:
        """The one that sets a context up, and the one that resets its variables."""
        set_up, reset = (Assembler(self._image, self.registers) for _ in range(2))
        arena = set_up.arena(Context.KEPT)
        addresses = set_up.take(arena, WORD * len(self._makers))
        set_up.store(CONTEXT, Context.STATE, addresses)
        for place, make in enumerate(self._makers):
            set_up.store(addresses, place, make(set_up, arena))
        for cell in list(self._variables):
            x, first = self.variable(reset, cell), self.constant(reset, cell.read())
            reset.copy(x.address, first.address, byte_count(reset, x))
        return set_up.finish(), reset.finish()
