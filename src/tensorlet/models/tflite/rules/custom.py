"""Custom operators: Flex ops, those of LiteRT and MediaPipe, and those that a user supplies."""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np

from tensorlet.core import catalog, proto, registry
from tensorlet.core.attrs import normalize_undeclared
from tensorlet.core.binding import complete_attrs
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import DataLossError, InvalidArgumentError, UnimplementedError
from tensorlet.core.signature import OpSignature
from tensorlet.formats.tflite import custom_options
from tensorlet.graph import attr_values
from tensorlet.graph.node_reader import tensor_count
from tensorlet.graph.operation import Operation
from tensorlet.models.tflite.node import ANY_OTHER, Node, Value, required, rule
from tensorlet.models.tflite.quantization import dequantized
from tensorlet.models.tflite.rules.activations import activate
from tensorlet.models.tflite.rules.convolutions import TO_HWOI

_FLEX_PREFIX = "Flex"
_C_PADDINGS = {1: "SAME", 2: "VALID"}
_C_ACTIVATIONS = dict(enumerate(["NONE", "RELU", "RELU_N1_TO_1", "RELU6"]))


@rule(ANY_OTHER, custom=True)
def other(node: Node, *inputs: Value | None) -> Any:
    add = _flex if node.name.startswith(_FLEX_PREFIX) else _by_name
    op = add(node, inputs)
    if op.signature.is_stateful and (registry.can_run(op.type) or not op.outputs):
        node.scope.effects.add(op, None)
    return op.outputs


def _flex(node: Node, inputs: Sequence[Value | None]) -> Operation:
    """A TensorFlow node, carried whole."""
    try:
        node_def = proto.coerce(
            proto.NodeDef, custom_options.read_node_def(node.operator.custom_options)
        )
    except InvalidArgumentError as error:
        raise DataLossError(f"its node is damaged: {error.message}") from None
    op_type, messages = node.name.removeprefix(_FLEX_PREFIX), node_def.attr
    signature = catalog.find(op_type) or _of_add_on(op_type)
    if signature is None:
        attrs = {name: attr_values.decode_undeclared(messages[name], {}) for name in messages}
        return node.scope.add_unknown(_unclaimed(op_type), node, inputs, attrs)
    if signature.function_attrs:
        raise UnimplementedError("it calls a TensorFlow function, which the file does not hold")
    attrs = {
        name: attr_values.decode_declared(definition, messages[name], {})
        for name, definition in signature.attrs.items()
        if name in messages
    }
    complete_attrs(signature, attrs)
    counts = [tensor_count(args, attrs) for args in (signature.inputs, signature.outputs)]
    if counts != [len(inputs), len(node.results)]:
        raise InvalidArgumentError(f"it takes {counts[0]} inputs and gives {counts[1]} results")
    arguments = signature.group_inputs(required(inputs) if inputs else [], attrs)
    return node.scope.graph.add_operation(op_type, arguments, attrs)


def _by_name(node: Node, inputs: Sequence[Value | None]) -> Operation:
    """The converter writes an op that it does not know under its own name, with its attrs."""
    try:
        options = custom_options.read_map(node.operator.custom_options)
    except DataLossError:
        options = {}  # Only the operator's author knows their format.
    signature = catalog.find(node.name) or _of_add_on(node.name)
    if signature is None:
        attrs = {name: normalize_undeclared(name, value) for name, value in options.items()}
        return node.scope.add_unknown(_unclaimed(node.name), node, inputs, attrs)
    stated = {name for name, attr in signature.attrs.items() if attr.kind != "type"}
    try:
        attrs = {name: value for name, value in options.items() if name in stated}
        if any(signature.attrs[name].is_list for name in stated):
            raise InvalidArgumentError("list attrs are not read")
        return node.scope.graph.add_operation(node.name, required(inputs), attrs)
    except InvalidArgumentError as error:
        raise UnimplementedError(f"a custom operator unlike TensorFlow's op: {error}") from None


def _of_add_on(op_type: str) -> OpSignature | None:
    """Such as TensorFlow Text. An op that a user supplies takes whatever the file gives it."""
    return None if op_type in registry.user_ops else registry.find_signature(_unclaimed(op_type))


