"""The rules of loops, branches, calls, tuples, tokens and the ops between processes."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.formats.stablehlo.program import TOKEN, Region, TensorType
from tensorlet.ops.stablehlo import structure
from tensorlet.ops.stablehlo.arithmetic import convert
from tensorlet.ops.stablehlo.dims import Dim, Symbolic, dim_from
from tensorlet.ops.stablehlo.instruction import Instruction, rule
from tensorlet.ops.stablehlo.values import Value, filled, scalar

MAX_TUPLE_ITEMS = 4096
MAX_TUPLE_DEPTH = 16


def _leaves(items: Sequence[Any]) -> list[Value]:
    """The tensors among these tensors, tokens and tuples."""
    parts = (_leaves(x) if isinstance(x, tuple) else [] if x is None else [x] for x in items)
    return [leaf for part in parts for leaf in part]


def _packed_as(items: Sequence[Any], leaves: Iterator[Value]) -> list[Any]:
    return [
        x if x is None else tuple(_packed_as(x, leaves)) if isinstance(x, tuple) else next(leaves)
        for x in items
    ]


@rule("tuple")
def _tuple(op: Instruction, *items: Any) -> tuple[Any, ...]:
    level, count = items, 0
    for _ in range(MAX_TUPLE_DEPTH):
        count += len(level)
        if count > MAX_TUPLE_ITEMS:
            break
        level = tuple(item for x in level if isinstance(x, tuple) for item in x)
    if level:
        raise UnimplementedError(
            f"a tuple holds more than {MAX_TUPLE_ITEMS:,} items or {MAX_TUPLE_DEPTH} levels"
        )
    return items


@rule("get_tuple_element")
def _get_tuple_element(op: Instruction, items: tuple[Any, ...]) -> list[Any]:
    item = items[op.axis("index", len(items))]
    return [unspecified(op, 0) if item is None and op.types[0] is not TOKEN else item]


def unspecified(op: Instruction, index: int) -> Value:
    """A result whose elements may be anything, such as the workspace of a custom call."""
    dtype, shape, _ = op.result_at(index)
    return filled(0, dtype, [1 if n is None else n for n in shape or ()])


@rule("after_all", "create_token")
def _token(op: Instruction, *tokens: Any) -> list[Any]:
    """Effects keep the order of the program, so a token needs no tensor."""
    return [None]


@rule(
    "optimization_barrier",
    "sdy.sharding_constraint",
    "sdy.reshard",
    "sdy.propagation_barrier",
)
def _unchanged(op: Instruction, *operands: Any) -> list[Any]:
    return list(operands)


@rule("sdy.sharding_group")
def _hint(op: Instruction, *operands: Any) -> list[Any]:
    return []


@rule("call")
def _call(op: Instruction, *arguments: Any) -> list[Any]:
    return op.program.call(op.attrs["callee"], arguments)


@rule("if")
def _if(op: Instruction, condition: Value) -> list[Any]:
    then, otherwise = op.regions
    return _chosen(convert(condition, dtypes.int32), [otherwise, then])


@rule("case")
def _case(op: Instruction, index: Value) -> list[Any]:
    return _chosen(index, op.regions)


def _chosen(index: Value, regions: Sequence[Any]) -> list[Any]:
    if index.number is not None:
        # The branches for other platforms may hold calls that only those have.
        return regions[index.number if 0 <= index.number < len(regions) else -1]([])
    outlines = []

    def leaves_of(region: Any) -> list[Value]:
        outlines.append(region([]))
        return _leaves(outlines[-1])

    results = structure.branch(index, [partial(leaves_of, region) for region in regions])
    return _packed_as(outlines[0], iter(results))


@rule("while")
def _while(op: Instruction, *initial: Any) -> list[Any]:
    """What the body only passes on stays outside the loop, and keeps all that is known of it."""
    test, body = op.regions
    passed = zip(body.region.arguments, body.region.operations[-1].operands, strict=True)
    varying = [index for index, (before, after) in enumerate(passed) if before is not after]
    counter = _counter(test, body.region, initial)

    def state_from(leaves: Sequence[Value]) -> list[Any]:
        changed = dict(zip(varying, _packed_as([initial[i] for i in varying], iter(leaves))))
        return [changed.get(index, x) for index, x in enumerate(initial)]

    def step(leaves: list[Value]) -> list[Value]:
        state = state_from(leaves)
        if counter is not None:
            x = state[counter[0]]
            state[counter[0]] = scalar(
                dim_from(x.tensor, is_length=True, below=counter[1]), x.dtype
            )
        results = body(state)
        return _leaves([results[index] for index in varying])

    leaves = _leaves([initial[index] for index in varying])
    return state_from(structure.loop(leaves, lambda state: test(state_from(state))[0], step))


def _counter(test: Any, body: Region, initial: Sequence[Any]) -> tuple[int, Dim] | None:
    """For the loop of a scan, `for i in range(n)`: which variable is i, and n.

    An index that follows from them needs no clamping, so the planner sees which rows are read.
    """
    makers = {
        y: op for region in (test.region, body) for op in region.operations for y in op.results
    }

    def item_of(variable: Any) -> Dim | None:
        maker = makers.get(variable)
        if maker is not None:
            is_constant = maker.name == "constant" and np.shape(maker.attrs["value"]) == ()
            return maker.attrs["value"].item() if is_constant else None
        if variable not in test.region.arguments:
            found = test.outer(variable)
        elif body.arguments[index := test.region.arguments.index(variable)] is results[index]:
            found = initial[index]
        else:
            return None
        is_at_hand = isinstance(found, Value) and isinstance(found.source, tuple | np.ndarray)
        return found.items[0] if is_at_hand and found.items and not found.rank else None

    results, less = body.operations[-1].operands, makers.get(test.region.operations[-1].operands[0])
    if less is None or less.name != "compare" or less.attrs["comparison_direction"] != "LT":
        return None
    if less.operands[0] not in test.region.arguments:
        return None
    index, limit = test.region.arguments.index(less.operands[0]), item_of(less.operands[1])
    update = makers.get(results[index])
    if update is None or update.name != "add" or update.operands[0] is not body.arguments[index]:
        return None
    if (
        initial[index].items != (0,)
        or update.operands[1] in body.arguments
        or item_of(update.operands[1]) != 1
    ):
        return None
    is_exact = limit.is_made_of_lengths if isinstance(limit, Symbolic) else isinstance(limit, int)
    return (index, limit) if is_exact else None  # type: ignore[return-value]


@rule("replica_id", "partition_id")
def _process_id(op: Instruction) -> Value:
    return filled(0, dtypes.uint32)


@rule(
    "all_gather",
    "all_reduce",
    "all_to_all",
    "collective_broadcast",
    "collective_reduce",
    "cross-replica-sum",
    "reduce_scatter",
)
def _collective(op: Instruction, *operands: Value) -> list[Value]:
    groups = op.attrs["replica_groups"]
    if not isinstance(groups, np.ndarray) or groups.size > 1:
        raise _needs_devices()
    return [
        convert(x, op.result_at(index).dtype) for index, x in enumerate(operands[: len(op.types)])
    ]


@rule("collective_permute")
def _collective_permute(op: Instruction, x: Value) -> Value:
    pairs = op.integers("source_target_pairs")
    if any(pairs):
        raise _needs_devices()
    return x if pairs else filled(0, x.dtype, x.dims)


@rule("async_start")
def _async_start(op: Instruction, *operands: Any) -> tuple[Any, ...]:
    return tuple(op.regions[0](operands))


@rule("async_done")
def _async_done(op: Instruction, future: tuple[Any, ...]) -> list[Any]:
    return list(future)


@rule("sdy.manual_computation")
def _manual_computation(op: Instruction, *operands: Any) -> list[Any]:
    """A `shard_map`, whose body works on one device's shards."""
    return op.regions[0](operands)


@rule("builtin.unrealized_conversion_cast")
def whole_shard(op: Instruction, x: Any) -> list[Any]:
    """A value enters or leaves a `shard_map`. On one device its shard is all of it."""
    (kind,) = op.types
    if isinstance(kind, TensorType) and not shapes.are_compatible(x.shape, kind.shape):
        raise _needs_devices()
    return [x]


@rule("infeed", "outfeed", "send", "recv")
def _transfer(op: Instruction, *operands: Any) -> None:
    raise UnimplementedError(
        "it talks to the program that ran the module, which is not in the file"
    )


@rule("return", "func")
def _misplaced(op: Instruction, *operands: Any) -> None:
    raise InvalidArgumentError("it is in the middle of a region")


def _needs_devices() -> UnimplementedError:
    return UnimplementedError("it talks to other devices; export the function for one device")
