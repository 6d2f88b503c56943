"""The parts of neural networks, with the names and arguments of `tf.nn`."""

from collections.abc import Callable, Sequence
from typing import Any

from tensorlet import random as _random
from tensorlet.core import dtypes, shapes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.everyday import support as _support
from tensorlet.everyday.clipping import clip_by_norm as _clip_by_norm
from tensorlet.everyday.selecting import gather as _gather
from tensorlet.math import in_top_k as in_top_k
from tensorlet.math import l2_normalize as l2_normalize
from tensorlet.math import reduce_mean as _reduce_mean
from tensorlet.math import sigmoid as sigmoid
from tensorlet.math import softplus as softplus
from tensorlet.math import tanh as tanh
from tensorlet.math import top_k as top_k
from tensorlet.ops.gradient_support import cast as _cast
from tensorlet.ops.gradient_support import dim_of as _dim_of
from tensorlet.ops.nn.gelu import gelu as _gelu


def relu(features: Any, name: str | None = None) -> Any:
    """max(features, 0)."""
    return raw.Relu(features, name=name)


def relu6(features: Any, name: str | None = None) -> Any:
    """min(max(features, 0), 6)."""
    return raw.Relu6(features, name=name)


def leaky_relu(features: Any, alpha: float = 0.2, name: str | None = None) -> Any:
    """The features, times `alpha` where they are negative."""
    x = convert(features)
    x = _cast(x, dtypes.float32) if x.dtype.is_integer else x
    return raw.LeakyRelu(x, alpha=alpha, name=name)


def elu(features: Any, name: str | None = None) -> Any:
    """The features, or exp(features) - 1 where they are negative."""
    return raw.Elu(features, name=name)


def selu(features: Any, name: str | None = None) -> Any:
    """`elu`, scaled to keep a mean of 0 and a variance of 1."""
    return raw.Selu(features, name=name)


def softsign(features: Any, name: str | None = None) -> Any:
    """features / (1 + abs(features))."""
    return raw.Softsign(features, name=name)


def silu(features: Any, beta: Any = 1.0) -> Any:
    """features * sigmoid(beta * features)."""
    x = convert(features)
    return x * raw.Sigmoid(x if isinstance(beta, float) and beta == 1 else x * beta)


swish = silu


def gelu(features: Any, approximate: bool = False, name: str | None = None) -> Any:
    """The features, times the normal distribution's function of them (or its tanh form)."""
    y = _gelu(convert(features), raw.Tanh, raw.Erfc, approximate)
    return y if name is None else raw.Identity(y, name=name)


def softmax(logits: Any, axis: int | None = None, name: str | None = None) -> Any:
    """exp(logits), scaled to sum to 1 along `axis`, which is the last by default."""
    return _along_last_axis(raw.Softmax, convert(logits), axis, name)


def log_softmax(logits: Any, axis: int | None = None, name: str | None = None) -> Any:
    """log(softmax(logits)), without underflow."""
    return _along_last_axis(raw.LogSoftmax, convert(logits), axis, name)


def _along_last_axis(op: Callable[..., Any], x: Any, axis: int | None, name: str | None) -> Any:
    if axis is None or axis == -1 or axis + 1 == x.rank:
        return op(x, name=name)
    order = _support.swapping_with_last(x, axis)
    return raw.Transpose(op(raw.Transpose(x, order)), order, name=name)


def bias_add(value: Any, bias: Any, data_format: str | None = None, name: str | None = None) -> Any:
    """Adds a vector along the channels: the last axis, or axis 1 if `data_format` is "NC..."."""
    layout = "NCHW" if _has_channels_first(data_format) else "NHWC"
    return raw.BiasAdd(value, bias, data_format=layout, name=name)


def _has_channels_first(data_format: str | None) -> bool:
    if data_format is None or (data_format.startswith("N") and data_format[1:].endswith("C")):
        return False
    if not data_format.startswith("NC"):
        raise InvalidValueError(f"data_format must be like 'NHWC' or 'NCHW', not {data_format!r}")
    return True


def _window(value: Any, rank: int, data_format: str | None, what: str) -> list[int]:
    """A number for each of the `rank` spatial axes, the batch and the channels."""
    if isinstance(value, Sequence) and len(value) == rank + 2:
        return list(value)
    spatial = _support.per_axis(1 if value is None else value, rank, what)
    return [1, 1, *spatial] if _has_channels_first(data_format) else [1, *spatial, 1]


def _padding(padding: Any) -> dict[str, Any]:
    if isinstance(padding, str):
        return {"padding": padding}
    return {"padding": "EXPLICIT", "explicit_paddings": [n for pair in padding for n in pair]}


def _convolution(
    rank: int, strides: Any, padding: Any, data_format: str | None, dilations: Any
) -> dict[str, Any]:
    return {
        "strides": _window(strides, rank, data_format, "strides"),
        "dilations": _window(dilations, rank, data_format, "dilations"),
        "data_format": data_format,
        **_padding(padding),
    }


