"""Ops that run functions: calls, branches and loops."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import dtypes, shapes
from tensorlet.core.attrs import FunctionRef
from tensorlet.core.context import KernelContext
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError, InvalidTypeError, NotFoundError
from tensorlet.core.registry import Op, op
from tensorlet.core.resources import box
from tensorlet.core.shapes import Shape, TensorShape
from tensorlet.core.spec import Array, Spec
from tensorlet.graph.body_shapes import loop_invariants


def is_true(value: Array) -> bool:
    """A scalar is true unless it is zero or empty text; any other tensor, if it has elements."""
    if value.ndim:
        return value.size > 0
    if value.dtype.kind == "c":
        raise InvalidArgumentError("a complex number is neither true nor false")
    return bool(value)


def _function(ref: FunctionRef) -> Any:
    if ref.function is None:
        raise NotFoundError(f"there is no function {ref.name!r}")
    return ref.function


def _check_dtypes(
    ref: FunctionRef, inputs: Sequence[DType], outputs: Sequence[DType] | None
) -> None:
    if ref.function is None:
        return
    for verb, found, wanted in (
        ("take", ref.function.input_dtypes, inputs),
        ("return", ref.function.output_dtypes, outputs),
    ):
        if wanted is not None and list(found) != list(wanted):
            raise InvalidTypeError(
                f"the function {ref.name!r} must {verb} ({', '.join(map(str, wanted))}), "
                f"but {verb}s ({', '.join(map(str, found))})"
            )


class _OneOf(Op):
    """Runs one of some functions on the same arguments."""

    Tin: tuple[DType, ...]
    Tout: tuple[DType, ...]
    needs_context = True

    @property
    def choices(self) -> Sequence[FunctionRef]:
        raise NotImplementedError

    def __post_init__(self) -> None:
        for ref in self.choices:
            _check_dtypes(ref, self.Tin, self.Tout)

    def results_of(self, refs: Sequence[FunctionRef], arguments: list[Spec]) -> list[Spec]:
        """What holds of the results, whichever of `refs` runs."""
        if any(ref.function is None for ref in refs):
            return [Spec(dtype) for dtype in self.Tout]
        # No value is passed on: it would let a pass drop the function's effects.
        results = [spec.without_value() for spec in refs[0].function.infer(arguments)]
        for ref in refs[1:]:
            results = [a.relax(b) for a, b in zip(results, ref.function.infer(arguments))]
        return results


@op("PartitionedCall", "StatefulPartitionedCall")
class PartitionedCall(_OneOf):
    f: FunctionRef
    ignored = ("config", "config_proto", "executor_type")

    @property
    def choices(self) -> Sequence[FunctionRef]:
        return [self.f]

    def infer(self, arguments: list[Spec]) -> list[Spec]:
        return self.results_of(self.choices, arguments)

    def run(self, context: KernelContext, arguments: list[Array]) -> list[Array]:
        return context.call(_function(self.f), arguments)


@op("If", "StatelessIf", "_If", "XlaIf")
class If(_OneOf):
    then_branch: FunctionRef
    else_branch: FunctionRef
    ignored = ("output_shapes",)

    @property
    def choices(self) -> Sequence[FunctionRef]:
        return [self.then_branch, self.else_branch]

    def choose(self, condition: Array) -> FunctionRef:
        return self.then_branch if is_true(condition) else self.else_branch

    def infer(self, condition: Spec, arguments: list[Spec]) -> list[Spec]:
        value = condition.value
        return self.results_of(self.choices if value is None else [self.choose(value)], arguments)

    def run(self, context: KernelContext, condition: Array, arguments: list[Array]) -> list[Array]:
        return context.call(_function(self.choose(condition)), arguments)


@op("Case", "StatelessCase")
class Case(_OneOf):
    branches: tuple[FunctionRef, ...]
    ignored = ("output_shapes",)

    @property
    def choices(self) -> Sequence[FunctionRef]:
        return self.branches

    def choose(self, index: Array) -> FunctionRef:
        """The last branch is the default."""
        number = _scalar(index, "the branch index")
        return self.branches[number if 0 <= number < len(self.branches) else -1]

    def infer(self, index: Spec, arguments: list[Spec]) -> list[Spec]:
        value = index.value
        return self.results_of(self.choices if value is None else [self.choose(value)], arguments)

    def run(self, context: KernelContext, index: Array, arguments: list[Array]) -> list[Array]:
        return context.call(_function(self.choose(index)), arguments)


@op("While", "StatelessWhile", "_While", "XlaWhile")
class While(Op):
    T: tuple[DType, ...]
    cond: FunctionRef
    body: FunctionRef
    ignored = ("output_shapes", "parallel_iterations")
    needs_context = True

    def __post_init__(self) -> None:
        _check_dtypes(self.cond, self.T, None)
        _check_dtypes(self.body, self.T, self.T)
        if self.cond.function is not None and len(self.cond.function.output_dtypes) != 1:
            raise InvalidArgumentError(f"the condition {self.cond.name!r} must have one result")

    def infer(self, initial: list[Spec]) -> list[Spec]:
        return _after_loop(self.body, [], initial)

    def run(self, context: KernelContext, values: list[Array]) -> list[Array]:
        cond, body = _function(self.cond), _function(self.body)
        while is_true(context.call(cond, values)[0]):
            context.check_deadline()
            values = context.call(body, values)
        return values


@op("For")
class For(Op):
    T: tuple[DType, ...]
    body: FunctionRef
    needs_context = True

    def __post_init__(self) -> None:
        _check_dtypes(self.body, (dtypes.int32, *self.T), self.T)

    def infer(self, start: Spec, limit: Spec, delta: Spec, initial: list[Spec]) -> list[Spec]:
        return _after_loop(self.body, [Spec(dtypes.int32, ())], initial)

    def run(
        self, context: KernelContext, start: Array, limit: Array, delta: Array, values: list[Array]
    ) -> list[Array]:
        first, stop = _scalar(start, "start"), _scalar(limit, "limit")
        step = _scalar(delta, "delta")
        if first != stop and (stop - first) * step <= 0:
            raise InvalidArgumentError(f"steps of {step} never lead from {first} to {stop}")
        for index in range(first, stop, step or 1):
            context.check_deadline()
            values = context.call(_function(self.body), [np.array(index, np.int32), *values])
        return values


def _after_loop(body: FunctionRef, counter: list[Spec], initial: list[Spec]) -> list[Spec]:
    if body.function is None:
        return [Spec(x.dtype) for x in initial]
    specs = loop_invariants(lambda values: body.function.infer(counter + values), initial)
    return [spec.without_value() for spec in specs]


def _scalar(value: Array, what: str) -> int:
    if value.ndim:
        found = shapes.describe(value.shape)
        raise InvalidArgumentError(f"{what} must be a scalar, but has shape {found}")
    return int(value)


@op("ToBool")
class ToBool(Op):
    def infer(self, x: Spec) -> Shape:
        return ()

    def run(self, x: Array) -> bool:
        return is_true(x)


@op("FakeParam")
class FakeParam(Op):
    """Stands, in one branch, for a result that only the other branch computes."""

    dtype: DType
    shape: TensorShape
    differentiable = False

    def infer(self) -> tuple[int, ...]:
        return tuple(dim or 0 for dim in self.shape.dims or ())

    def run(self) -> Array:
        if self.dtype.kind == "handle":
            return np.broadcast_to(box(None), self.infer())
        zero = np.array(b"" if self.dtype is dtypes.string else 0, self.dtype.dtype)
        return np.broadcast_to(zero, self.infer())


@op("DeviceIndex")
class DeviceIndex(Op):
    device_names: tuple[bytes, ...]

    def infer(self) -> Shape:
        return ()

    def run(self) -> int:
        return (*self.device_names, b"CPU").index(b"CPU")
