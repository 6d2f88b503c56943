"""The rules of non-maximum suppression."""

from tensorlet.backends.cpu.dynamic.script import Operand
from tensorlet.backends.cpu.dynamic.translation import Translation, form_of, require, rule, value_of
from tensorlet.backends.cpu.kernels.dynamic import suppression
from tensorlet.backends.cpu.kernels.dynamic.routine import Form
from tensorlet.core import dtypes
from tensorlet.graph.operation import Operation, Output

_WORDS, _FLOATS = Form(dtypes.int64, 1), Form(dtypes.float32, 1)
_OUTPUTS = {"": [0], "V2": [0], "V3": [0], "V4": [0, 2], "V5": [0, 1, 2]}
"""Which of the indices, their scores and their number each version gives."""


@rule(*(f"NonMaxSuppression{version}" for version in _OUTPUTS))
def _suppress(
    t: Translation, op: Operation, boxes: Output, scores: Output, size: Output, *limits: Output
) -> list[Operand]:
    require(all(x.dtype is dtypes.float32 for x in (boxes, scores, *limits)))
    require(all(value_of(sigma) == 0 for sigma in limits[2:]))
    least = t[limits[1]] if len(limits) > 1 else t.constant(dtypes.float32.min, dtypes.float32)
    most = t[limits[0]] if limits else t.constant(op.attrs["iou_threshold"], dtypes.float32)
    inputs = [*t.of(boxes, scores, size), most, least]
    forms = [Form(dtypes.int32, 1), _FLOATS, Form(dtypes.int32, 0), _WORDS, _FLOATS]
    is_padded = bool(op.attrs.get("pad_to_max_output_size"))
    results = t.call(suppression.suppress, inputs, forms, is_padded=is_padded)
    return [results[place] for place in _OUTPUTS[op.type.removeprefix("NonMaxSuppression")]]


@rule("CombinedNonMaxSuppression")
def _suppress_by_class(t: Translation, op: Operation, *inputs: Output) -> list[Operand]:
    boxes, scores, per_class, total, *limits = t.of(*inputs)
    forms = [*map(form_of, op.outputs), _WORDS, _FLOATS, _WORDS, _WORDS]
    options = {"pads": bool(op.attrs["pad_per_class"]), "clips": bool(op.attrs["clip_boxes"])}
    operands = [boxes, scores, total, per_class, *limits]
    return t.call(suppression.suppress_by_class, operands, forms, **options)[: len(op.outputs)]
