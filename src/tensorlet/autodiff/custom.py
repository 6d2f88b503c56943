"""`tl.custom_gradient`: a function with a gradient rule of its own.

The function's results and inputs pass one IdentityN, whose gradient is that rule.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from itertools import islice, zip_longest
from typing import Any

from tensorlet.autodiff.backprop import CUSTOM_GRADIENT, NoGradientError
from tensorlet.autodiff.calls import apply_function, may_touch_files
from tensorlet.autodiff.cotangents import zeros_for
from tensorlet.autodiff.tape import GradientTape
from tensorlet.core import dispatch, nest
from tensorlet.core.errors import (
    DataLossError,
    InvalidTypeError,
    InvalidValueError,
    PermissionDeniedError,
)
from tensorlet.core.indexed_slices import IndexedSlices, densify
from tensorlet.core.kernel import Kernel
from tensorlet.graph.calls import with_nested
from tensorlet.graph.graph import Graph
from tensorlet.graph.saved_gradients import GRADIENT_NAME
from tensorlet.graph.tracing import BodyGraph, fresh_name

_PullBack = Callable[[Sequence[Any], Sequence[Any]], list[Any]]
"""From the results' cotangents, and the tensors that the rule captured, to the inputs'."""


class _Rule(str):
    """The attr's value. A file keeps only its name, as it does of TensorFlow's."""

    result_count: int
    input_count: int
    pull_back: _PullBack


def custom_gradient(f: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator for a function that returns its result and its gradient function.

    That takes a cotangent for each result, and gives one for each positional argument. If `f`
    reads trainable variables, it also takes `variables=`, and gives a list of theirs as well.
    """

    @functools.wraps(f, updated=())
    def with_custom_gradient(*args: Any, **kwargs: Any) -> Any:
        args = nest.map_leaves(_as_input, args)
        with GradientTape() as tape:
            result, rule = f(*args, **kwargs)
        variables = list(tape.watched_variables())
        if variables and not _takes_variables(rule):
            names = ", ".join(variable.name for variable in variables)
            raise InvalidTypeError(
                f"the function reads the variables {names}, so its gradient function must take "
                "`variables=`"
            )
        leaves = [*nest.flatten(args), *(variable.read_value() for variable in variables)]
        xs = [x for x in leaves if isinstance(x, dispatch.Symbol)]

        def pull_back(dys: Sequence[Any], _: Sequence[Any]) -> list[Any]:
            found = nest.flatten(rule(*dys, variables=variables) if variables else rule(*dys))
            if len(found) != len(leaves):
                raise InvalidValueError(
                    f"the gradient function must give {len(leaves)} gradients, not {len(found)}"
                )
            pairs = [(x, dx) for x, dx in zip(leaves, found) if isinstance(x, dispatch.Symbol)]
            return [None if dx is None else dispatch.convert(dx, x.dtype) for x, dx in pairs]

        ys = [dispatch.convert(y) for y in nest.flatten(result)]
        return nest.pack_as(result, _joined(ys, xs, pull_back))

    return with_custom_gradient


def gradient(application: Any, dys: list[Any], wanted: list[bool]) -> list[Any]:
    rule = application.attrs[CUSTOM_GRADIENT]
    if not isinstance(rule, _Rule):
        raise NoGradientError("its custom gradient was Python code, which a file does not hold")
    results = application.outputs[: rule.result_count]
    seeds = [zeros_for(y) if dy is None else densify(dy) for y, dy in zip(results, dys)]
    captured = application.inputs[rule.result_count + rule.input_count :]
    return [*[None] * len(results), *rule.pull_back(seeds, captured), *[None] * len(captured)]


def saved_gradient(application: Any, dys: list[Any], wanted: list[bool]) -> list[Any]:
    """Calls the function that a SavedModel holds for the node."""
    rule, inputs = application.attrs[GRADIENT_NAME], list(application.inputs)
    if rule.function is None:
        raise NoGradientError("its saved gradient needs values that its function does not have")
    if len(rule.function.output_dtypes) != sum(rule.gives):
        raise DataLossError(f"its saved gradient {rule.function.name!r} does not fit its inputs")
    if any(map(may_touch_files, with_nested(rule.function.body.graph.nodes))):
        raise PermissionDeniedError("its saved gradient would have your rights to files")
    pairs = zip(application.outputs[: len(rule.gives)], dys)
    seeds = [zeros_for(y) if dy is None else densify(dy) for y, dy in pairs]
    arguments = [*seeds, *(inputs[place] for place in rule.captured)]
    results = iter(apply_function(rule.function, arguments).outputs)
    dxs: list[Any] = []
    for x, count in zip_longest(inputs, rule.gives, fillvalue=0):
        parts = list(islice(results, count))
        parts += [dispatch.raw.Shape(x)] if count == 2 else []
        dxs.append(IndexedSlices(*parts) if count > 1 else next(iter(parts), None))
    return dxs


def _as_input(leaf: Any) -> Any:
    return dispatch.convert(leaf) if hasattr(leaf, "dtype") or isinstance(leaf, float) else leaf


def _takes_variables(rule: Callable[..., Any]) -> bool:
    parameters = inspect.signature(rule).parameters
    return "variables" in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def _joined(ys: list[Any], xs: list[Any], pull_back: _PullBack) -> Sequence[Any]:
    builder = dispatch.builder_for([ys, xs])
    captured: list[Any] = []
    if isinstance(builder, Graph):
        pull_back, captured = _traced(pull_back, ys, builder)
    rule = _Rule(fresh_name("custom_gradient"))
    rule.result_count, rule.input_count, rule.pull_back = len(ys), len(xs), pull_back
    applied: Any = dispatch.apply("IdentityN", [[*ys, *xs, *captured]])
    attrs = {**applied.attrs, CUSTOM_GRADIENT: rule}
    if isinstance(builder, Graph):
        applied.attrs = attrs
    else:
        applied.kernel = Kernel(applied.rules, applied.signature, attrs)
    return applied.outputs[: len(ys)]


def _traced(pull_back: _PullBack, ys: list[Any], outer: Graph) -> tuple[_PullBack, list[Any]]:
    """A node may be copied to another graph, where the tensors of a Python closure mean nothing."""
    body = BodyGraph(outer)
    with body.recording():
        dxs = pull_back([body.add_argument(y.spec.without_value()) for y in ys], ())
    function = body.finish(fresh_name("gradient"), [dx for dx in dxs if dx is not None])

    def call(dys: Sequence[Any], captured: Sequence[Any]) -> list[Any]:
        results = iter(apply_function(function, [*dys, *captured]).outputs)
        return [None if dx is None else next(results) for dx in dxs]

    return call, [capture.outer for capture in body.captures]
