"""The custom gradients that a SavedModel holds as functions.

`tf.custom_gradient` leaves an IdentityN whose `_gradient_op_type` names one. jax2tf saves JAX's own
derivative in this way, and only that knows of `stop_gradient` and `custom_vjp`.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tensorlet.graph.body import Body
from tensorlet.graph.operation import Operation, Output

GRADIENT_NAME = "_gradient_op_type"
_DENSE_SHAPE_DTYPE = 3
"""Its place in the state of an IndexedSlicesSpec."""


class GradientDef(NamedTuple):
    function_name: str
    captures: Sequence[str | Mapping[str, int]]
    """What it takes after the cotangents: a tensor of the forward function by its name, or an
    object such as a variable by its place among the inputs of each function that has it."""
    gives: tuple[int, ...]
    """How many results it has for each input of the node. More than one are IndexedSlices."""


class SavedGradient(bytes):
    """The attr's value, where the file has a function of that name."""

    function: Any = None
    """None if it does not fit the node, or needs what the forward function does not have."""
    captured: list[int]
    """Which of the node's inputs."""
    gives: tuple[int, ...]


def read_gradients(registered: Iterable[Any], objects: Any) -> dict[bytes, GradientDef]:
    """From RegisteredGradient messages and the SavedObjectGraph."""
    traces, nodes = objects.concrete_functions, objects.nodes
    places: dict[int, dict[str, int]] = {}
    for name, trace in traces.items():
        for place, index in enumerate(trace.bound_inputs, -len(trace.bound_inputs)):
            places.setdefault(index, {})[name] = place

    def capture(index: int) -> str | Mapping[str, int]:
        return (0 <= index < len(nodes) and nodes[index].captured_tensor.name) or places[index]

    return {
        entry.registered_op_type.encode(): GradientDef(
            entry.gradient_func,
            list(map(capture, trace.bound_inputs)),
            tuple(map(_count_tensors, trace.output_signature.list_value.values)),
        )
        for entry in registered
        if (trace := traces.get(entry.gradient_func)) is not None
    }


def _count_tensors(result: Any) -> int:
    state = result.type_spec_value.type_state.tuple_value.values
    if len(state) > _DENSE_SHAPE_DTYPE:
        return 3 - state[_DENSE_SHAPE_DTYPE].HasField("none_value")
    return 1 - result.HasField("none_value")


def link_gradients(
    name: str, body: Body, gradients: Mapping[bytes, GradientDef], functions: Mapping[str, Any]
) -> None:
    """What a gradient captures becomes an input of its node, so that a tape keeps it."""
    for op in body.graph.nodes:
        key = op.attrs.get(GRADIENT_NAME) if op.type == "IdentityN" else None
        if not isinstance(key, bytes) or (saved := gradients.get(key)) is None:
            continue
        rule = SavedGradient(key)
        op.attrs = {**op.attrs, GRADIENT_NAME: rule}
        found = (_tensor(name, body, capture) for capture in saved.captures)
        captured = [x for x in found if x is not None and x.op.index < op.index]
        if (len(saved.gives), len(saved.captures)) == (len(op.inputs), len(captured)):
            _pass_through(op, [x for x in dict.fromkeys(captured) if x not in op.inputs])
            rule.function, rule.gives = functions.get(saved.function_name), saved.gives
            rule.captured = list(map(op.inputs.index, captured))


def _tensor(function_name: str, body: Body, capture: str | Mapping[str, int]) -> Output | None:
    if not isinstance(capture, str):
        place = capture.get(function_name)
        return None if place is None or -place > len(body.inputs) else body.inputs[place]
    node = capture.rpartition(":")[0]
    outputs = body.graph.operation(node).outputs if node in body.graph else ()
    return next((y for y in outputs if y.name == capture), None)


def _pass_through(op: Operation, tensors: Sequence[Output]) -> None:
    op.connect(tensors)
    op.attrs = {**op.attrs, "T": tuple(x.dtype for x in op.inputs)}
    op.outputs += [Output(op, at, x.dtype) for at, x in enumerate(tensors, len(op.outputs))]
    op.is_inferred = False


def has_saved_gradient(op: Any) -> bool:
    return isinstance(op.attrs.get(GRADIENT_NAME), SavedGradient)
