"""The operators with which MediaPipe's face models look closer at a part of an image.

Points are (x, y). A transform is a 4 x 4 matrix, of which the first two rows take the crop's
coordinates to the image's. MediaPipe has one example in a batch; here each has its own transform.
"""

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.core.errors import InvalidArgumentError, UnimplementedError
from tensorlet.formats.tflite import custom_options
from tensorlet.models.tflite.node import Node, Value, rule
from tensorlet.ops.gradient_support import cast, where

_LAST_ROWS = np.eye(4, dtype=np.float32)[2:]


def _require(is_version_2: bool, *inputs: Value) -> None:
    if not is_version_2:
        raise UnimplementedError("version 1 of this operator, which MediaPipe has retired")
    if any(x.dtype is not dtypes.float32 for x in inputs):
        raise InvalidArgumentError("its inputs must be float32")


def _turned(x: Any, y: Any, cos: Any, sin: Any) -> tuple[Any, Any]:
    return x * cos - y * sin, x * sin + y * cos


def _extent(values: Any) -> tuple[Any, Any]:
    """The middle and the length of each row's range."""
    low, high = raw.Min(values, 1, keep_dims=True), raw.Max(values, 1, keep_dims=True)
    return (low + high) / 2, high - low


@rule("Landmarks2TransformMatrix", custom=True)
def landmarks_to_transform_matrix(node: Node, landmarks: Value) -> Any:
    """The transform of a box around some landmarks, turned so that two of them lie at an angle."""
    data = node.operator.custom_options
    subset = custom_options.read_ints(data, "subset_idxs")
    _require(len(landmarks.tensor.shape) != 4, landmarks)
    options = custom_options.read_map(data)
    width, height = (int(options.get(f"output_{side}", 0)) for side in ("width", "height"))
    if not subset or min(width, height) <= 0:
        raise InvalidArgumentError("its options need subset_idxs, output_height and output_width")
    ends = [int(options.get(f"{side}_rotation_idx", 0)) for side in ("left", "right")]
    points = raw.Reshape(landmarks, [raw.Shape(landmarks)[0], -1, 3])
    chosen = raw.GatherV2(points, np.array(ends + subset, np.int32), 1)
    x, y = chosen[:, :, 0], chosen[:, :, 1]

    # The angle from the line between the two ends to the target. Ends that coincide lie level.
    run, rise = x[:, 1:2] - x[:, :1], y[:, 1:2] - y[:, :1]
    run += cast(raw.Equal(run * run + rise * rise, 0), dtypes.float32)
    length = raw.Sqrt(run * run + rise * rise)
    target = float(options.get("target_rotation_radians", 0))
    cos, sin = _turned(run / length, -rise / length, math.cos(target), math.sin(target))
    upright = _turned(x[:, 2:], y[:, 2:], cos, sin)
    (middle_x, box_width), (middle_y, box_height) = map(_extent, upright)
    step_x = float(options.get("scale_x", 0)) * box_width / width
    step_y = float(options.get("scale_y", 0)) * box_height / height
    centre = _turned(middle_x, middle_y, cos, -sin)
    steps = (cos * step_x, sin * step_y), (-sin * step_x, cos * step_y)
    zero = raw.ZerosLike(cos)
    entries = [
        entry
        for (by_x, by_y), at in zip(steps, centre)
        for entry in (by_x, by_y, zero, at - (by_x * (width / 2) + by_y * (height / 2)))
    ]
    return raw.Reshape(raw.ConcatV2([*entries, zero + _LAST_ROWS.ravel()], 1), [-1, 4, 4])


def _rows(transform: Value) -> list[tuple[Any, Any, Any]]:
    """For x and for y: the factors of x and y, and the shift. Each has the shape [batch, 1, 1]."""
    entries = raw.Reshape(transform, [-1, 1, 1, 16])
    return [(entries[..., at], entries[..., at + 1], entries[..., at + 3]) for at in (0, 4)]


@rule("TransformLandmarks", custom=True)
def transform_landmarks(node: Node, landmarks: Value, transform: Value) -> Any:
    _require(len(landmarks.tensor.shape) != 4, landmarks, transform)
    if landmarks.dims(3)[2] not in (2, 3):
        raise InvalidArgumentError("a landmark must have 2 or 3 coordinates")
    x, y, depth = landmarks[:, :, :1], landmarks[:, :, 1:2], landmarks[:, :, 2:]
    moved = [by_x * x + by_y * y + shift for by_x, by_y, shift in _rows(transform)]
    return raw.ConcatV2([*moved, depth] if landmarks.dims(3)[2] == 3 else moved, 2)


@rule("TransformTensorBilinear", custom=True)
def transform_tensor_bilinear(node: Node, image: Value, transform: Value) -> Any:
    """Samples the crop at the centres of its pixels. Those that fall outside the image are 0."""
    is_version_2 = custom_options.read_ints(node.operator.custom_options, "output_size") is None
    _require(is_version_2, image, transform)
    # MediaPipe goes by the shape in the file, and not by the options.
    _, crop_height, crop_width, _ = node.result.shape
    columns = cast(raw.Range(0, crop_width, 1), dtypes.float32)
    rows = cast(raw.Range(0, crop_height, 1), dtypes.float32)[:, None]
    x, y = (
        by_x * columns + by_y * rows + (shift + (by_x * 0.5 + by_y * 0.5 - 0.5))
        for by_x, by_y, shift in _rows(transform)
    )
    batch, height, width, channels = raw.Unpack(raw.Shape(image), num=4)
    is_outside_x, left, right, along_x = _neighbours(x, width)
    is_outside_y, top, bottom, along_y = _neighbours(y, height)
    pixels = raw.Reshape(image, [-1, channels])
    first_row = raw.Range(0, batch, 1)[:, None, None] * height

    def across(row: Any) -> Any:
        start = (first_row + row) * width
        before, after = (raw.GatherV2(pixels, start + column, 0) for column in (left, right))
        return (1 - along_x) * before + along_x * after

    blend = along_y * across(bottom) + (1 - along_y) * across(top)
    return raw.SelectV2((is_outside_x | is_outside_y)[..., None], np.float32(0), blend)


@rule("Resampler", custom=True)
def resampler(node: Node, image: Value, points: Value) -> Any:
    return raw.Resampler(image, points)


def _neighbours(places: Any, length: Any) -> tuple[Any, Any, Any, Any]:
    """Which places are outside an axis, the indices on either side, and the share of the later."""
    last, floor = cast(length - 1, dtypes.float32), raw.Floor(places)
    before = cast(where((places >= 0) & (places <= last), floor), dtypes.int32)
    after = raw.Minimum(before + 1, length - 1)
    return (places < 0) | (places > last), before, after, (places - floor)[..., None]
