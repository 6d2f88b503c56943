"""The rest of `tf.nn`."""

from typing import Any

import numpy as np

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.everyday.support import as_vector, known_rank, per_axis, require_choice
from tensorlet.models.objects.ragged import RaggedTensor
from tensorlet.models.objects.sparse import SparseTensor
from tensorlet.nn import _convolution, _has_channels_first
from tensorlet.nn import avg_pool as avg_pool1d
from tensorlet.nn import max_pool as max_pool1d

Name = str | None

avg_pool3d, max_pool3d = avg_pool1d, max_pool1d


def crelu(features: Any, axis: int = -1, name: Name = None) -> Any:
    x = convert(features)
    return raw.Relu(tl.concat([x, -x], axis), name=name)


def xw_plus_b(x: Any, weights: Any, biases: Any, name: Name = None) -> Any:
    return tl.nn.bias_add(tl.matmul(x, weights), biases, name=name)


def convolution(
    input: Any,
    filters: Any,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: Name = None,
) -> Any:
    rank = known_rank(convert(filters), "convolution") - 2
    convolve: Any = {1: tl.nn.conv1d, 2: tl.nn.conv2d, 3: tl.nn.conv3d}[rank]
    layout = data_format or f"N{'DHW'[-rank:]}C"
    return convolve(input, filters, strides, padding, layout, dilations, name)


def atrous_conv2d(value: Any, filters: Any, rate: int, padding: str, name: Name = None) -> Any:
    return convolution(value, filters, 1, padding, dilations=rate, name=name)


def separable_conv2d(
    input: Any,
    depthwise_filter: Any,
    pointwise_filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: Name = None,
) -> Any:
    x = tl.nn.depthwise_conv2d(input, depthwise_filter, strides, padding, data_format, dilations)
    return tl.nn.conv2d(x, pointwise_filter, 1, "VALID", data_format or "NHWC", name=name)


def conv1d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: str = "SAME",
    data_format: str = "NWC",
    dilations: Any = None,
    name: Name = None,
) -> Any:
    attrs = _convolution(1, strides, padding, data_format, dilations)
    axis, layout = (2, "NCHW") if _has_channels_first(data_format) else (1, "NHWC")
    shape = tl.unstack(as_vector(output_shape), 3)
    for lengths in shape, attrs["strides"], attrs["dilations"]:
        lengths.insert(axis, 1)
    row, filters = tl.expand_dims(input, axis), tl.expand_dims(filters, 0)
    result = raw.Conv2DBackpropInput(shape, filters, row, **attrs | {"data_format": layout})
    return tl.squeeze(result, axis, name)


def conv3d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: str = "SAME",
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: Name = None,
) -> Any:
    attrs = _convolution(3, strides, padding, data_format, dilations)
    return raw.Conv3DBackpropInputV2(as_vector(output_shape), filters, input, **attrs, name=name)


def pool(
    input: Any,
    window_shape: Any,
    pooling_type: str,
    strides: Any = None,
    padding: str = "VALID",
    data_format: str | None = None,
    dilations: Any = None,
    name: Name = None,
) -> Any:
    require_choice("pooling_type", pooling_type, ("AVG", "MAX"))
    require_choice("dilations", max(per_axis(dilations or 1, len(window_shape), "dilations")), [1])
    reduce = max_pool1d if pooling_type == "MAX" else avg_pool1d
    return reduce(input, window_shape, strides, padding, data_format, name)


def max_pool_with_argmax(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    output_dtype: Any = dtypes.int64,
    include_batch_in_index: bool = False,
    name: Name = None,
) -> Any:
    require_choice("data_format", data_format, ("NHWC",))
    ksize, strides = (tl.nn._window(x, 2, data_format, "a window") for x in (ksize, strides))
    attrs = {"Targmax": output_dtype, "include_batch_in_index": include_batch_in_index}
    return raw.MaxPoolWithArgmax(input, ksize=ksize, strides=strides, padding=padding, **attrs)


def dilation2d(
    input: Any, filters: Any, strides: Any, padding: str, data_format: str, dilations: Any
) -> Any:
    require_choice("data_format", data_format, ("NHWC",))
    return raw.Dilation2D(input, filters, strides=strides, rates=dilations, padding=padding)


def erosion2d(
    value: Any, filters: Any, strides: Any, padding: str, data_format: str, dilations: Any
) -> Any:
    mirrored = tl.reverse(filters, [0, 1])
    return -dilation2d(-convert(value), mirrored, strides, padding, data_format, dilations)


def weighted_cross_entropy_with_logits(
    labels: Any, logits: Any, pos_weight: Any, name: Name = None
) -> Any:
    x = convert(logits)
    z = convert(labels, x.dtype)
    return tl.add((1 - z) * x, (1 + (pos_weight - 1) * z) * raw.Softplus(-x), name)


