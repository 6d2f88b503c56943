"""Applies an op's shape rule, and works out small constant results along with it."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tensorlet.core import limits
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import Error
from tensorlet.core.kernel import Kernel, apply_shape_rule
from tensorlet.core.lengths import array_of, holds_open, with_examples
from tensorlet.core.registry import NUMPY_FAULTS, Op
from tensorlet.core.signature import OpSignature
from tensorlet.core.spec import SMALL, Spec

_LARGEST_HOLLOW = 1 << 12


def infer(
    rules: Op | None,
    signature: OpSignature,
    attrs: Mapping[str, Any],
    inputs: Sequence[Spec],
    output_dtypes: Sequence[DType],
) -> list[Spec]:
    """The specs of a node's outputs."""
    if rules is None or not hasattr(rules, "infer"):
        return [Spec(dtype) for dtype in output_dtypes]
    outputs = apply_shape_rule(rules, signature, attrs, inputs, output_dtypes)
    if not _is_worth_folding(rules, signature, inputs, outputs):
        return outputs
    if any(holds_open(x.value) for x in inputs):
        return _folded_with_open_lengths(rules, signature, attrs, inputs, outputs)
    try:
        with np.errstate(all="ignore"), limits.folding():
            values = Kernel(rules, signature, attrs).compute(None, [x.value for x in inputs])
    except Error:
        return outputs  # The run that needs this node will raise it.
    for value in values:
        value.flags.writeable = False
    return [Spec(dtype, value.shape, value) for dtype, value in zip(output_dtypes, values)]


def _folded_with_open_lengths(
    rules: Op,
    signature: OpSignature,
    attrs: Mapping[str, Any],
    inputs: Sequence[Spec],
    outputs: list[Spec],
) -> list[Spec]:
    """Most kernels also work on arrays of objects. The example tells whether this one has."""
    if not all(y.dtype.is_integer or y.dtype.is_bool for y in outputs):
        return outputs
    values: list[Any] = [x.value for x in inputs]
    examples = [
        with_examples(value).astype(x.dtype.dtype) if holds_open(value) else value
        for x, value in zip(inputs, values)
    ]
    try:
        with np.errstate(all="ignore"), limits.folding():
            expected = Kernel(rules, signature, attrs).compute(None, examples)
            if signature.name == "Cast" and outputs[0].dtype.is_integer:
                found = values[0]
            else:
                found = rules.run(*signature.group_inputs(values, attrs))
        items = [np.array(y, object) for y in ([found] if signature.has_single_output else found)]
        if all(map(np.array_equal, map(with_examples, items), expected)):
            arrays = [array_of(x, y.dtype.dtype) for x, y in zip(items, outputs)]
            return [Spec(y.dtype, array.shape, array) for y, array in zip(outputs, arrays)]
    except (Error, AttributeError, *NUMPY_FAULTS):
        pass
    return outputs


def _is_worth_folding(
    rules: Op, signature: OpSignature, inputs: Sequence[Spec], outputs: Sequence[Spec]
) -> bool:
    if not inputs or any(x.value is None or x.value.size > SMALL for x in inputs):
        return False
    if any(holds_open(y.shape) for y in outputs):
        return False
    if signature.is_stateful or rules.needs_context or not hasattr(rules, "run"):
        return False
    if signature.has_ref or any(x.dtype.kind == "handle" for x in (*inputs, *outputs)):
        return False
    if any(x.hollow_size > _LARGEST_HOLLOW for x in (*inputs, *outputs)):
        return False
    if all(y.value is not None for y in outputs):
        return False
    sizes = [y.size for y in outputs]
    return all(rules.has_small_result if size is None else size <= SMALL for size in sizes)