def conv1d(
    input: Any,
    filters: Any,
    stride: Any,
    padding: str,
    data_format: str = "NWC",
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """Like `conv2d`, with one spatial axis; `filters` is [width, in, out]."""
    _support.require_choice("data_format", data_format, ("NWC", "NCW"))
    height_axis, layout = (1, "NHWC") if data_format == "NWC" else (2, "NCHW")
    strides = _window(stride, 1, data_format, "stride")
    rates = _window(dilations, 1, data_format, "dilations")
    strides.insert(height_axis, 1)
    rates.insert(height_axis, 1)
    input, filters = _support.operands(input, filters)
    row = raw.ExpandDims(input, height_axis)
    result = conv2d(row, raw.ExpandDims(filters, 0), strides, padding, layout, rates)
    return raw.Squeeze(result, squeeze_dims=[height_axis], name=name)


def conv2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """Correlates images with `filters` of [height, width, in, out].

    `padding` is "SAME", "VALID", or a (before, after) pair for each of the four axes.
    """
    attrs = _convolution(2, strides, padding, data_format, dilations)
    return raw.Conv2D(input, filters, **attrs, name=name)


def conv3d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """Like `conv2d`, with three spatial axes; `filters` is [depth, height, width, in, out]."""
    attrs = _convolution(3, strides, padding, data_format, dilations)
    return raw.Conv3D(input, filters, **attrs, name=name)


def conv2d_transpose(
    input: Any,
    filters: Any,
    output_shape: Any,
    strides: Any,
    padding: Any = "SAME",
    data_format: str = "NHWC",
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """The transpose of `conv2d`, which enlarges; `filters` is [height, width, out, in]."""
    attrs = _convolution(2, strides, padding, data_format, dilations)
    shape = _support.as_vector(output_shape)
    return raw.Conv2DBackpropInput(shape, filters, input, **attrs, name=name)


def depthwise_conv2d(
    input: Any,
    filter: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    dilations: Any = None,
    name: str | None = None,
) -> Any:
    """Filters each channel by itself; `filter` is [height, width, in, multiplier]."""
    attrs = _convolution(2, strides, padding, data_format, dilations)
    return raw.DepthwiseConv2dNative(input, filter, **attrs, name=name)


def max_pool(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None = None,
    name: str | None = None,
) -> Any:
    """The largest element of each window, over one, two or three spatial axes."""
    return _pool("MaxPool", convert(input), ksize, strides, padding, data_format, name)


def avg_pool(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str | None = None,
    name: str | None = None,
) -> Any:
    """The mean of each window, over one, two or three spatial axes. Padding does not count."""
    return _pool("AvgPool", convert(input), ksize, strides, padding, data_format, name)


def max_pool2d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str = "NHWC",
    name: str | None = None,
) -> Any:
    """The largest element of each window of images."""
    return max_pool(input, ksize, strides, padding, data_format, name)


def avg_pool2d(
    input: Any,
    ksize: Any,
    strides: Any,
    padding: str,
    data_format: str = "NHWC",
    name: str | None = None,
) -> Any:
    """The mean of each window of images. Padding does not count."""
    return avg_pool(input, ksize, strides, padding, data_format, name)


def _pool(
    op_type: str,
    x: Any,
    ksize: Any,
    strides: Any,
    padding: Any,
    data_format: str | None,
    name: str | None,
) -> Any:
    rank = (len(data_format) if data_format else _support.known_rank(x, "pooling")) - 2
    if rank not in (1, 2, 3):
        raise InvalidValueError(f"pooling takes a tensor of rank 3, 4 or 5, not {x.spec}")
    ksize = _window(ksize, rank, data_format, "ksize")
    strides = _window(strides, rank, data_format, "strides")
    if rank > 1:
        op = getattr(raw, op_type if rank == 2 else f"{op_type}3D")
        return op(
            x, ksize=ksize, strides=strides, data_format=data_format, name=name, **_padding(padding)
        )

    height_axis, layout = (2, "NCHW") if _has_channels_first(data_format) else (1, "NHWC")
    ksize.insert(height_axis, 1)
    strides.insert(height_axis, 1)
    if not isinstance(padding, str):
        padding = [*padding[:height_axis], (0, 0), *padding[height_axis:]]
    result = _pool(op_type, raw.ExpandDims(x, height_axis), ksize, strides, padding, layout, None)
    return raw.Squeeze(result, squeeze_dims=[height_axis], name=name)


def depth_to_space(
    input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Any:
    """Spreads channels over square blocks of pixels."""
    return raw.DepthToSpace(input, block_size=block_size, data_format=data_format, name=name)


def space_to_depth(
    input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Any:
    """Folds square blocks of pixels into channels."""
    return raw.SpaceToDepth(input, block_size=block_size, data_format=data_format, name=name)


def moments(
    x: Any, axes: Any, shift: Any = None, keepdims: bool = False, name: str | None = None
) -> tuple[Any, Any]:
    """The mean and variance over `axes`. As in TensorFlow, `shift` has no effect."""
    x = convert(x)
    wide = _cast(x, dtypes.float32) if x.dtype is dtypes.float16 else x
    mean = _reduce_mean(wide, axes, keepdims=True)
    variance = _reduce_mean(raw.SquaredDifference(wide, mean), axes, keepdims)
    mean = mean if keepdims else _reduce_mean(mean, axes)
    return _support.named(_cast(mean, x.dtype), name), _cast(variance, x.dtype)


def batch_normalization(
    x: Any,
    mean: Any,
    variance: Any,
    offset: Any,
    scale: Any,
    variance_epsilon: Any,
    name: str | None = None,
) -> Any:
    """scale * (x - mean) / sqrt(variance + epsilon) + offset. `scale` and `offset` may be None."""
    x = convert(x)
    factor = raw.Rsqrt(convert(variance, x.dtype) + variance_epsilon)
    factor = factor if scale is None else factor * scale
    shift = -(factor * mean) if offset is None else offset - factor * mean
    return raw.AddV2(x * _cast(factor, x.dtype), _cast(shift, x.dtype), name=name)


def dropout(
    x: Any, rate: Any, noise_shape: Any = None, seed: int | None = None, name: str | None = None
) -> Any:
    """Zeroes each element with probability `rate`, and scales the others to keep the mean."""
    x = convert(x)
    if isinstance(rate, int | float):
        if not 0 <= rate < 1:
            raise InvalidValueError(f"rate must be in [0, 1), but is {rate}")
        if rate == 0:
            return x
    if noise_shape is None:
        noise_shape = raw.Shape(x)
    elif isinstance(noise_shape, Sequence):
        from_end = enumerate(noise_shape, -len(noise_shape))
        noise_shape = [_dim_of(x, axis) if n is None else n for axis, n in from_end]
    is_kept = _random.uniform(noise_shape, dtype=x.dtype, seed=seed) >= rate
    return raw.SelectV2(is_kept, x / (1 - rate), 0, name=name)


def embedding_lookup(params: Any, ids: Any, max_norm: Any = None, name: str | None = None) -> Any:
    """The rows of `params` at `ids`, each of norm at most `max_norm`. The gradient is sparse."""
    if isinstance(params, list | tuple) and all(hasattr(part, "dtype") for part in params):
        params = params[0] if len(params) == 1 else raw.ConcatV2(params, 0)
    if max_norm is None:
        return _gather(params, ids, name=name)
    ids = convert(ids, beside=params)
    rows = _gather(params, ids)
    axes = range(_support.known_rank(ids, "max_norm"), _support.known_rank(rows, "max_norm"))
    return _clip_by_norm(rows, max_norm, list(axes), name)


def l2_loss(t: Any, name: str | None = None) -> Any:
    """sum(t ** 2) / 2."""
    return raw.L2Loss(t, name=name)


def softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, axis: int = -1, name: str | None = None
) -> Any:
    """-sum(labels * log_softmax(logits)) along `axis`. The labels are probabilities."""
    logits = convert(logits, beside=labels)
    labels = _cast(convert(labels, logits.dtype, beside=logits), logits.dtype)
    # A class without weight adds nothing, even if its logit is masked with -inf.
    terms = raw.MulNoNan(log_softmax(logits, axis), labels)
    return raw.Neg(raw.Sum(terms, axis), name=name)


def sparse_softmax_cross_entropy_with_logits(
    labels: Any, logits: Any, name: str | None = None
) -> Any:
    """-log_softmax(logits) at each label, which is the number of a class on the last axis."""
    logits, labels = convert(logits, beside=labels), convert(labels, beside=logits)
    if labels.dtype.is_integer and labels.dtype is not dtypes.int64:
        labels = _cast(labels, dtypes.int32)
    shape = logits.spec.require_min_rank(1, "the logits")
    if shape is not None and not shapes.are_compatible(labels.spec.shape, shape[:-1]):
        raise InvalidValueError(
            f"the labels are {labels.spec}, but need the shape of the logits, {logits.spec}, "
            "without its last axis"
        )
    if logits.rank == 2:
        return raw.SparseSoftmaxCrossEntropyWithLogits(logits, labels, name=name)[0]
    rows = raw.Reshape(logits, [-1, _dim_of(logits, -1)])
    losses = raw.SparseSoftmaxCrossEntropyWithLogits(rows, raw.Reshape(labels, [-1]))[0]
    return raw.Reshape(losses, raw.Shape(labels), name=name)


def sigmoid_cross_entropy_with_logits(
    labels: Any = None, logits: Any = None, name: str | None = None
) -> Any:
    """The logistic loss of each element, without overflow."""
    logits, labels = _support.operands(logits, labels)
    if not shapes.are_compatible(labels.spec.shape, logits.spec.shape):
        raise InvalidValueError(f"the labels are {labels.spec}, but the logits {logits.spec}")
    is_positive = logits >= 0
    tail = raw.Log1p(raw.Exp(raw.SelectV2(is_positive, -logits, logits)))
    return raw.AddV2(raw.SelectV2(is_positive, logits, 0) - logits * labels, tail, name=name)
