"""The loop of recurrent layers."""

from collections.abc import Callable
from typing import Any, NoReturn

from keras.src import tree

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.control import is_traced, rehearse, scan
from keras_tensorlet.src.ops.tensors import cast, convert_to_tensor, shape
from tensorlet.core.errors import InvalidValueError


def rnn(
    step_function: Callable[..., Any],
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    constants: Any = None,
    unroll: bool = False,
    input_length: Any = None,
    time_major: bool = False,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> tuple[Any, Any, Any]:
    """The last output, all outputs and the last states. A masked step repeats the one before."""

    def in_step_order(x: Any) -> Any:
        x = convert_to_tensor(x) if time_major else knp.swapaxes(x, 0, 1)
        return x[::-1] if go_backwards else x

    xs = [in_step_order(x) for x in tree.flatten(inputs)]
    counted = None if mask is None else in_step_order(cast(tree.flatten(mask)[0], "bool"))
    if unroll and xs[0].shape[0] is None:
        raise InvalidValueError("Unrolling requires a fixed number of timesteps.")
    output_structure = None

    def advance(states: list[Any], items: list[Any]) -> tuple[list[Any], list[Any]]:
        nonlocal output_structure
        nested = (*tree.pack_sequence_as(initial_states, states), *(constants or ()))
        output_structure, updated = step_function(tree.pack_sequence_as(inputs, items), nested)
        updated = [cast(new, old.dtype) for new, old in zip(tree.flatten(updated), states)]
        return tree.flatten(output_structure), updated

    def step(carry: Any, items: Any) -> Any:
        (before, states), (x, counts) = carry, items
        outputs, updated = advance(states, x)
        if counts is not None:
            if zero_output_for_mask or not before:
                before = [tl.zeros_like(y) for y in outputs]
            outputs, updated = _where(counts, outputs, before), _where(counts, updated, states)
        return (outputs if carries_output else [], updated), outputs if keeps_all else None

    states = [convert_to_tensor(state) for state in tree.flatten(initial_states)]
    keeps_all = return_all_outputs
    carries_output = not keeps_all or (mask is not None and not zero_output_for_mask)
    first: list[Any] = []
    if carries_output and not unroll and is_traced([xs, states]):
        samples, _ = rehearse(lambda: advance(states, [x[0] for x in xs]))
        first = [_zeros_for(y, shape(xs[0])[1]) for y in samples]
    (last, states), outputs = scan(step, (first, states), (xs, counted), unroll=bool(unroll))

    last = last or [y[-1] for y in outputs]
    outputs = outputs if keeps_all else [y[None] for y in last]
    outputs = outputs if time_major else [knp.swapaxes(y, 0, 1) for y in outputs]
    return (
        tree.pack_sequence_as(output_structure, last),
        tree.pack_sequence_as(output_structure, outputs),
        tree.pack_sequence_as(initial_states, states),
    )


def _where(counts: Any, new: list[Any], old: list[Any]) -> list[Any]:
    return [
        tl.where(knp.expand_dims(counts, list(range(counts.ndim, y.ndim))), y, before)
        for y, before in zip(new, old)
    ]


def _zeros_for(sample: Any, batch: Any) -> Any:
    """An open length other than the batch starts as 1, and broadcasts."""
    return knp.zeros([batch, *(length or 1 for length in sample.shape[1:])], sample.dtype)


def cudnn_ok(*args: Any, **kwargs: Any) -> bool:
    return False


def _no_fused_kernel(*args: Any, **kwargs: Any) -> NoReturn:
    """Keras then runs the layer's cell in `rnn`, and the compiler fuses that."""
    raise NotImplementedError


lstm = gru = bidirectional_lstm = bidirectional_gru = _no_fused_kernel
