"""Connectionist temporal classification: its loss and its decoders."""

from typing import Any

import tensorlet as tl
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.control import scan
from keras_tensorlet.src.ops.tensors import as_float, cast, shape, widened
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError

_LOG_ZERO = -1e5
"""Finite, so that a path that cannot be taken gives no NaN gradient."""


def ctc_loss(
    target: Any, output: Any, target_length: Any, output_length: Any, mask_index: int = 0
) -> Any:
    """The forward algorithm, over the labels with a blank before, between and after them."""
    log_probabilities = tl.nn.log_softmax(widened(as_float(output)))
    target = cast(target, "int32")
    target_length, output_length = (
        knp.ravel(cast(n, "int32")) for n in (target_length, output_length)
    )
    batch, longest = shape(target)
    blanks = knp.full_like(target, mask_index)
    target = tl.where(tl.sequence_mask(target_length, longest), target, blanks)
    states = knp.reshape(tl.stack([blanks, target], -1), [batch, 2 * longest])
    states = tl.pad(states, [[0, 0], [0, 1]], constant_values=mask_index)
    may_skip = tl.not_equal(states, _shifted(states, 2, mask_index))
    emissions = knp.take_along_axis(log_probabilities, states[:, None], 2)

    def step(alpha: Any, inputs: Any) -> Any:
        emitted, is_running = inputs
        skipped = tl.where(may_skip, _shifted(alpha, 2, _LOG_ZERO), _LOG_ZERO)
        arriving = tl.reduce_logsumexp(tl.stack([alpha, _shifted(alpha, 1, _LOG_ZERO), skipped]), 0)
        return tl.where(is_running[:, None], arriving + emitted, alpha), None

    start = tl.one_hot(tl.zeros_like(target_length), 2 * longest + 1, 0.0, _LOG_ZERO)
    running = tl.sequence_mask(output_length, shape(emissions)[1])
    steps = [knp.swapaxes(x, 0, 1) for x in (emissions, running)]
    alpha, _ = scan(step, cast(start, emissions.dtype), steps)
    last = 2 * target_length[:, None]
    ends = [knp.take_along_axis(x, last, 1) for x in (alpha, _shifted(alpha, 1, _LOG_ZERO))]
    return -tl.reduce_logsumexp(tl.concat(ends, 1), 1)


def _shifted(x: Any, distance: int, fill: Any) -> Any:
    return tl.pad(x, [[0, 0], [distance, 0]], constant_values=fill)[:, :-distance]


def ctc_decode(
    inputs: Any,
    sequence_lengths: Any,
    strategy: str = "greedy",
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
    mask_index: int | None = 0,
) -> tuple[Any, Any]:
    logits = knp.swapaxes(widened(as_float(inputs)), 0, 1)
    steps, batch, classes = shape(logits)
    lengths = cast(sequence_lengths, "int32")
    blank = (-1 if mask_index is None else mask_index) % classes
    if strategy == "greedy":
        indices, labels, _, scores = raw.CTCGreedyDecoder(
            logits, lengths, merge_repeated=merge_repeated, blank_index=blank
        )
        paths = [(indices, labels)]
    elif strategy == "beam_search":
        # The op takes the last class for the blank.
        order = tl.concat([tl.range(blank), tl.range(blank + 1, classes), [blank]], 0)
        indices, labels, _, scores = raw.CTCBeamSearchDecoder(
            tl.gather(logits, order, axis=2),
            lengths,
            beam_width=beam_width,
            top_paths=top_paths,
            merge_repeated=False,
        )
        paths = [(places, tl.gather(order, path)) for places, path in zip(indices, labels)]
    else:
        raise InvalidValueError(f"Invalid strategy {strategy}: it is 'greedy' or 'beam_search'")
    unused = knp.full([batch, steps], -1, "int32")
    dense = [raw.TensorScatterUpdate(unused, places, cast(path, "int32")) for places, path in paths]
    return tl.stack(dense), scores
