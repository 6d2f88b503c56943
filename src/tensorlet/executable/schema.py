"""The parts of an Executable.

A run walks the steps of a `Block`, which pass tensors through numbered slots. A step is a node for
NumPy, a load or a store of variables, or a compiled region. Weights are not part of an executable:
its recipes say how to compute them from the model's constants and variables.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from tensorlet.core.dtypes import DType
from tensorlet.core.lengths import Formulas, Open
from tensorlet.core.resources import SMALL_BYTES, Cell
from tensorlet.core.spec import Array
from tensorlet.executable.target import Target

if TYPE_CHECKING:
    from tensorlet.core.signature import OpSignature
    from tensorlet.graph.body import Body

_Part = TypeVar("_Part")


class Deferred(Generic[_Part]):
    """A part that few runs need, so it is decoded only when asked for."""

    def __init__(self, make: Callable[[], _Part]) -> None:
        self.get = cache(make)


class Operand(NamedTuple):
    name: str
    dtype: DType
    is_ref: bool
    is_constant: bool


class Node(NamedTuple):
    """All that NumPy needs to run a node, and to name it in an error."""

    signature: "OpSignature"
    attrs: Mapping[str, Any]
    name: str
    origin: str
    inputs: Sequence[Operand]
    has_static_shapes: bool
    refusal: str | None
    """Why it cannot run. That is an error only if a run reaches it."""

    @property
    def type(self) -> str:
        return self.signature.name


Source = tuple[int, int]
"""A result of a recipe: the recipe's number, and which of its results."""
Transform = Callable[..., Array]
"""Such as the packing of a filter. Equal transforms do equal work, so plans share the result."""


Size = int | Open
"""A number that may depend on the open lengths."""


def resolved(size: Size, values: Sequence[int]) -> int:
    """With the registers of the executable's formulas."""
    return values[size.register] if isinstance(size, Open) else size


class Sized(NamedTuple):
    """An array that follows from the open lengths."""

    function: Callable[..., Array]
    sizes: tuple[Size, ...]

    def array(self, values: Sequence[int]) -> Array:
        return self.function(*[resolved(size, values) for size in self.sizes])


class Recipe(NamedTuple):
    """How to precompute a weight: it is a constant or a variable, or follows from earlier ones."""

    work: Array | Sized | Cell | Node | Transform
    inputs: Sequence[Source] = ()


class ObjectCode(NamedTuple):
    """One kernel, linked so that it runs from the start of any page."""

    name: str
    image: bytes
    entry: int


class Label(NamedTuple):
    """What a profile and a dump call a step of a region."""

    ops: str = ""
    first_node: str = ""
    result: str = ""


class Table(NamedTuple):
    """A region's kernel calls, in the encoding that `driver` describes."""

    words: Array
    open_words: Mapping[int, int]
    """The words that depend on the open lengths, each with its register."""
    relocations: Mapping[ObjectCode, Sequence[int]]
    """The words that take each kernel's address."""
    labels: Sequence[Label]
    operations: Sequence[Size]
    """The arithmetic of the plain way to compute each step."""
    arena_bytes: Size
    is_shared: Size
    """Whether any step is worth handing to other threads."""
    is_on_trial: Size

    def words_at(self, values: Sequence[int]) -> list[int]:
        return [
            values[self.open_words[place]] if place in self.open_words else word
            for place, word in enumerate(self.words.tolist())
        ]


class Port(NamedTuple):
    """A dense array whose address the table takes from one of its bases."""

    shape: tuple[Size, ...]
    dtype: DType
    base: int

    @property
    def is_small(self) -> bool:
        """Whether a copy is quicker than asking NumPy for its address."""
        lengths = [length for length in self.shape if isinstance(length, int)]
        is_known = len(lengths) == len(self.shape)
        return is_known and math.prod(lengths) * self.dtype.size <= SMALL_BYTES


