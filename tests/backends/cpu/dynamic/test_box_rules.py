import numpy as np
import pytest

from tensorlet.core.dispatch import raw
from tests.support.dynamic import assert_runs_natively


def coarse(rng, *shape):
    """With ties, empty boxes, both zeros and corners in any order."""
    return (rng.integers(-2, 7, shape) * rng.choice([0.25, 0.25, -0.25], shape)).astype(np.float32)


def limits(rng):
    return np.float32(rng.choice([0, 0.25, 0.5, 1])), np.float32(rng.choice([-np.inf, 0, 0.5]))


@pytest.mark.parametrize("is_padded", [False, True])
def test_suppression(is_padded):
    def function(*inputs):
        return (
            raw.NonMaxSuppression(*inputs[:-2], iou_threshold=0.25),
            raw.NonMaxSuppressionV2(*inputs[:-1]),
            raw.NonMaxSuppressionV3(*inputs),
            raw.NonMaxSuppressionV4(*inputs, pad_to_max_output_size=is_padded),
            raw.NonMaxSuppressionV5(*inputs, 0.0, pad_to_max_output_size=is_padded),
        )

    def make(rng):
        count = rng.choice([0, 1, 2, 9, 80])
        return coarse(rng, count, 4), coarse(rng, count), np.int32(rng.integers(30)), *limits(rng)

    assert_runs_natively(function, make)


@pytest.mark.parametrize("flag", [False, True])
def test_suppression_by_class(flag):
    def function(*inputs):
        return raw.CombinedNonMaxSuppression(*inputs, pad_per_class=flag, clip_boxes=not flag)

    def make(rng):
        anchors, classes = rng.choice([0, 1, 30]), rng.integers(1, 4)
        boxes = coarse(rng, 2, anchors, rng.choice([1, classes]), 4)
        quotas = rng.integers(1, 12, 2, np.int32)
        return boxes, coarse(rng, 2, anchors, classes), *quotas, *limits(rng)

    assert_runs_natively(function, make)
