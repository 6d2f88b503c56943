"""Reverse-mode differentiation, for a graph's nodes and a tape's records alike."""

from collections.abc import Callable, Iterable, Sequence
from functools import cache
from typing import Any

from tensorlet.autodiff.cotangents import carries_gradient, total, varying_outputs, zeros_for
from tensorlet.core import dtypes, registry
from tensorlet.core.backward_pass import backward_pass
from tensorlet.core.errors import Error, InvalidArgumentError, NotFoundError
from tensorlet.core.indexed_slices import densify
from tensorlet.graph.operation import Operation
from tensorlet.graph.saved_gradients import GRADIENT_NAME, has_saved_gradient

StructuralRule = Callable[[Any, list[Any], list[bool]], Sequence[Any]]
"""From an application, its outputs' cotangents (None for zero) and which inputs need one, to
the cotangents of its inputs. All lists are flat."""

CUSTOM_GRADIENT = "_custom_gradient"
"""The attr in which a node holds a gradient rule that replaces its op's."""

_PASSING = frozenset(
    {"Identity", "ReadVariableOp", "RefIdentity", "_ReadRef", "_RefToHandle", "_HandleToRef"}
)
"""Ops that hand a cotangent on as it is, and so leave a sparse one sparse."""


class NoGradientError(NotFoundError, LookupError):
    """An op on the path has no gradient rule."""


@backward_pass()
def backpropagate(
    applications: Iterable[Any], seeds: Iterable[tuple[Any, Any]], xs: Sequence[Any]
) -> list[Any]:
    """The cotangent of each of `xs`, given pairs of a result and its cotangent.

    `applications` are in an order in which they could run. A result is None where no
    differentiable path leads from that `x` to a seed.
    """
    path, varying = downstream_of(xs, applications)
    terms: dict[int, list[Any]] = {}
    for y, dy in seeds:
        if id(y) in varying:
            terms.setdefault(id(y), []).append(dy)
    asked = {id(x) for x in xs}

    def collect(tensor: Any) -> Any:
        found = terms.pop(id(tensor), None)
        if found is None:
            return None
        cotangent = total(found)
        if id(tensor) in asked:
            terms[id(tensor)] = [cotangent]
        return cotangent

    for application in reversed(path):
        dys = [collect(y) for y in application.outputs]
        if all(dy is None for dy in dys):
            continue
        inputs = list(application.inputs)
        wanted = [id(x) in varying for x in inputs]
        try:
            dxs = _pull_back(application, dys, wanted)
        except Error as error:
            raise error.at_node(application.type, application.name) from None
        except OverflowError as fault:
            refusal = InvalidArgumentError(f"its attrs are out of range: {fault}")
            raise refusal.at_node(application.type, application.name) from None
        for x, dx, is_wanted in zip(inputs, dxs, wanted):
            if is_wanted and dx is not None:
                terms.setdefault(id(x), []).append(dx)
    return [collect(x) for x in xs]


def downstream_of(xs: Iterable[Any], applications: Iterable[Any]) -> tuple[list[Any], set[int]]:
    """The applications that `xs` reach differentiably, and the ids of the tensors that they do."""
    varying = {id(x) for x in xs if carries_gradient(x)}
    path = []
    for application in applications:
        if not varying.isdisjoint(map(id, application.inputs)):
            rules = application.rules
            if rules is None or rules.differentiable:
                path.append(application)
                varying.update(map(id, varying_outputs(application)))
    return path, varying


def _pull_back(application: Any, dys: list[Any], wanted: list[bool]) -> Sequence[Any]:
    if application.type in _PASSING:
        return dys
    structural = _structural_rule(application)
    if structural is not None:
        return structural(application, dys, wanted)
    rule = getattr(application.rules, "gradient", None)
    if rule is None:
        if application.signature.has_ref and application.signature.inputs[0].is_ref:
            return [None] * len(wanted)  # No gradient flows through an assignment.
        raise NoGradientError("it has no gradient rule; tl.stop_gradient can cut the path")

    signature = application.signature
    inputs = signature.group_inputs(application.inputs, application.attrs)
    if signature.has_single_output:
        items = rule(densify(dys[0]), application.outputs[0], *inputs)
    else:
        ys = list(application.outputs)
        items = rule([_dense_or_zeros(dy, y) for dy, y in zip(dys, ys)], ys, *inputs)

    dxs: list[Any] = []
    for argument, item in zip(inputs, items, strict=True):
        if not isinstance(argument, list):
            dxs.append(_evaluate(item, wanted[len(dxs)]))
            continue
        flags = wanted[len(dxs) : len(dxs) + len(argument)]
        parts = _evaluate(item, any(flags)) or [None] * len(argument)
        dxs += [_evaluate(part, flag) for part, flag in zip(parts, flags, strict=True)]
    return dxs


def has_gradient_rule(op_type: str) -> bool:
    is_structural = op_type in _PASSING or op_type in _structural_rules()
    rules = registry.find_rules(op_type)
    return is_structural or hasattr(rules, "gradient") or hasattr(rules, "expansion")


def _structural_rule(op: Any) -> StructuralRule | None:
    """The rule of a call or of control flow, which needs more than `Op.gradient` is told."""
    if CUSTOM_GRADIENT in op.attrs:
        return _structural_rules()[CUSTOM_GRADIENT]
    if has_saved_gradient(op):
        return _structural_rules()[GRADIENT_NAME]
    if not isinstance(op, Operation):
        return None
    is_call = op.function is not None or op.expands
    return _structural_rules().get("PartitionedCall" if is_call else op.type)


@cache
def _structural_rules() -> dict[str, StructuralRule]:
    # These rules differentiate bodies, and so import this module.
    from tensorlet.autodiff import control_rules, custom, loop_rule
    from tensorlet.graph import calls, guards

    return {
        CUSTOM_GRADIENT: custom.gradient,
        GRADIENT_NAME: custom.saved_gradient,
        **dict.fromkeys(calls.CALLS, control_rules.call_gradient),
        **dict.fromkeys(calls.IFS | calls.CASES, control_rules.branch_gradient),
        **dict.fromkeys(calls.WHILES, loop_rule.loop_gradient),
        **dict.fromkeys(guards.SWITCHES, control_rules.switch_gradient),
        **dict.fromkeys(guards.MERGES, control_rules.merge_gradient),
    }


def _evaluate(item: Any, is_wanted: bool) -> Any:
    if not is_wanted:
        return None
    return item() if callable(item) else item


def _dense_or_zeros(dy: Any, y: Any) -> Any:
    if dy is not None:
        return densify(dy)
    return None if y.dtype is dtypes.resource else zeros_for(y)