class Region(NamedTuple):
    """Nodes of static shapes, as one native call."""

    table: Table
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    weights: Sequence[tuple[int, Size]]
    """The base and the bytes of each."""
    data: Sequence[tuple[int, Array | Sized]]
    """Offsets and other tables that follow from the shapes, each with its base."""
    in_place: Mapping[int, int]
    """The outputs that may be given the memory of an input, each with that input."""
    safe_steps: int
    """How many steps come before the first that writes one of those."""
    base_count: int
    driver: ObjectCode
    worker: ObjectCode | None


class Frame(NamedTuple):
    """The calls of a dynamic region, in the encoding that `frames` describes."""

    words: Sequence[int]
    references: Sequence[int]
    """The words that hold the place of another word, and become its address."""
    relocations: Sequence[tuple[int, ObjectCode]]
    constants: Sequence[tuple[int, Array]]
    """These words take the address of a kernel, or of a constant's elements."""
    arguments: slice
    strings: Sequence[int]
    """Which of the arguments hold Python's `bytes`."""
    targets: slice
    slots: slice
    first_call: int
    first_write: int
    results: Sequence[tuple[slice, DType]]
    """Where the lengths of each are found."""
    driver: ObjectCode


class DynamicRegion(NamedTuple):
    """Nodes on strings, or on lengths that depend on data, as one native call."""

    frame: Frame
    tables: Sequence[tuple[Any, Frame]]
    """The static tables that it reads, each with the calls that index its keys."""
    picks: Sequence[int]
    """The frame's arguments among the inputs, the weights, and each table's three arrays."""
    label: Label


class Host(NamedTuple):
    node: Node
    is_guarded: bool
    """Whether a dead value can enter or leave it. If so it also takes the signals of its control
    inputs, and gives its own."""


class Load(NamedTuple):
    """Reads the variables that the run goes on to write."""

    node: Node
    cells: Sequence[Cell]


class Store(NamedTuple):
    node: Node
    cells: Sequence[Cell]
    shared: Sequence[int]
    """The inputs that others may hold, which are therefore copied."""


class Fetch(NamedTuple):
    """Brings a value from a device to the host."""


class Update(NamedTuple):
    """A variable that a region reads, and for which one of its outputs is the new value."""

    cell: Cell
    output: int


class Compiled(NamedTuple):
    region: Any
    """A Region or a DynamicRegion. A device's region is a live object, which cannot be saved."""
    weights: Sequence[Source]
    fallback: "Deferred[Block]"
    """The same nodes on NumPy, for data that the kernels refuse."""
    node_count: int
    updates: Sequence[Update] = ()
    """Their values are the region's last inputs. It changes those that nothing else holds."""


class Step(NamedTuple):
    work: Host | Load | Store | Fetch | Compiled
    inputs: Sequence[int]
    outputs: Sequence[int]


class Block(NamedTuple):
    input_count: int
    """The inputs take the first slots."""
    slot_count: int
    weights: Mapping[int, Source]
    """The slots that hold a precomputed weight from the start."""
    steps: Sequence[Step]
    results: Sequence[int]


class Tail(NamedTuple):
    """What takes an executable's results, and can only be planned once their shapes are known."""

    body: "Body"
    keyed_by_value: Sequence[int]
    """The inputs that hold shapes, so that its plans are specialised on their values."""
    identity: str
    """No other tail has it, so that this one's executables are found again and never mistaken."""


class Executable(NamedTuple):
    target: Target | None
    """None if it holds no code for the CPU."""
    threads: int
    formulas: Formulas | None
    """None if it has no open lengths."""
    recipes: Sequence[Recipe]
    main: Block
    tail: Tail | None
    cell_shapes: Mapping[Cell, tuple[int, ...] | None]
    """It holds for as long as these variables keep these shapes."""
    assumptions: Mapping[Source, bool]
    """And for as long as these tests of its weights give these answers."""
    writes_variables: bool
    locks: Sequence[Cell]
    """The variables whose new values it computes from their old ones, safe from other threads."""
    gives_fresh_results: bool
    """Whether each result is an array of its own, which the caller may keep."""
    reasons: Mapping[str, str]
    """Why nodes were left to NumPy, by their names."""

    @property
    def example_values(self) -> Sequence[int]:
        """The registers of its formulas, for the lengths that it was made for."""
        return (self.formulas and self.formulas.evaluate(self.formulas.examples)) or ()
