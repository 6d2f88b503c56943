"""Adds loops, branches and calls to the graph, for Python functions of values."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet.core import dispatch, dtypes
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.spec import Spec
from tensorlet.graph.control_flow import Block, add_case, add_while
from tensorlet.graph.function import Function
from tensorlet.ops.stablehlo.dims import Dim, Symbolic, dim_from, known, tensor_of
from tensorlet.ops.stablehlo.values import Value, measured, scalar, value_of

Step = Callable[[list[Value]], Sequence[Value]]


def new_block() -> Block:
    return Block(dispatch.builder_for(()), copies_constants=True)  # type: ignore[arg-type]


def arguments_like(block: Block, values: Sequence[Value]) -> list[Value]:
    return [value_of(block.add_argument(Spec(x.dtype, x.shape)), x.dims) for x in values]


def loop(initial: Sequence[Value], test: Callable[[list[Value]], Value], step: Step) -> list[Value]:
    """The values keep their shapes, as they do in XLA."""
    test_block, step_block = new_block(), new_block()
    with test_block.recording():
        proceeds = test(arguments_like(test_block, initial))
        if proceeds.rank or not proceeds.dtype.is_bool:
            raise InvalidArgumentError(f"the condition of a loop gives {proceeds}")
        condition = proceeds.tensor
    with step_block.recording():
        following = step(arguments_like(step_block, initial))
        _require_alike(initial, following)
        updated = [y.tensor for y in following]
    starts, shapes = [x.tensor for x in initial], [x.shape for x in initial]
    results = add_while(starts, shapes, (test_block, condition), (step_block, updated))
    return [value_of(y, x.dims) for x, y in zip(initial, results)]


def counted_loop(
    count: Dim, initial: Sequence[Value], step: Callable[..., Sequence[Value]]
) -> list[Value]:
    """`step(index, *values)` gives the next values."""

    def test(state: list[Value]) -> Value:
        return value_of(state[0].tensor < tensor_of(count), ())

    def advance(state: list[Value]) -> list[Value]:
        index = dim_from(state[0].tensor, is_length=True, below=count)
        return [scalar(index + 1), *step(index, *state[1:])]

    return loop([scalar(0), *initial], test, advance)[1:]


def branch(index: Value, branches: Sequence[Callable[[], Sequence[Value]]]) -> list[Value]:
    """The last branch is taken for an index out of range."""
    if index.rank or index.dtype is not dtypes.int32:
        raise InvalidArgumentError(f"a branch cannot be chosen by {index}")
    blocks, results, tensors = [new_block() for _ in branches], [], []
    for block, run in zip(blocks, branches):
        with block.recording():
            results.append(run())
            _require_alike(results[0], results[-1])
            tensors.append([y.tensor for y in results[-1]])
    outputs = add_case(index.tensor, blocks, tensors)
    return [_merged(y, choices, blocks) for y, choices in zip(outputs, zip(*results))]


def _merged(y: Any, choices: Sequence[Value], blocks: Sequence[Block]) -> Value:
    """The result of a branch. Its lengths are measured unless they are known outside."""

    def is_outer(dim: Dim) -> bool:
        atoms = dim.terms if isinstance(dim, Symbolic) else ()
        return all(atom.tensor.graph not in blocks for atom in atoms)

    columns = list(zip(*(x.dims for x in choices)))
    dims: list[Any] = [x[0] if len(set(x)) == 1 and is_outer(x[0]) else None for x in columns]
    if None not in dims:
        return value_of(y, dims)
    return measured(y, tuple(None if dim is None else known(dim) for dim in dims))


def _require_alike(first: Sequence[Value], second: Sequence[Value]) -> None:
    for x, y in zip(first, second, strict=True):
        lengths = zip(x.shape, y.shape, strict=True)
        if x.dtype is not y.dtype or any(
            None not in pair and pair[0] != pair[1] for pair in lengths
        ):
            raise InvalidArgumentError(f"a region gives {y} in place of {x}")


def call(function: Function, arguments: Sequence[Any]) -> Sequence[Any]:
    """On graph tensors."""
    op_type = "StatefulPartitionedCall" if function.signature.is_stateful else "PartitionedCall"
    attrs = {"f": function, "Tout": function.output_dtypes}
    return dispatch.apply(op_type, [list(arguments)], attrs).outputs