def log_poisson_loss(
    targets: Any, log_input: Any, compute_full_loss: bool = False, name: Name = None
) -> Any:
    x = convert(log_input)
    z = convert(targets, x.dtype)
    loss = tl.exp(x) - x * z
    if compute_full_loss:
        stirling = z * tl.math.log(z) - z + 0.5 * tl.math.log(2 * np.pi * z)
        loss += tl.where((z >= 0) & (z <= 1), 0, stirling)
    return loss


def compute_average_loss(
    per_example_loss: Any, sample_weight: Any = None, global_batch_size: Any = None
) -> Any:
    losses = convert(per_example_loss)
    count = tl.shape(losses)[0] if global_batch_size is None else global_batch_size
    if sample_weight is not None:
        losses *= tl.cast(sample_weight, losses.dtype)
    return tl.math.divide_no_nan(tl.reduce_sum(losses), tl.cast(count, losses.dtype))


def scale_regularization_loss(regularization_loss: Any) -> Any:
    return tl.reduce_sum(regularization_loss)


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: Any = None,
    name: Name = None,
) -> Any:
    require_choice("combiner", combiner, (None, "mean", "sqrtn", "sum"))
    rows = sp_ids.value_rowids() if isinstance(sp_ids, RaggedTensor) else sp_ids.indices[:, 0]
    vectors = tl.nn.embedding_lookup(params, sp_ids.values, max_norm)
    weights = tl.ones_like(sp_ids.values) if sp_weights is None else sp_weights.values
    weights = tl.cast(weights, vectors.dtype)[(..., *[None] * (vectors.rank - 1))]
    sums = raw.SegmentSum(vectors * weights, rows)
    if combiner == "sum":
        return sums
    if combiner == "sqrtn":
        return raw.DivNoNan(sums, tl.sqrt(raw.SegmentSum(weights * weights, rows)))
    return raw.DivNoNan(sums, raw.SegmentSum(weights, rows))


def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True, blank_index: int | None = None
) -> tuple[list[SparseTensor], Any]:
    attrs = {"merge_repeated": merge_repeated, "blank_index": blank_index}
    *decoded, scores = raw.CTCGreedyDecoder(inputs, sequence_length, **attrs)
    return [SparseTensor(*decoded)], scores


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Any]:
    return ctc_beam_search_decoder_v1(inputs, sequence_length, beam_width, top_paths, False)


def ctc_beam_search_decoder_v1(
    inputs: Any,
    sequence_length: Any,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> tuple[list[SparseTensor], Any]:
    attrs = {"beam_width": beam_width, "top_paths": top_paths, "merge_repeated": merge_repeated}
    *decoded, scores = raw.CTCBeamSearchDecoder(inputs, sequence_length, **attrs)
    return list(map(SparseTensor, *decoded)), scores


def ctc_loss(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: int | None = None,
    name: Name = None,
) -> Any:
    x = convert(logits) if logits_time_major else tl.transpose(logits, [1, 0, 2])
    if not isinstance(labels, SparseTensor):
        labels = RaggedTensor.from_tensor(labels, label_length).to_sparse()
    # The op wants the blank to be the last class.
    blank = (blank_index or 0) % tl.shape(x)[2]
    x = tl.concat([x[:, :, :blank], x[:, :, blank + 1 :], x[:, :, blank : blank + 1]], 2)
    classes = tl.cast(labels.values, dtypes.int32)
    classes -= tl.cast(classes >= blank, dtypes.int32)
    return raw.CTCLoss(x, labels.indices, classes, tl.cast(logit_length, dtypes.int32))[0]


def ctc_loss_v1(
    labels: SparseTensor,
    inputs: Any,
    sequence_length: Any,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
) -> Any:
    return raw.CTCLoss(
        inputs if time_major else tl.transpose(inputs, [1, 0, 2]),
        *(labels.indices, labels.values, sequence_length),
        preprocess_collapse_repeated=preprocess_collapse_repeated,
        ctc_merge_repeated=ctc_merge_repeated,
        ignore_longer_outputs_than_inputs=ignore_longer_outputs_than_inputs,
    )[0]


def fused_batch_norm(
    x: Any,
    scale: Any,
    offset: Any,
    mean: Any = None,
    variance: Any = None,
    epsilon: float = 0.001,
    data_format: str = "NHWC",
    is_training: bool = True,
) -> tuple[Any, ...]:
    moments = [convert([], dtypes.float32) if item is None else item for item in (mean, variance)]
    attrs = {
        "epsilon": max(epsilon, 1.001e-5),
        "data_format": data_format,
        "is_training": is_training,
    }
    return tuple(raw.FusedBatchNormV3(x, scale, offset, *moments, **attrs))[:3]


def weighted_moments(x: Any, axes: Any, frequency_weights: Any, keepdims: bool = False) -> Any:
    x = convert(x)
    weights = tl.cast(frequency_weights, x.dtype) + tl.zeros_like(x)

    def average(values: Any) -> Any:
        sums = (tl.reduce_sum(item, axes, keepdims=True) for item in (weights * values, weights))
        return tl.math.divide_no_nan(*sums)

    mean = average(x)
    moments = mean, average(tl.square(x - mean))
    return moments if keepdims else tuple(tl.squeeze(item, axes) for item in moments)
