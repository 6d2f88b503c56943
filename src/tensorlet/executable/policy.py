"""Which of a program's executables serves some inputs."""

from collections.abc import Collection, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from tensorlet.core.conversion import frozen
from tensorlet.core.dtypes import DType
from tensorlet.core.resources import Cell
from tensorlet.core.shapes import Dims, Shape
from tensorlet.core.spec import Array, Spec

BY_SHAPE, BY_RANK, FOR_ALL = "by shape", "by rank", "for all"
"""How far an executable is specialised. By rank it has only dynamic regions, and for all none."""

OpenAxes = Sequence[Sequence[tuple[int, int]]]
"""For each open length, the inputs and axes that have it."""
_MANY_NUMBERS = 512
_MANY_STRINGS = 16
_MANY_BYTES = 512

_size_of = attrgetter("size")


KNOBS = {"panel vectors": (2, 3, 4), "block percent": (25, 50, 200, 400)}
"""What tuning may choose for a layer, with the candidates. None of them changes any bit."""
ANY_NODE = ""
Choices = Mapping[tuple[str, str], int]
"""By a node's name and a knob."""


class Policy(NamedTuple):
    """What follows from a body alone, before any input is seen."""

    dtypes: Sequence[DType]
    declared_shapes: Sequence[Shape]
    compiles_from: int | None
    """With an input of this many elements, a run is specialised by shape."""
    is_irregular: bool
    is_long: bool
    """Whether Python takes long over its irregular nodes, however small their tensors are."""
    keyed_by_item: Sequence[int]
    """The inputs that may be a predicate or a variable, on which executables are specialised."""
    keyed_by_value: Sequence[int]
    cells: Collection[Cell]
    can_repeat: bool
    """Whether a run that writes no variable may be made twice, unnoticed."""
    devices: Collection[str]
    """Where its nodes ask to be placed."""

    def key_of(self, inputs: Sequence[Array]) -> tuple[Any, ...]:
        """Equal for inputs that one executable serves. It begins with how that is specialised."""
        least = self.compiles_from
        key: tuple[Any, ...]
        if least == 0 or (least and max(map(_size_of, inputs), default=0) >= least):
            key = (BY_SHAPE, *[array.shape for array in inputs])
        elif self.is_irregular and (self.is_long or _is_bulky(inputs)):
            key = (BY_RANK, *map(_declared_part, self.declared_shapes, inputs))
        else:
            key = (FOR_ALL,)
        if self.keyed_by_item or self.keyed_by_value:
            key += tuple([known_item(inputs[index]) for index in self.keyed_by_item])
            key += tuple([inputs[index].tobytes() for index in self.keyed_by_value])
        return key

    def specs_of(self, key: tuple[Any, ...], inputs: Sequence[Array]) -> list[Spec]:
        """What the executable for these inputs, whose key this is, may take for granted."""
        kind, *shapes = key
        specs = [Spec(x, None if kind == FOR_ALL else shapes[i]) for i, x in enumerate(self.dtypes)]
        items = [index for index in self.keyed_by_item if known_item(inputs[index]) is not None]
        for index in (*items, *self.keyed_by_value):
            specs[index] = Spec(self.dtypes[index], inputs[index].shape, frozen(inputs[index]))
        return specs


def known_item(array: Array) -> bool | Cell | None:
    item = None if array.shape else array.item()
    return item if isinstance(item, bool | Cell) else None


def _declared_part(declared: Shape, array: Array) -> Dims:
    """The array's shape, without the lengths that the graph leaves open."""
    if declared is None or len(declared) != array.ndim:
        return (None,) * array.ndim
    return tuple([None if dim is None else own for dim, own in zip(declared, array.shape)])


def _is_bulky(inputs: Sequence[Array]) -> bool:
    """Whether Python takes long over these inputs, however few the nodes are."""
    for array in inputs:
        if not array.dtype.hasobject:
            if array.size >= _MANY_NUMBERS:
                return True
        elif array.size >= _MANY_STRINGS or (
            sum([len(item) for item in array.flat if type(item) is bytes]) >= _MANY_BYTES
        ):
            return True
    return False
