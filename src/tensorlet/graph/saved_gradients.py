"""The custom gradients that a SavedModel holds as functions.

`tf.custom_gradient` leaves an IdentityN whose `_gradient_op_type` names one. jax2tf saves JAX's own
derivative in this way, and only that knows of `stop_gradient` and `custom_vjp`.
"""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from tensorlet.graph.operation import Operation

GRADIENT_NAME = "_gradient_op_type"


class GradientDef(NamedTuple):
    function_name: str
    captures: tuple[str, ...]
    """The tensors of the forward function that it takes after the cotangents."""
    gives: tuple[bool, ...]
    """For each input of the node, whether it has a result for it."""


class SavedGradient(bytes):
    """The attr's value, once the function that it names is found."""

    function: Any
    captured: list[int]
    """Which of the node's inputs."""
    gives: tuple[bool, ...]


def read_gradients(registered: Iterable[Any], objects: Any) -> dict[bytes, GradientDef]:
    """From RegisteredGradient messages and the SavedObjectGraph. Only dense ones are read."""
    found, nodes = {}, objects.nodes
    for entry in registered:
        trace = objects.concrete_functions.get(entry.gradient_func)
        if trace is None or not all(0 <= index < len(nodes) for index in trace.bound_inputs):
            continue
        results = trace.output_signature
        kinds = [x.WhichOneof("kind") for x in results.list_value.values]
        if set(kinds) <= {"none_value", "tensor_spec_value"}:
            captures = tuple(nodes[index].captured_tensor.name for index in trace.bound_inputs)
            gives = tuple(kind != "none_value" for kind in kinds)
            found[entry.registered_op_type.encode()] = GradientDef(
                entry.gradient_func, captures, gives
            )
    return found


def link_gradients(
    nodes: Iterable[Operation], gradients: Mapping[bytes, GradientDef], functions: Mapping[str, Any]
) -> None:
    """A node keeps its op's own gradient if the saved one reads more than the node's inputs."""
    for op in nodes:
        name = op.attrs.get(GRADIENT_NAME) if op.type == "IdentityN" else None
        if not isinstance(name, bytes) or (saved := gradients.get(name)) is None:
            continue
        places = {x.name: place for place, x in enumerate(op.inputs)}
        fits = len(saved.gives) == len(op.inputs) and places.keys() >= set(saved.captures)
        if fits and saved.function_name in functions:
            rule = SavedGradient(name)
            rule.function, rule.gives = functions[saved.function_name], saved.gives
            rule.captured = [places[capture] for capture in saved.captures]
            op.attrs = {**op.attrs, GRADIENT_NAME: rule}


def has_saved_gradient(op: Any) -> bool:
    return isinstance(op.attrs.get(GRADIENT_NAME), SavedGradient)