def _unclaimed(op_type: str) -> str:
    """A file may not call our private ops: they trust the attrs that the rules give them."""
    if op_type.startswith("_") or not op_type:
        raise UnimplementedError("a custom operator with a private name")
    return op_type


@rule("edgetpu-custom-op", custom=True)
def edge_tpu(node: Node, *inputs: Value | None) -> Any:
    raise UnimplementedError(
        "the model was compiled for an Edge TPU; use the .tflite file from before its compilation"
    )


def _options(node: Node, **defaults: Any) -> dict[str, Any]:
    """These items of a FlexBuffer map, each in the type of its default."""
    found = custom_options.read_map(node.operator.custom_options)
    return {name: type(default)(found.get(name, default)) for name, default in defaults.items()}


@rule("TFLite_Detection_PostProcess", custom=True)
def detection_post_process(node: Node, boxes: Value, scores: Value, anchors: Value) -> Any:
    attrs = _options(
        node,
        num_classes=0,
        max_detections=0,
        max_classes_per_detection=1,
        detections_per_class=100,
        use_regular_nms=False,
        nms_score_threshold=0.0,
        nms_iou_threshold=0.0,
    )
    scales = _options(node, y_scale=1.0, x_scale=1.0, h_scale=1.0, w_scale=1.0)
    inputs = map(dequantized, (boxes, scores, anchors))
    return raw._LiteDetectionPostProcess(*inputs, box_scales=list(scales.values()), **attrs)


@rule("AudioSpectrogram", custom=True)
def audio_spectrogram(node: Node, samples: Value) -> Any:
    attrs = _options(node, window_size=0, stride=0, magnitude_squared=False)
    return raw.AudioSpectrogram(samples, **attrs)


@rule("Mfcc", custom=True)
def mfcc(node: Node, spectrogram: Value, sample_rate: Value) -> Any:
    attrs = _options(
        node,
        upper_frequency_limit=0,
        lower_frequency_limit=0,
        filterbank_channel_count=0,
        dct_coefficient_count=0,
    )
    return raw.Mfcc(spectrogram, sample_rate.scalar(), **attrs)


def _c_struct(node: Node, count: int) -> tuple[Any, ...]:
    """MediaPipe's options are a C struct of ints, of which the first is the padding."""
    data = node.operator.custom_options
    if len(data) < 4 * count:
        raise DataLossError(f"its options take {4 * count} bytes, but there are {len(data)}")
    padding, *rest = struct.unpack_from(f"<{count}i", data)
    if padding not in _C_PADDINGS:
        raise DataLossError(f"its padding has the unknown number {padding}")
    return _C_PADDINGS[padding], *rest


@rule("Convolution2DTransposeBias", custom=True)
def convolution_2d_transpose_bias(node: Node, x: Value, filter: Value, bias: Value) -> Any:
    padding, stride_w, stride_h = _c_struct(node, 3)
    channels, *window, _ = filter.dims(4)
    strides, shape = np.array([stride_h, stride_w], np.int32), raw.Shape(x)
    last = shape[1:3] - 1
    reach = window if padding == "VALID" else raw.Minimum(last % strides + 1, window)
    output_shape = raw.ConcatV2([shape[:1], last * strides + reach, [channels]], 0)
    weights = raw.Transpose(filter, TO_HWOI)
    y = raw.Conv2DBackpropInput(output_shape, weights, x, strides=[1, *strides, 1], padding=padding)
    return raw.BiasAdd(y, bias)


def _pooling(node: Node) -> tuple[dict[str, Any], str]:
    padding, stride_w, stride_h, width, height, activation = _c_struct(node, 6)
    attrs = {"ksize": [height, width], "strides": [stride_h, stride_w], "padding": padding}
    return attrs, _C_ACTIVATIONS.get(activation, "NONE")


@rule("MaxPoolingWithArgmax2D", custom=True)
def max_pooling_with_argmax(node: Node, x: Value) -> Any:
    attrs, activation = _pooling(node)
    largest, places = raw._LiteMaxPoolWithArgmax(x, **attrs)
    return activate(largest, activation), places


@rule("MaxUnpooling2D", custom=True)
def max_unpooling(node: Node, x: Value, places: Value) -> Any:
    if places.dtype.is_integer:
        raise UnimplementedError("integer indices, where MediaPipe's operator has floats")
    return raw._LiteMaxUnpool(x, places, **_pooling(node)[0])
