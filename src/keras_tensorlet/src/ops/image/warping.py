"""Sampling an image at moved coordinates."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import tensorlet as tl
from keras_tensorlet.src import random
from keras_tensorlet.src.ops import numpy as knp
from keras_tensorlet.src.ops.image.pixels import gaussian_blur
from keras_tensorlet.src.ops.layout import image_batch, require_one_of
from keras_tensorlet.src.ops.numpy.arranging import folded_index
from keras_tensorlet.src.ops.tensors import as_float, cast, convert_to_tensor, shape, widened
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidValueError

_ORDERS = ("nearest", "bilinear")
_PADDING_MODES = {
    "constant": "edge",
    "nearest": "edge",
    "wrap": "wrap",
    "mirror": "reflect",
    "reflect": "symmetric",
}
"""SciPy's names for what lies beyond the border, and NumPy's."""


def affine_transform(
    images: Any,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: Any = 0,
    data_format: str | None = None,
) -> Any:
    require_one_of("interpolation", interpolation, _ORDERS)
    require_one_of("fill_mode", fill_mode, _PADDING_MODES)
    x, restore = image_batch(images, data_format)
    transform = cast(transform, "float32")
    if transform.ndim not in (1, 2) or transform.shape[-1] not in (8, None):
        raise InvalidValueError(
            "Invalid transform rank: expected rank 1 or 2, with 8 numbers for an image. "
            f"Received: transform.shape={tuple(transform.shape)}"
        )
    transform = knp.reshape(transform, [-1, 8])
    if fill_mode == "mirror":  # The op lacks this one.
        rows, columns = _grid(x)
        a, b, c, d, e, f, g, h = tl.unstack(transform[:, :, None, None], 8, axis=1)
        depth = g * columns + h * rows + 1
        sources = (d * columns + e * rows + f) / depth, (a * columns + b * rows + c) / depth
        return restore(_warped(x, *sources, interpolation, fill_mode, fill_value))
    y = raw.ImageProjectiveTransformV3(
        x,
        transform,
        tl.shape(x)[1:3],
        cast(fill_value, "float32"),
        interpolation=interpolation.upper(),
        fill_mode=fill_mode.upper(),
    )
    return restore(tl.ensure_shape(y, x.shape))


def compute_homography_matrix(start_points: Any, end_points: Any) -> Any:
    """The eight numbers of the projection that takes each end point to its start point."""
    start, end = (widened(as_float(points)) for points in (start_points, end_points))
    plane = tl.pad(end, [[0, 0], [0, 0], [0, 1]], constant_values=1)
    unused = tl.zeros_like(plane)
    for_x = tl.concat([plane, unused, -start[..., :1] * end], -1)
    for_y = tl.concat([unused, plane, -start[..., 1:] * end], -1)
    equations = knp.reshape(tl.stack([for_x, for_y], 2), [-1, 8, 8])
    return tl.linalg.solve(equations, knp.reshape(start, [-1, 8, 1]))[..., 0]


def perspective_transform(
    images: Any,
    start_points: Any,
    end_points: Any,
    interpolation: str = "bilinear",
    fill_value: Any = 0,
    data_format: str | None = None,
) -> Any:
    image_batch(images, data_format)  # A fault of the images is named first.
    corners = {"start_points": start_points, "end_points": end_points}
    corners = {name: cast(points, "float32") for name, points in corners.items()}
    for name, points in corners.items():
        if points.ndim not in (2, 3) or points.shape[-2:] != (4, 2):
            raise InvalidValueError(
                f"Invalid {name} shape: expected (4,2) for a single image or (N,4,2) for a batch. "
                f"Received shape: {tuple(points.shape)}"
            )
    start, end = corners.values()
    if not start.shape.is_compatible_with(end.shape):
        raise InvalidValueError(
            f"start_points and end_points must have the same shape, not {start.spec} and {end.spec}"
        )
    transform = compute_homography_matrix(*(knp.reshape(x, [-1, 4, 2]) for x in (start, end)))
    return affine_transform(images, transform, interpolation, "constant", fill_value, data_format)


def map_coordinates(
    inputs: Any, coordinates: Any, order: int, fill_mode: str = "constant", fill_value: Any = 0.0
) -> Any:
    x, coordinates = convert_to_tensor(inputs), convert_to_tensor(coordinates)
    if coordinates.ndim < 2:
        raise InvalidValueError(
            f"Invalid coordinates rank: expected at least rank 2, but they are {coordinates.spec}"
        )
    if coordinates.shape[0] != x.ndim:
        raise InvalidValueError(
            "First dim of `coordinates` must be the same as the rank of `inputs`, "
            f"but they are {coordinates.spec} and {x.spec}"
        )
    if order not in (0, 1):
        raise InvalidValueError(f"Invalid value for argument `order`: it is 0 or 1, not {order}")
    return _sampled(x, [], tl.unstack(as_float(coordinates)), order, fill_mode, fill_value)


def _sampled(
    x: Any, leading: list[Any], places: Sequence[Any], order: int, fill_mode: str, fill_value: Any
) -> Any:
    """`x[*leading, *places]`, where `places` may lie between its items or beyond them."""
    require_one_of("fill_mode", fill_mode, _PADDING_MODES)
    taps_by_axis = []
    for place, length in zip(places, shape(x)[len(leading) :]):
        first = tl.floor(place) if order else tl.round(place)
        weights = [1 - (place - first), place - first] if order else [tl.ones_like(place)]
        taps = []
        for step, weight in enumerate(weights):
            index = cast(first, "int32") + step
            folded = folded_index(index, length, _PADDING_MODES[fill_mode])
            taps.append((folded, tl.equal(index, folded), weight))
        taps_by_axis.append(taps)
    terms = []
    for corner in itertools.product(*taps_by_axis):
        indices, inside, weights = map(list, zip(*corner))
        values = as_float(tl.gather_nd(x, tl.stack([*leading, *indices], -1)))
        channels = list(range(indices[0].ndim, values.ndim))
        if fill_mode == "constant":
            is_inside = knp.expand_dims(knp.all(list(inside), 0), channels)
            values = tl.where(is_inside, values, cast(fill_value, values.dtype))
        terms.append(knp.multiply(values, knp.expand_dims(math.prod(weights), channels)))
    total = tl.add_n(terms)
    return cast(tl.round(total) if x.dtype.is_integer else total, x.dtype)


def _grid(x: Any) -> tuple[Any, Any]:
    """The row and the column of each pixel in a batch."""
    batch, height, width, _ = shape(x)
    _, rows, columns = tl.meshgrid(*map(tl.range, (batch, height, width)), indexing="ij")
    return cast(rows, "float32"), cast(columns, "float32")


def _warped(
    x: Any, rows: Any, columns: Any, interpolation: str, fill_mode: str, fill_value: Any
) -> Any:
    image = knp.broadcast_to(tl.range(shape(x)[0])[:, None, None], shape(rows))
    return _sampled(
        x, [image], [rows, columns], _ORDERS.index(interpolation), fill_mode, fill_value
    )


def elastic_transform(
    images: Any,
    alpha: Any = 20.0,
    sigma: Any = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: Any = 0.0,
    seed: Any = None,
    data_format: str | None = None,
) -> Any:
    require_one_of("interpolation", interpolation, _ORDERS)
    x, restore = image_batch(images, data_format)
    sigma = cast(sigma, "float32")
    noise = random.normal([*shape(x)[:3], 1], dtype="float32", seed=seed) * sigma
    size = 6 * cast(sigma, "int32") + 1
    smooth = gaussian_blur(noise, (size, size), (sigma, sigma), "channels_last")
    # Keras moves rows and columns by the same field, on every back end.
    shift = cast(alpha, "float32") * smooth[..., 0]
    rows, columns = _grid(x)
    return restore(_warped(x, rows + shift, columns + shift, interpolation, fill_mode, fill_value))
