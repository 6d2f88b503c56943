"""The functions of `keras.ops.nn` and `keras.ops.image`."""

from collections.abc import Callable
from typing import Any

from tensorlet import image, math, nn
from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.everyday.creation import one_hot
from tensorlet.everyday.support import per_axis
from tensorlet.models.keras.activations import ACTIVATIONS
from tensorlet.models.keras.layers.images import resized
from tensorlet.models.keras.layers.spatial import channels_first, channels_last
from tensorlet.ops.gradient_support import cast


def _spatial(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds the argument `data_format` to a function that has the channels last."""

    def in_any_order(x: Any, *others: Any, data_format: str | None = None, **options: Any) -> Any:
        if data_format != "channels_first":
            return function(x, *others, **options)
        return channels_first(function(channels_last(x), *others, **options))

    return in_any_order


def _pooling(pool: Callable[..., Any]) -> Callable[..., Any]:
    return _spatial(
        lambda x, pool_size, strides=None, padding="valid": pool(
            x, pool_size, strides or pool_size, padding.upper()
        )
    )


def _convolve(
    x: Any, kernel: Any, strides: Any = 1, padding: str = "valid", dilation_rate: Any = 1
) -> Any:
    function: Any = (nn.conv1d, nn.conv2d, nn.conv3d)[x.rank - 3]
    return function(x, cast(kernel, x.dtype), strides, padding.upper(), dilations=dilation_rate)


def _convolve_depthwise(
    x: Any, kernel: Any, strides: Any = 1, padding: str = "valid", dilation_rate: Any = 1
) -> Any:
    kernel = cast(kernel, x.dtype)
    return nn.depthwise_conv2d(x, kernel, strides, padding.upper(), dilations=dilation_rate)


def _patches(
    x: Any, size: Any, strides: Any = None, dilation_rate: Any = 1, padding: str = "valid"
) -> Any:
    sizes, steps, rates = (
        [1, *per_axis(item, 2, "a window"), 1] for item in (size, strides or size, dilation_rate)
    )
    return raw.ExtractImagePatches(
        x, ksizes=sizes, strides=steps, rates=rates, padding=padding.upper()
    )


def _resize(x: Any, fill_mode: str = "constant", **options: Any) -> Any:
    return resized(x, **options)


def _normalize(x: Any, axis: Any = -1, order: int = 2, epsilon: float | None = None) -> Any:
    norm = math.reduce_sum(abs(x) ** order, axis, keepdims=True) ** (1 / order)
    return x / raw.Maximum(norm, epsilon or 1e-7)


def _rms_norm(x: Any, scale: Any = None, axis: Any = -1, epsilon: float | None = None) -> Any:
    y = x * raw.Rsqrt(math.reduce_mean(raw.Square(x), axis, keepdims=True) + (epsilon or 1e-7))
    return y if scale is None else y * cast(scale, x.dtype)


def _one_hot(x: Any, num_classes: int, axis: int = -1, dtype: Any = None) -> Any:
    return one_hot(cast(x, dtypes.int32), num_classes, axis=axis, dtype=dtype or dtypes.float32)


FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ACTIVATIONS,
    "average_pool": _pooling(nn.avg_pool),
    "conv": _spatial(_convolve),
    "depth_to_space": _spatial(nn.depth_to_space),
    "depthwise_conv": _spatial(_convolve_depthwise),
    "extract_patches": _spatial(_patches),
    "gelu": lambda x, approximate=True: nn.gelu(x, approximate),
    "hsv_to_rgb": _spatial(image.hsv_to_rgb),
    "max_pool": _pooling(nn.max_pool),
    "moments": lambda x, axes, keepdims=False, synchronized=False: list(
        nn.moments(x, axes, keepdims=keepdims)
    ),
    "normalize": _normalize,
    "one_hot": _one_hot,
    "resize": _spatial(_resize),
    "rgb_to_grayscale": _spatial(image.rgb_to_grayscale),
    "rgb_to_hsv": _spatial(image.rgb_to_hsv),
    "rms_norm": _rms_norm,
    "space_to_depth": _spatial(nn.space_to_depth),
}
