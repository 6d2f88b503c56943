import numpy as np
import pytest

import tensorlet as tl
from tests.support.ops import assert_close, run_op

f32 = np.float32
BOXES = f32([[0, 0, 1, 1], [1, 1.25, 0, 0.25], [0, 5, 1, 6]])
"""The first two overlap by 0.6."""
SCORES = f32([0.8, 0.9, 0.3])


def test_each_form_keeps_the_better_of_two_overlapping_boxes():
    assert_close(run_op("NonMaxSuppression", BOXES, SCORES, 9), [1, 2])
    assert_close(run_op("NonMaxSuppressionV2", BOXES, SCORES, 2, f32(0.7)), [1, 0])
    assert_close(run_op("NonMaxSuppressionV3", BOXES, SCORES, 9, f32(0.5), f32(0.3)), [1])
    overlaps = f32([[1, 0, 0], [0, 1, 0], [0, 1, 1]])
    assert_close(run_op("NonMaxSuppressionWithOverlaps", overlaps, SCORES, 9, 0.5, 0.0), [1, 0])
    inputs = (BOXES, SCORES, 4, f32(0.5), f32(0))
    kept, count = run_op("NonMaxSuppressionV4", *inputs, pad_to_max_output_size=True)
    assert (kept.tolist(), count) == ([1, 2, 0, 0], 2)


def test_soft_suppression_lowers_the_score():
    kept, scores, _ = run_op("NonMaxSuppressionV5", BOXES, SCORES, 9, 0.5, 0.0, 0.1)
    assert_close(kept, [1, 2, 0])
    assert_close(scores, [0.9, 0.3, 0.8 * np.exp(-0.36 / 0.2)])


def test_suppression_reaches_across_blocks_of_candidates():
    boxes = np.vstack([np.tile(BOXES[:1], (2000, 1)), BOXES[2:]])
    assert_close(
        run_op("NonMaxSuppression", boxes, np.linspace(1, 0.1, 2001, dtype=f32), 9), [0, 2000]
    )


def test_combined_suppression_is_within_each_class():
    scores = np.stack([SCORES, f32([0.95, 0, 0])], axis=1)[None]
    results = run_op("CombinedNonMaxSuppression", BOXES[None, :, None], scores, 3, 4, 0.5, 0.1)
    expected = [[*BOXES.clip(0, 1), [0] * 4], [0.95, 0.9, 0.3, 0], [1, 0, 0, 0], 3]
    for result, want in zip(results, expected, strict=True):
        assert_close(result[0], want)


def test_a_threshold_out_of_range_is_refused():
    with pytest.raises(tl.errors.InvalidArgumentError, match="iou_threshold"):
        run_op("NonMaxSuppressionV2", BOXES, SCORES, 2, f32(1.5))


def test_only_the_sides_inside_the_image_are_drawn():
    black, box = np.zeros((1, 3, 4, 1), f32), f32([[[0, 0.4, 2, 1]]])
    outline = np.array([[0, 1, 1, 1], [0, 1, 0, 1], [0, 1, 0, 1]])
    assert_close(run_op("DrawBoundingBoxes", black, box).squeeze(), outline)
    assert_close(run_op("DrawBoundingBoxesV2", black, box, f32([[7]])).squeeze(), outline * 7)


@pytest.mark.parametrize(
    ("name", "rest", "attrs"),
    [
        ("SampleDistortedBoundingBox", [], {"min_object_covered": 1.0, "seed": 1}),
        ("SampleDistortedBoundingBoxV2", [1.0], {"seed": 2}),
        ("StatelessSampleDistortedBoundingBox", [1.0, [3, 4]], {}),
    ],
)
def test_a_sampled_box_covers_the_object(name, rest, attrs):
    target = f32([[[0.4, 0.4, 0.5, 0.5]]])
    begin, size, box = run_op(name, [100, 100, 3], target, *rest, area_range=[0.2, 0.3], **attrs)
    assert 2000 <= size[0] * size[1] <= 3000
    assert (begin[:2] <= 40).all() and (begin[:2] + size[:2] >= 50).all()
    assert_close(box.ravel() * 100, [*begin[:2], *(begin + size)[:2]])


@pytest.mark.parametrize("quota", [3, 100, 2000])
def test_suppression_of_many_boxes_is_greedy(quota):
    rng = np.random.default_rng(0)
    corners = rng.integers(0, 60, (1500, 2)).astype(np.float32)
    scores = rng.random(1500, np.float32)
    kept = []
    for index in np.argsort(-scores, kind="stable"):
        shared = np.maximum(4 - abs(corners[kept] - corners[index]), 0).prod(1)
        if not (shared / (32 - shared) > 0.25).any():
            kept.append(index)
    got = run_op("NonMaxSuppressionV2", np.hstack([corners, corners + 4]), scores, quota, 0.25)
    assert got.tolist() == kept[:quota]
