"""The functions of `keras.backend`, which programs call `K`, as in Keras 2."""

from collections.abc import Callable
from typing import Any

from tensorlet import image, linalg, math, nn, random
from tensorlet.core import dtypes, nest
from tensorlet.core.dispatch import convert, raw
from tensorlet.everyday import arranging, creation, selecting
from tensorlet.everyday.support import lengths, product
from tensorlet.models.keras import activations
from tensorlet.models.keras.layers.merging import batch_dot
from tensorlet.models.keras.layers.spatial import channels_first, channels_last
from tensorlet.models.keras.operations import arithmetic, neural
from tensorlet.models.keras.writer import Writer
from tensorlet.ops.gradient_support import cast

_OF_MATH = """abs cos equal exp greater greater_equal less less_equal log maximum minimum not_equal
    round sigmoid sign sin softplus square tanh"""
_REDUCTIONS = {
    **{name: getattr(math, f"reduce_{name}") for name in ("max", "min", "prod", "sum")},
    "logsumexp": math.reduce_logsumexp,
    "mean": lambda x, *others: math.reduce_mean(_from_bool(x), *others),
    "std": lambda x, *others: math.reduce_std(_from_bool(x), *others),
    "var": lambda x, *others: math.reduce_variance(_from_bool(x), *others),
    "all": lambda x, *others: math.reduce_all(cast(x, dtypes.bool), *others),
    "any": lambda x, *others: math.reduce_any(cast(x, dtypes.bool), *others),
}


def _from_bool(x: Any) -> Any:
    return cast(x, dtypes.float32) if x.dtype.is_bool else x


