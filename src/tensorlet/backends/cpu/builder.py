"""What the layers build a region with: views of tensors, memory, weights and steps."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tensorlet.backends.cpu.assignments import assignment_of
from tensorlet.backends.cpu.codegen.emitter import NativeKernel
from tensorlet.backends.cpu.expressions import (
    Epilogue,
    Expression,
    anchor,
    flatten,
    load,
    matrix_access,
)
from tensorlet.backends.cpu.kernels.formula import Formula
from tensorlet.backends.cpu.schedule.budget import KernelBudget
from tensorlet.backends.cpu.schedule.steps import (
    SHARED_NANOSECONDS,
    TRIAL_NANOSECONDS,
    Call,
    Group,
    Jump,
    Loop,
    Step,
    counted_iterations,
)
from tensorlet.backends.cpu.views import Blocks, Buffer, View, blocks_of
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.lengths import example_of, exported, is_open, larger, smaller
from tensorlet.core.spec import Array
from tensorlet.executable.driver import FAULT_BASE, FIRST_FREE_BASE, State, When
from tensorlet.executable.layouts import ALIGNMENT, as_dense, ceil_div, multiples, round_up
from tensorlet.executable.policy import ANY_NODE, Choices
from tensorlet.executable.schema import Label, Sized
from tensorlet.executable.target import Target
from tensorlet.graph.operation import Operation, Output
from tensorlet.passes.precomputed import PrecomputedValues, Weight
from tensorlet.passes.static import shape_of

INSTRUCTIONS_PER_NANOSECOND = 5
"""Of vector arithmetic, on a typical core. Estimates only decide how work is cut up."""

_TASKS_PER_THREAD = 4
_LONGEST_TASK_NANOSECONDS = 5_000_000


def state_word(word: int, dtype: DType) -> View:
    """One of the driver's own words, from `State.FAULT` on, for a kernel to write."""
    start = 8 * (word - State.FAULT)
    return View(Buffer(start + 8, FAULT_BASE), dtype, (), (), start // dtype.size)


class Builder:
    def __init__(
        self,
        target: Target,
        threads: int,
        precomputed: PrecomputedValues,
        budget: KernelBudget,
        precision: str,
        choices: Choices,
    ) -> None:
        self.precision, self._choices = precision, choices
        self.budget = budget
        self.target = target
        self.threads = threads
        self.steps: list[Step] = []
        self.weights: dict[Weight, Buffer] = {}
        self.data: list[tuple[Buffer, Array | Sized]] = []
        """Tables that follow from the shapes alone."""
        self.fixed_buffers: set[Buffer] = set()
        """Those of the weights and the data."""
        self.views: dict[Output, View] = {}
        self.destinations: dict[Output, View] = {}
        """Where results should go so that no copy is needed later."""
        self.factors: dict[Output, tuple[View, View]] = {}
        """The steps of dynamic-range inputs as integers, and each row's offset."""
        self.wholes: dict[Operation, Operation] = {}
        """For a node on a chunk of a batch, the node on all of it. Chunks depend on the threads,
        so any choice that changes bits must follow from the latter."""
        self.fault = state_word(State.FAULT, dtypes.int64)
        self.may_meet_unusual_data = False
        """Whether a kernel can report `FaultCode.UNUSUAL`."""
        self.label = Label()
        """Of the steps that are being added."""
        self.loop: Loop | None = None
        self.base_count = FIRST_FREE_BASE
        self.precomputed = precomputed
        self._outer: dict[Output, Output] = {}
        self._copies: dict[tuple[View, Loop | None, object, int], View] = {}
        self._data_views: dict[tuple[object, ...], View] = {}

    def chosen(self, knob: str) -> int | None:
        """By tuning, for the steps that are being added."""
        return self._choices.get((self.label.first_node, knob), self._choices.get((ANY_NODE, knob)))

    @property
    def block_bytes(self) -> int:
        """The cache that a GEMM's blocks are sized to."""
        return self.target.cache_bytes * (self.chosen("block percent") or 100) // 100

    def outermost(self, output: Output) -> Output:
        """The tensor that a loop or a branch knows by this one."""
        return self._outer.get(output, output)

    def is_weight(self, output: Output) -> bool:
        return self.outermost(output).op in self.precomputed

    def weight_passes(self, test: Callable[[Array], Array], output: Output) -> bool:
        return self.precomputed.passes(test, self.outermost(output))

    @contextmanager
    def nested(
        self, captures: Iterable[tuple[Output, Output]], iterations: int = 1
    ) -> Iterator[None]:
        """The steps added within are a loop or a branch, which knows outer tensors by others."""
        loop, outer = self.loop, self._outer
        self.loop, self._outer = Loop(iterations, loop), {x: outer.get(y, y) for x, y in captures}
        yield
        self.loop, self._outer = loop, outer

    def branch(self, if_true: Callable[[], object], if_false: Callable[[], object]) -> None:
        """Adds the steps of both, to be chosen by what a kernel has left in `State.CONDITION`."""
        otherwise, end, loop = Step((), 0), Step((), 0), self.loop
        self.jump(When.IF_FALSE, otherwise)
        for add_steps, following in ((if_true, otherwise), (if_false, end)):
            self.loop = Loop(1, loop)
            add_steps()
            self.loop = loop
            if following is otherwise:
                self.jump(When.ALWAYS, end)
            self.land(following)

    def jump(self, when: When, target: Step) -> None:
        self.steps.append(Step((), 0, self.label, loop=self.loop, jump=Jump(when, target)))

    def land(self, target: Step) -> None:
        """Places a step without tasks, as the target of jumps."""
        target.loop = self.loop
        self.steps.append(target)

    def view(self, output: Output) -> View:
        output = self.outermost(output)
        if output not in self.views:
            self.views[output] = self.weight(as_dense, [output], shape_of(output), output.dtype)
        return self.views[output]

    def external(self, shape: Sequence[int], dtype: DType) -> View:
        """A dense array whose address is given when the region runs."""
        self.base_count += 1
        return View.dense(Buffer(math.prod(shape) * dtype.size, self.base_count - 1), dtype, shape)

    def weight(
        self,
        transform: Callable[..., Array],
        sources: Sequence[Output],
        shape: Sequence[int],
        dtype: DType = dtypes.float32,
    ) -> View:
        key = Weight(transform, tuple([self.outermost(source) for source in sources]))
        if key not in self.weights:
            self.weights[key] = self.external(shape, dtype).buffer
            self.fixed_buffers.add(self.weights[key])
        return View.dense(self.weights[key], dtype, shape)

    def constant(self, array: Array) -> View:
        key = (array.dtype, array.shape, array.tobytes())
        if key not in self._data_views:
            view = self._data_views[key] = self.external(array.shape, dtypes.of_numpy(array.dtype))
            self.fixed_buffers.add(view.buffer)
            self.data.append((view.buffer, as_dense(array)))
        return self._data_views[key]

    def computed(
        self, function: Callable[..., Array], sizes: Sequence[Any], shape: Sequence[int]
    ) -> View:
        """The table `function(*sizes)`, of this shape. If a size is open, it is made for each."""
        example = function(*map(example_of, sizes))
        if not any(map(is_open, sizes)):
            return self.constant(example.reshape(shape))
        sized = Sized(function, tuple(map(exported, sizes)))
        if sized not in self._data_views:
            view = self._data_views[sized] = self.external(shape, dtypes.of_numpy(example.dtype))
            self.fixed_buffers.add(view.buffer)
            self.data.append((view.buffer, sized))
        return self._data_views[sized].reshape(*shape)

    def number(self, length: int) -> Expression:
        """As an int64 from memory, so that one kernel serves all lengths."""
        return load(self.computed(multiples, [2, length], [2]).pick(0, 1))

    def allocate(
        self, shape: Sequence[int], dtype: DType = dtypes.float32, *, per_worker: bool = False
    ) -> View:
        buffer = Buffer(math.prod(shape) * dtype.size, is_per_worker=per_worker)
        return View.dense(buffer, dtype, shape)

    def destination(self, output: Output) -> View:
        return self.destinations.get(output) or self.allocate(shape_of(output), output.dtype)

    def add_step(self, groups: Sequence[Group], instructions: int, operations: int = 0) -> None:
        nanoseconds = instructions // INSTRUCTIONS_PER_NANOSECOND
        if groups:
            self.steps.append(Step(groups, nanoseconds, self.label, operations, self.loop))

    def task_count(self, instructions: int) -> int:
        """Into how many tasks this much work is best cut."""
        nanoseconds = instructions // INSTRUCTIONS_PER_NANOSECOND
        fewest = larger(ceil_div(nanoseconds, _LONGEST_TASK_NANOSECONDS), 1)
        if self.threads == 1:
            return fewest
        useful = nanoseconds * 2 // SHARED_NANOSECONDS // self.threads * self.threads
        if counted_iterations(self.loop) > 1:
            useful = larger(
                useful, smaller(nanoseconds * 2 // TRIAL_NANOSECONDS.start, self.threads)
            )
        return larger(smaller(useful, _TASKS_PER_THREAD * self.threads), fewest)

    def blocks(self, total: int, instructions: int, multiple: int = 1) -> list[Blocks]:
        """Cuts an axis of `total` into tasks."""
        size = round_up(ceil_div(total, self.task_count(instructions)), multiple)
        return blocks_of(total, size)

    def dense(self, view: View) -> View:
        """The view if it is dense, else a dense copy."""
        return view if view.is_dense else self.filled_up(view, 1)

    def filled_up(self, view: View, multiple: int) -> View:
        """A dense copy with room for rows of such a length, which is left unset."""
        return self.copy_once(view, _filled_up, multiple)

    def copy_once(
        self, view: View, make: "Callable[[Builder, View, int], View]", size: int
    ) -> View:
        """`make(builder, view, size)`, unless that copy is at hand."""
        key = (view, self.loop, make, size)
        if key not in self._copies:
            self._copies[key] = make(self, view, size)
        return self._copies[key]

    def forget_copies_of(self, buffer: Buffer) -> None:
        """It has been overwritten."""
        self._copies = {key: x for key, x in self._copies.items() if key[0].buffer is not buffer}

    def reshape(self, view: View, *shape: int) -> View:
        return view.reshaped(shape) or self.dense(view).reshape(*shape)

    def spread(self, view: View, shape: Sequence[int]) -> View:
        """An operand in the shape of its result: reshaped if it is as large, else broadcast."""
        return (
            self.reshape(view, *shape) if view.size == math.prod(shape) else view.broadcast(shape)
        )

    def rows(self, view: View, *shape: int) -> View:
        """Reshapes, and makes the last axis dense."""
        found = view.reshaped(shape)
        return found if has_dense_rows(found) else self.dense(view).reshape(*shape)  # type: ignore[return-value]

    def assign(self, out: View, expression: Expression) -> None:
        """Adds a step that evaluates an expression, whose views broadcast to `out`."""
        self.assign_all([(out, expression)])

    def assign_all(self, assignments: Sequence[tuple[View, Expression]]) -> None:
        """Adds one step for assignments that do not depend on each other."""
        groups: list[Group] = []
        total = 0
        for out, expression in assignments:
            job = assignment_of(self.target, out, expression)
            total += job.instructions
            # The outermost axis that is long enough, so that threads keep to their own memory.
            shape = list(map(example_of, job.views[0].shape))
            wanted = example_of(self.task_count(job.instructions))
            enough = (axis for axis, length in enumerate(shape) if length >= wanted)
            axis = next(enough, shape.index(max(shape)))
            is_dense = any(example_of(view.strides[axis]) == 1 for view in job.views[:2])
            length = job.views[0].shape[axis]
            for blocks in self.blocks(length, job.instructions, ALIGNMENT if is_dense else 1):
                parts = [view.split(axis, blocks) for view in job.views]
                groups.append(Group([job.call(parts)], blocks.count))
        self.add_step(groups, total)

    def assignment(self, out: View, expression: Expression) -> Call:
        """One call that evaluates an expression, to be made within a task."""
        job = assignment_of(self.target, out, expression)
        return job.call(job.views)


def _filled_up(builder: Builder, view: View, multiple: int) -> View:
    *rows, length = view.shape
    copy = builder.allocate((*rows, round_up(length, multiple)), view.dtype)
    builder.assign(copy.narrow(-1, 0, length), load(view))
    return copy


def has_dense_rows(view: View | None) -> bool:
    return view is not None and (view.shape[-1] == 1 or view.strides[-1] == 1)


@dataclass
class Result:
    """The result of an anchor, and the elementwise work that is fused into it."""

    builder: Builder
    output: Output
    finish: Callable[[Expression], Expression]
    """Applies the fused nodes to the anchor's value."""
    terms: Expression | None = None
    """What a reduction takes in place of its input."""
    may_start_from_bias: bool = True
    """Which rounds otherwise than adding it last."""

    def after(self, first: Callable[[Expression], Expression]) -> "Result":
        """The same, with more arithmetic before the fused nodes."""
        return replace(self, finish=lambda value: self.finish(first(value)))

    def branch(
        self,
        test: NativeKernel,
        arguments: Mapping[str, Any],
        if_true: Callable[[], object],
        if_false: Callable[[], object],
    ) -> None:
        """Adds two ways to make it, and a kernel that chooses in each run by its `flag`."""
        call = Call(test, {**arguments, "flag": state_word(State.CONDITION, dtypes.int64)})
        self.builder.add_step([Group([call])], 0)
        self.fix_place()
        self.builder.branch(if_true, if_false)

    def fix_place(self, *, is_dense: bool = False) -> None:
        """For two ways that must write to the same place, whichever rows they see in it."""
        place = self.builder.destination(self.output)
        rows = place.reshaped((place.size // place.shape[-1], place.shape[-1]))
        if not (place.is_dense if is_dense else has_dense_rows(rows)):
            place = self.builder.allocate(place.shape, place.dtype)
        self.builder.destinations[self.output] = place

    def epilogue(
        self, *shape: int, dtype: DType = dtypes.float32, takes_bias: bool = False
    ) -> Epilogue:
        """For a kernel that sees its result in this shape, which ends in rows and columns."""
        builder, whole = self.builder, shape_of(self.output)
        out = builder.destination(self.output)
        if not has_dense_rows(out.reshaped(shape)):
            out = builder.allocate(whole, self.output.dtype)
        builder.views[self.output] = out

        def fit(operand: View) -> View:
            spread = operand if operand.size == out.size else operand.broadcast(whole)
            view = spread.reshaped(shape)
            if view is None or matrix_access(view) == "strided":
                view = builder.dense(spread).reshape(*shape)
            if shape[-2] == 1:
                # Read it as it would be read for a larger batch, so that one kernel serves both.
                step = 0 if operand.buffer in builder.fixed_buffers else shape[-1]
                view = view.restrided(shape, (*view.strides[:-2], step, view.strides[-1]))
            return view

        expression = self.finish(anchor(dtype)).with_views(fit)
        bias = None
        if takes_bias and self.may_start_from_bias:
            expression, bias = _without_bias(expression)
        terms, operands = flatten(expression.rewritten(contracted))
        formula = Formula(terms, tuple((view.dtype, matrix_access(view)) for view in operands))
        return Epilogue(formula, out.reshape(*shape), operands, bias)


def _without_bias(expression: Expression) -> tuple[Expression, View | None]:
    """Takes off an addition of one row to the anchor, if nothing else uses the anchor."""
    users = [x for x in expression.walk() if any(y.function == "anchor" for y in x.arguments)]
    if len(users) != 1 or users[0].function != "add":
        return expression, None
    value, other = sorted(users[0].arguments, key=lambda part: part.function != "anchor")
    if other.function != "load" or matrix_access(other.detail) != "column":
        return expression, None
    added = users[0].arguments
    return expression.rewritten(lambda x: value if x.arguments == added else x), other.detail


def contracted(part: Expression) -> Expression:
    """a * b + c as one operation, which is how batch norm comes."""
    if part.function == "add" and part.dtype.is_floating:
        for product, other in (part.arguments, part.arguments[::-1]):
            if product.function == "multiply":
                return Expression("fma", part.dtype, (*product.arguments, other))
    return part
