"""Functions of TensorFlow 1 that TensorFlow 2 has dropped, or has given another meaning."""

from collections.abc import Callable
from typing import Any

from tensorlet import image, nn
from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidValueError
from tensorlet.everyday.creation import cast
from tensorlet.everyday.support import as_vector


def to_float(x: Any, name: str = "ToFloat") -> Any:
    return cast(x, dtypes.float32, name=name)


def to_int32(x: Any, name: str = "ToInt32") -> Any:
    return cast(x, dtypes.int32, name=name)


def to_int64(x: Any, name: str = "ToInt64") -> Any:
    return cast(x, dtypes.int64, name=name)


def div(x: Any, y: Any, name: str | None = None) -> Any:
    """Python 2's division, which rounds integers down."""
    x = convert(x, getattr(y, "dtype", None) and dtypes.as_dtype(y.dtype), beside=y)
    return (raw.FloorDiv if x.dtype.is_integer else raw.RealDiv)(x, y, name=name)


def where_v1(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Any:
    """Here a vector condition chooses whole rows, and nothing is broadcast."""
    if x is None and y is None:
        return raw.Where(condition, name=name)
    return raw.Select(condition, x, y, name=name)


def dropout_v1(
    x: Any,
    keep_prob: Any = None,
    noise_shape: Any = None,
    seed: int | None = None,
    name: str | None = None,
    rate: Any = None,
) -> Any:
    if (keep_prob is None) == (rate is None):
        raise InvalidValueError("give either keep_prob or rate")
    return nn.dropout(x, 1 - keep_prob if rate is None else rate, noise_shape, seed, name)


def _resizer(op_type: str) -> Callable[..., Any]:
    def resize(
        images: Any, size: Any, align_corners: bool = False, name: str | None = None, **attrs: Any
    ) -> Any:
        """Resizes a batch as TensorFlow 1 did: by default, without half-pixel centres."""
        size = cast(convert(as_vector(size), dtypes.int32, beside=images), dtypes.int32)
        return getattr(raw, op_type)(images, size, align_corners=align_corners, name=name, **attrs)

    return resize


resize_bilinear = _resizer("ResizeBilinear")
resize_nearest_neighbor = _resizer("ResizeNearestNeighbor")
resize_bicubic = _resizer("ResizeBicubic")
resize_area = _resizer("ResizeArea")


class ResizeMethodV1:
    BILINEAR, NEAREST_NEIGHBOR, BICUBIC, AREA = range(4)


_RESIZERS: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys((ResizeMethodV1.BILINEAR, "bilinear"), resize_bilinear),
    **dict.fromkeys((ResizeMethodV1.NEAREST_NEIGHBOR, "nearest"), resize_nearest_neighbor),
    **dict.fromkeys((ResizeMethodV1.BICUBIC, "bicubic"), resize_bicubic),
    **dict.fromkeys((ResizeMethodV1.AREA, "area"), resize_area),
}


def resize_images(
    images: Any,
    size: Any,
    method: Any = ResizeMethodV1.BILINEAR,
    align_corners: bool = False,
    preserve_aspect_ratio: bool = False,
    name: str | None = None,
) -> Any:
    """Resizes an image or a batch as TensorFlow 1 did. One of the right size keeps its dtype."""
    if method not in _RESIZERS:
        raise InvalidValueError(f"{method!r} is not a method of resize_images")
    x, size = image._images_and_size(images, size, preserve_aspect_ratio)
    if size.spec.value is not None and x.shape[-3:-1] == size.spec.value.tolist():
        return x
    if x.rank == 4:
        return _RESIZERS[method](x, size, align_corners, name)
    resized = _RESIZERS[method](raw.ExpandDims(x, 0), size, align_corners)
    return raw.Squeeze(resized, squeeze_dims=[0], name=name)