def _reduction(reduce: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, axis=None, keepdims=False: reduce(convert(x), axis, keepdims)


def _clip(x: Any, min_value: Any, max_value: Any) -> Any:
    x = x if max_value is None else raw.Minimum(x, max_value)
    return x if min_value is None else raw.Maximum(x, min_value)


def _batch_dot(x: Any, y: Any, axes: Any = None) -> Any:
    return batch_dot([x, y], [x.rank - 1, max(y.rank - 2, 1)] if axes is None else axes)


def _old_batch_dot(x: Any, y: Any, axes: Any = None) -> Any:
    if max(x.rank, y.rank) > 3:
        raise TypeError("beyond rank 3 its meaning changed between the releases of Keras 2")
    return _batch_dot(x, y, axes)


def _switch(condition: Any, then_expression: Any, else_expression: Any) -> Any:
    condition, chosen = convert(cast(condition, dtypes.bool)), convert(then_expression)
    while 0 < condition.rank < chosen.rank:
        condition = raw.ExpandDims(condition, -1)
    return raw.SelectV2(condition, chosen, else_expression)


def _padded(x: Any, padding: Any, data_format: str | None = None) -> Any:
    if data_format == "channels_first":
        return arranging.pad(x, [[0, 0], [0, 0], *padding])
    return arranging.pad(x, [[0, 0], *padding, [0, 0]])


def _pool(
    x: Any,
    pool_size: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    pool_mode: str = "max",
) -> Any:
    pool = neural.FUNCTIONS[{"max": "max_pool", "avg": "average_pool"}[pool_mode]]
    return pool(x, pool_size, strides, padding, data_format=data_format)


def _convolution(name: str) -> Callable[..., Any]:
    return lambda x, kernel, strides=1, padding="valid", data_format=None, dilation_rate=1: (
        neural.FUNCTIONS[name](x, kernel, strides, padding, dilation_rate, data_format=data_format)
    )


def _resizer(writer: Writer) -> Callable[..., Any]:
    def resize_images(
        x: Any,
        height_factor: int,
        width_factor: int,
        data_format: str,
        interpolation: str = "nearest",
    ) -> Any:
        is_first = data_format == "channels_first"
        x = channels_last(x) if is_first else x
        _, height, width, _ = lengths(x, "resizing")
        size = [height * height_factor, width * width_factor]
        if writer.is_standalone and interpolation == "bilinear":
            y = raw.ResizeBilinear(x, size)
        else:
            y = image.resize(x, size, interpolation)
        return channels_first(y) if is_first else y

    return resize_images


def _float(dtype: Any) -> Any:
    return dtype or dtypes.float32


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(math, name) for name in _OF_MATH.split()},
    **{name: _reduction(reduce) for name, reduce in _REDUCTIONS.items()},
    **{f"conv{rank}d": _convolution("conv") for rank in (1, 2, 3)},
    "arange": lambda start, stop=None, step=1, dtype="int32": creation.cast(
        creation.range(start, stop, step), dtype
    ),
    "argmax": lambda x, axis=-1: math.argmax(x, axis),
    "argmin": lambda x, axis=-1: math.argmin(x, axis),
    "batch_dot": _batch_dot,
    "batch_flatten": lambda x: raw.Reshape(x, [-1, product(lengths(x, "flattening")[1:])]),
    "cast": creation.cast,
    "cast_to_floatx": lambda x: cast(x, dtypes.float32),
    "clip": _clip,
    "concatenate": lambda tensors, axis=-1: arranging.concat(tensors, axis),
    "constant": lambda value, dtype=None, shape=None, name=None: creation.constant(
        value, _float(dtype), shape
    ),
    "cumprod": lambda x, axis=0: math.cumprod(x, axis),
    "cumsum": lambda x, axis=0: math.cumsum(x, axis),
    "depthwise_conv2d": _convolution("depthwise_conv"),
    "dot": lambda x, y: arithmetic.FUNCTIONS["dot"](x, y),
    "dropout": lambda x, level, noise_shape=None, seed=None: nn.dropout(
        x, level, noise_shape, seed
    ),
    "dtype": lambda x: x.dtype.name,
    "elu": activations.elu,
    "epsilon": lambda: 1e-7,
    "expand_dims": lambda x, axis=-1: arranging.expand_dims(x, axis),
    "eye": lambda size, dtype=None, name=None: linalg.eye(size, dtype=_float(dtype)),
    "flatten": lambda x: raw.Reshape(x, [-1]),
    "floatx": lambda: "float32",
    "gather": lambda reference, indices: selecting.gather(reference, indices),
    "hard_sigmoid": activations.ACTIVATIONS["hard_sigmoid_of_keras_2"],
    "identity": arranging.identity,
    "int_shape": lambda x: lengths(x, "a shape"),
    "l2_normalize": lambda x, axis=None: math.l2_normalize(x, axis),
    "ndim": lambda x: x.rank,
    "one_hot": lambda indices, num_classes: creation.one_hot(indices, num_classes),
    "ones": lambda shape, dtype=None, name=None: creation.ones(shape, _float(dtype)),
    "ones_like": creation.ones_like,
    "permute_dimensions": lambda x, pattern: arranging.transpose(x, pattern),
    "pool2d": _pool,
    "pool3d": _pool,
    "pow": lambda x, a: math.pow(x, a),
    "random_normal": lambda shape, mean=0.0, stddev=1.0, dtype=None, seed=None: random.normal(
        shape, mean, stddev, _float(dtype), seed
    ),
    "random_uniform": lambda shape, minval=0.0, maxval=1.0, dtype=None, seed=None: random.uniform(
        shape, minval, maxval, _float(dtype), seed
    ),
    "relu": lambda x, alpha=0, max_value=None, threshold=0: activations.relu(
        x, alpha, max_value, threshold
    ),
    "repeat": lambda x, n: raw.Tile(raw.ExpandDims(x, 1), [1, n, 1]),
    "repeat_elements": lambda x, rep, axis: arranging.repeat(x, rep, axis),
    "reshape": lambda x, shape: arranging.reshape(x, shape),
    "reverse": lambda x, axes: raw.ReverseV2(x, [axes] if isinstance(axes, int) else axes),
    "shape": lambda x: arranging.shape(x),
    "softmax": activations.softmax,
    "softsign": nn.softsign,
    "spatial_2d_padding": lambda x, padding=((1, 1),) * 2, data_format=None: _padded(
        x, padding, data_format
    ),
    "spatial_3d_padding": lambda x, padding=((1, 1),) * 3, data_format=None: _padded(
        x, padding, data_format
    ),
    "sqrt": lambda x: raw.Sqrt(raw.Maximum(x, 0)),
    "squeeze": lambda x, axis: arranging.squeeze(x, [axis]),
    "stack": lambda x, axis=0: arranging.stack(x, axis),
    "stop_gradient": lambda variables: nest.map_leaves(arranging.stop_gradient, variables),
    "switch": _switch,
    "temporal_padding": lambda x, padding=(1, 1): _padded(x, [padding]),
    "tile": lambda x, n: arranging.tile(x, [n] if isinstance(n, int) else n),
    "transpose": lambda x: arranging.transpose(x),
    "zeros": lambda shape, dtype=None, name=None: creation.zeros(shape, _float(dtype)),
    "zeros_like": creation.zeros_like,
}


def functions(writer: Writer) -> dict[str, Callable[..., Any]]:
    found = FUNCTIONS | {"resize_images": _resizer(writer)}
    if writer.is_standalone and writer.release < (2, 3):
        found["batch_dot"] = _old_batch_dot
    return found
