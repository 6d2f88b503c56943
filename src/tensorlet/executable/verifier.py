"""Checks that the parts of an Executable fit together, so that running it cannot go astray."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tensorlet.core.errors import InternalError
from tensorlet.executable.driver import (
    ARGUMENT_WORDS,
    CALL_HEADER_WORDS,
    MAX_ARGUMENTS,
    MOVE_WORDS,
    GroupWord,
    StepWord,
)
from tensorlet.executable.schema import (
    Block,
    Compiled,
    DynamicRegion,
    Executable,
    Frame,
    Node,
    Recipe,
    Region,
    Source,
)


class TableCall(NamedTuple):
    step: int
    tasks: int
    place: int
    """The word that takes the kernel's address."""
    arguments: range
    """The first word of each."""


def verify(executable: Executable) -> None:
    recipes = executable.recipes
    for number, recipe in enumerate(recipes):
        _check_sources(recipe.inputs, recipes, number)
    _check_sources(list(executable.assumptions), recipes, len(recipes))
    _check_block(executable.main, recipes, executable.example_values)
    tail = executable.tail
    takes_results = tail is None or len(tail.body.inputs) == len(executable.main.results)
    _require(takes_results, "its tail does not take its results")


def calls_in(words: Sequence[int], step_count: int) -> Iterator[TableCall]:
    """Decodes a table as the driver does."""
    for step in range(step_count):
        header = step * StepWord.SIZE
        left, group = words[header + StepWord.TASKS], words[header + StepWord.GROUPS]
        while left > 0:
            tasks, _, _, call_count, place = words[group : group + GroupWord.SIZE]
            _require(0 <= tasks <= left, f"the groups of step {step} do not add up to its tasks")
            for _ in range(call_count):
                first = place + CALL_HEADER_WORDS
                end = first + ARGUMENT_WORDS * words[place + 1]
                yield TableCall(step, tasks, place, range(first, end, ARGUMENT_WORDS))
                place = end + MOVE_WORDS * words[place + 2]
            left, group = left - tasks, group + GroupWord.SIZE


def _require(condition: bool, fault: str) -> None:
    if not condition:
        raise InternalError(f"an executable is malformed: {fault}")


def _check_sources(sources: Sequence[Source], recipes: Sequence[Recipe], known: int) -> None:
    for number, index in sources:
        _require(0 <= number < known, f"recipe {number} is used before it is defined")
        work = recipes[number].work
        if index:
            count = len(work.signature.output_dtypes(work.attrs)) if isinstance(work, Node) else 1
            _require(0 < index < count, f"recipe {number} has no result {index}")


def _check_block(block: Block, recipes: Sequence[Recipe], values: Sequence[int]) -> None:
    _check_sources(list(block.weights.values()), recipes, len(recipes))
    filled = {*range(block.input_count), *block.weights}
    for work, inputs, outputs in block.steps:
        _require(filled.issuperset(inputs), "a slot is read before it is written")
        _require(filled.isdisjoint(outputs), "a slot is written twice")
        filled.update(outputs)
        if isinstance(work, Compiled):
            _check_compiled(work, len(inputs) + len(work.updates), len(outputs), recipes)
            _check_block(work.fallback.get(), recipes, values)
            if isinstance(work.region, Region):
                _check_table(work.region, values)
    _require(filled.issuperset(block.results), "a result is never written")
    _require(max(filled, default=-1) < block.slot_count, "it has too few slots")


def _check_compiled(work: Compiled, inputs: int, outputs: int, recipes: Sequence[Recipe]) -> None:
    region, weights, fallback = work.region, work.weights, work.fallback.get()
    _check_sources(weights, recipes, len(recipes))
    ends = fallback.input_count, len(fallback.results)
    _require(ends == (inputs, outputs), "a fallback does not fit its step")
    if isinstance(region, Region):
        ports = len(region.inputs), len(region.outputs), len(region.weights)
        _require(ports == (inputs, outputs, len(weights)), "a region does not fit its step")
    elif isinstance(region, DynamicRegion):
        arrays = inputs + len(weights) + 3 * len(region.tables)
        _require(all(0 <= pick < arrays for pick in region.picks), "a region lacks an argument")
        _require(len(region.frame.results) == outputs, "a region does not fit its step")
        for frame in region.frame, *(frame for _, frame in region.tables):
            _check_frame(frame)


def _check_table(region: Region, values: Sequence[int]) -> None:
    table = region.table
    words, step_count = table.words_at(values), len(table.labels)
    linked = {place for places in table.relocations.values() for place in places}
    targets = words[StepWord.TARGET : step_count * StepWord.SIZE : StepWord.SIZE]
    _require(all(0 <= target <= step_count for target in targets), "a jump leaves its table")
    _require(table.is_shared == 0 or region.worker is not None, "its threads have no code")
    for call in calls_in(words, step_count):
        first, end = call.arguments.start, call.arguments.stop
        _require(call.place in linked, f"a call of step {call.step} has no kernel")
        is_whole = end <= len(words) and len(call.arguments) <= MAX_ARGUMENTS
        _require(is_whole, f"a call of step {call.step} has too many arguments")
        bases = words[first + 1 : end : ARGUMENT_WORDS] or [0]
        has_bases = min(bases) >= 0 and max(bases) < region.base_count
        _require(has_bases, f"a call of step {call.step} has an unknown base")


def _check_frame(frame: Frame) -> None:
    words, linked = frame.words, {place for place, _ in frame.relocations}
    is_closed = all(0 <= words[place] < len(words) for place in frame.references)
    _require(is_closed, "a reference leaves its frame")
    for place in frame.first_call, frame.first_write:
        while words[place]:
            _require(place + 1 in linked, "a call of a frame has no kernel")
            place += words[place]
