"""Files, records, and the codecs of images and bytes, with the names of `tf.io`."""

import os as _os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dispatch import convert, raw
from tensorlet.core.errors import InvalidTypeError, InvalidValueError
from tensorlet.formats.examples import encode_example as encode_example
from tensorlet.formats.records import TFRecordWriter as TFRecordWriter
from tensorlet.formats.records import read_records as read_records


def _path(filename: Any) -> Any:
    return _os.fsencode(filename) if isinstance(filename, _os.PathLike) else filename


def read_file(filename: Any, name: str | None = None) -> Any:
    """A file's bytes, as a scalar string."""
    return raw.ReadFile(_path(filename), name=name)


def write_file(filename: Any, contents: Any, name: str | None = None) -> Any:
    """Writes a scalar string to a file."""
    return raw.WriteFile(_path(filename), contents, name=name)


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Any:
    """A JPEG, PNG, BMP or GIF as [height, width, channels]; a GIF has its frames in front."""
    return raw.DecodeImage(
        contents, channels=channels, dtype=dtype, expand_animations=expand_animations, name=name
    )


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Any:
    """A JPEG as uint8 [height, width, channels]. With 0 channels, the file decides."""
    return raw.DecodeJpeg(
        contents,
        channels=channels,
        ratio=ratio,
        fancy_upscaling=fancy_upscaling,
        try_recover_truncated=try_recover_truncated,
        acceptable_fraction=acceptable_fraction,
        dct_method=dct_method,
        name=name,
    )


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Any:
    """A PNG as [height, width, channels]. With 0 channels, the file decides."""
    return raw.DecodePng(contents, channels=channels, dtype=dtype, name=name)


def encode_jpeg(
    image: Any, format: str = "", quality: int = 95, *, name: str | None = None, **options: Any
) -> Any:
    """A uint8 image as the bytes of a JPEG. `options` are the other attrs of EncodeJpeg."""
    return raw.EncodeJpeg(image, format=format, quality=quality, name=name, **options)


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Any:
    """A uint8 or uint16 image as the bytes of a PNG."""
    return raw.EncodePng(image, compression=compression, name=name)


def decode_raw(
    input_bytes: Any,
    out_type: Any,
    little_endian: bool = True,
    fixed_length: Any = None,
    name: str | None = None,
) -> Any:
    """Each string's bytes as numbers along a new last axis, after padding to `fixed_length`."""
    attrs = {"out_type": out_type, "little_endian": little_endian, "name": name}
    if fixed_length is None:
        return raw.DecodeRaw(input_bytes, **attrs)
    return raw.DecodePaddedRaw(input_bytes, fixed_length, **attrs)


def decode_base64(input: Any, name: str | None = None) -> Any:
    """The bytes of web-safe base64 text."""
    return raw.DecodeBase64(input, name=name)


def encode_base64(input: Any, pad: bool = False, name: str | None = None) -> Any:
    """Bytes as web-safe base64 text."""
    return raw.EncodeBase64(input, pad=pad, name=name)


def serialize_tensor(tensor: Any, name: str | None = None) -> Any:
    """A tensor as the bytes of a TensorProto."""
    return raw.SerializeTensor(tensor, name=name)


def parse_tensor(serialized: Any, out_type: Any, name: str | None = None) -> Any:
    """The tensor in the bytes of a TensorProto."""
    return raw.ParseTensor(serialized, out_type=out_type, name=name)


class FixedLenFeature(NamedTuple):
    """A feature of one shape in every Example. Without `default_value` it must be there."""

    shape: Sequence[int]
    dtype: Any
    default_value: Any = None


def parse_example(
    serialized: Any,
    features: Mapping[str, FixedLenFeature],
    example_names: Any = None,
    name: str | None = None,
) -> dict[str, Any]:
    """The named features of one serialized Example, or of a vector of them."""
    if not features:
        raise InvalidValueError("name at least one feature")
    defaults = []
    for key, feature in features.items():
        if not isinstance(feature, FixedLenFeature):
            raise InvalidTypeError(f"the feature {key!r} must be a tl.io.FixedLenFeature")
        dtype = dtypes.as_dtype(feature.dtype)
        if feature.default_value is None:
            defaults.append(convert([], dtype))
        else:
            default = convert(feature.default_value, dtype)
            defaults.append(raw.Reshape(default, np.array(feature.shape, np.int32)))
    none = convert([], dtypes.string)
    parsed = raw.ParseExampleV2(
        serialized,
        none if example_names is None else example_names,
        sparse_keys=none,
        dense_keys=list(features),
        ragged_keys=none,
        dense_defaults=defaults,
        dense_shapes=[feature.shape for feature in features.values()],
        num_sparse=0,
        sparse_types=[],
        ragged_value_types=[],
        ragged_split_types=[],
        name=name,
    )
    return dict(zip(features, parsed.dense_values))


parse_single_example = parse_example
