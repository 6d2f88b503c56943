import numpy as np
import pytest
from numpy.testing import assert_allclose

import tensorlet as tl
from tests.support.mediapipe import attention
from tests.support.tflite import Tensor, constant, one_operator

IMAGE = np.arange(1, 17, dtype=np.float32).reshape(1, 4, 4, 1)
POINTS = [[[0, 0, 7], [2, 1, 8]]]


def run(corners, engine="reference", **changes):
    landmarks = [[[*corner, 5] for corner in [*box, (99, 99)]] for box in corners]
    count = len(corners)
    inputs = {"image": IMAGE.repeat(count, 0), "landmarks": landmarks, "points": POINTS * count}
    return tl.load(attention(**changes), engine=engine).run(inputs)


@pytest.mark.parametrize("engine", ["reference", "compiled"])
def test_an_upright_box_and_one_that_is_turned(engine):
    results = run([[(0, 0), (4, 0), (0, 2)], [(3.5, 0.5), (3.5, 2.5), (1.5, 0.5)]], engine)
    upright = [[2, 0, 0, 0], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    turned = [[0, -1, 0, 3.5], [1, 0, 0, 0.5], *upright[2:]]
    assert_allclose(results["transform"], [upright, turned], atol=1e-5)
    crops = [[[1.5, 3.5], [5.5, 7.5]], [[5.5, 9.5], [4.5, 8.5]]]
    assert_allclose(results["crop"][..., 0], crops, atol=1e-4)
    placed = [[[0, 0, 7], [4, 1, 8]], [[3.5, 0.5, 7], [2.5, 2.5, 8]]]
    assert_allclose(results["placed"], placed, atol=1e-5)


def test_the_last_pixel_is_inside_and_what_lies_beyond_is_zero():
    assert run([[(3, 3), (5, 3), (3, 5)]])["crop"].ravel().tolist() == [16, 0, 0, 0]


def test_scales_and_the_angle():
    results = run([[(0, 0), (2, 0), (0, 2)]], scale_x=2.0, target_rotation_radians=np.pi)
    assert_allclose(results["transform"][0, :2], [[-2, 0, 0, 3], [0, -1, 0, 2]], atol=1e-5)


@pytest.mark.parametrize(
    "changes", [{"subset_idxs": [4]}, {"subset_idxs": []}, {"output_width": 0}]
)
def test_bad_options(changes):
    with pytest.raises(tl.errors.InvalidArgumentError):
        run([[(0, 0), (2, 0), (0, 2)]], **changes)


def test_version_1_is_refused_by_name():
    inputs = [Tensor(shape=(1, 1, 1, 6), name="x"), Tensor(shape=(1, 4, 4), name="m")]
    model = tl.load(one_operator("TransformLandmarks", inputs, [Tensor()], custom={"scale": 1}))
    with pytest.raises(tl.errors.UnimplementedError, match="version 1"):
        model.run({"x": np.zeros((1, 1, 1, 6)), "m": np.zeros((1, 4, 4))})


def test_the_resampler_fades_to_zero_at_the_edges():
    inputs = [constant(IMAGE[:, :1, :2]), constant([[[[0.25, 0], [1.5, 0]]]])]
    (result,) = tl.load(one_operator("Resampler", inputs, [Tensor()])).run().values()
    assert result.ravel().tolist() == [1.25, 1]
