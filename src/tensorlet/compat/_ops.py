"""Functions that TensorFlow has and `tl` has not, or has with another meaning."""

from typing import Any

from tensorlet.core import proto
from tensorlet.core.dispatch import isolated, raw
from tensorlet.everyday.creation import constant
from tensorlet.formats import tensor_proto


def make_ndarray(tensor: Any) -> Any:
    return tensor_proto.decode_tensor(proto.coerce(proto.TensorProto, tensor)).copy()


def make_tensor_proto(values: Any, dtype: Any = None, shape: Any = None, **checks: Any) -> Any:
    with isolated(None):
        tensor = constant(values, dtype, shape)
    return tensor_proto.encode_tensor(tensor.array, tensor.dtype)


def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Any:
    return raw.DecodeBmp(contents, channels=channels, name=name)


def decode_gif(contents: Any, name: str | None = None) -> Any:
    return raw.DecodeGif(contents, name=name)


def non_max_suppression_with_scores(
    boxes: Any,
    scores: Any,
    max_output_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = float("-inf"),
    soft_nms_sigma: Any = 0.0,
    name: str | None = None,
) -> Any:
    limits = max_output_size, iou_threshold, score_threshold, soft_nms_sigma
    return raw.NonMaxSuppressionV5(boxes, scores, *limits, name=name)[:2]


def combined_non_max_suppression(
    boxes: Any,
    scores: Any,
    max_output_size_per_class: Any,
    max_total_size: Any,
    iou_threshold: Any = 0.5,
    score_threshold: Any = float("-inf"),
    pad_per_class: bool = False,
    clip_boxes: bool = True,
    name: str | None = None,
) -> Any:
    limits = max_output_size_per_class, max_total_size, iou_threshold, score_threshold
    return raw.CombinedNonMaxSuppression(
        boxes, scores, *limits, pad_per_class=pad_per_class, clip_boxes=clip_boxes, name=name
    )


def decode_wav(
    contents: Any, desired_channels: int = -1, desired_samples: int = -1, name: str | None = None
) -> Any:
    """A 16-bit WAV file as `audio` [samples, channels] from -1 to 1, and its `sample_rate`."""
    return raw.DecodeWav(
        contents, desired_channels=desired_channels, desired_samples=desired_samples, name=name
    )


def encode_wav(audio: Any, sample_rate: Any, name: str | None = None) -> Any:
    return raw.EncodeWav(audio, sample_rate, name=name)
