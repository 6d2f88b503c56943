import numpy as np
import pytest

import tensorlet as tl
from tensorlet.ops.image.resampling import KERNELS
from tests.support.decomposition import assert_decomposes
from tests.support.memory import allocating_at_most
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op

f32 = np.float32
ROW = f32([0, 12]).reshape(1, 1, 2, 1)
IMAGES = Numbers()(2, 5, 4, 2, dtype="float32")
CORNERS, CENTRES = {"align_corners": True}, {"half_pixel_centers": True}


@pytest.mark.parametrize(
    ("name", "attrs", "expected"),
    [
        ("ResizeBilinear", {}, [0, 6, 12, 12]),
        ("ResizeBilinear", CORNERS, [0, 4, 8, 12]),
        ("ResizeBilinear", CENTRES, [0, 3, 9, 12]),
        ("ResizeNearestNeighbor", {}, [0, 0, 12, 12]),
        ("ResizeBicubic", {}, [0, 6, 12, 13.125]),
        ("ResizeArea", {}, [0, 0, 12, 12]),
        ("ResizeArea", CORNERS, [0, 0, 0, 12]),
    ],
)
def test_doubling_a_row(name, attrs, expected):
    assert_close(run_op(name, ROW, [1, 4], **attrs).ravel(), expected)


@pytest.mark.parametrize("attrs", [{}, CORNERS, CENTRES])
@pytest.mark.parametrize("size", [(10, 12), (2, 7)])
def test_gradients_and_decompositions(size, attrs):
    for name in ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"):
        check_gradient(name, IMAGES, size, step=1, **attrs)
    check_gradient("ResizeNearestNeighborGrad", IMAGES, size, step=1, **attrs)
    assert_decomposes("ResizeBilinear", np.uint8(IMAGES + 9), size, **attrs)
    assert_decomposes("ResizeNearestNeighbor", IMAGES, size, **attrs)


@pytest.mark.parametrize(("size", "attrs"), [([0, 2], {}), ([2], {}), ([2, 2], CORNERS | CENTRES)])
def test_bad_requests(size, attrs):
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"size|exclude"):
        run_op("ResizeBilinear", ROW, size, **attrs)


@pytest.mark.parametrize("kernel", KERNELS)
def test_scale_and_translate_keeps_a_flat_image_and_blanks_the_outside(kernel):
    motion = ([2, 4], f32([0.5, 1]), f32([0, 1]))
    y = run_op("ScaleAndTranslate", IMAGES * 0 + 3, *motion, kernel_type=kernel)
    assert_close(y[0, :, :, 0], [[0, 3, 3, 3]] * 2)
    check_gradient("ScaleAndTranslate", IMAGES, *motion, step=1, kernel_type=kernel)


def test_crop_and_resize():
    crop = run_op(
        "CropAndResize", ROW, f32([[0, 0.25, 0, 1.25]]), [0], [1, 3], extrapolation_value=-1.0
    )
    assert_close(crop.ravel(), [3, 9, -1])
    boxes = f32([[0.1, 0.2, 0.8, 0.9], [0.9, 0.1, -0.3, 0.45]])
    check_gradient("CropAndResize", IMAGES, boxes, [1, 0], [3, 2], wrt=(0, 1))
    check_gradient("CropAndResize", IMAGES, boxes, [1, 0], [3, 2], method="nearest")
    with pytest.raises(tl.errors.OutOfRangeError, match="box index 2"):
        run_op("CropAndResize", IMAGES, boxes, [2, 0], [3, 2])


@pytest.mark.parametrize(
    ("mode", "expected"),
    [("CONSTANT", [9, 9, 1]), ("NEAREST", [1, 1, 1]), ("REFLECT", [2, 1, 1]), ("WRAP", [3, 4, 1])],
)
def test_projective_transform_fills_the_outside(mode, expected):
    inputs = (f32([1, 2, 3, 4]).reshape(1, 1, 4, 1), f32([[1, 0, -2, 0, 1, 0, 0, 0]]), [1, 3])
    y = run_op(
        "ImageProjectiveTransformV3", *inputs, f32(9), interpolation="BILINEAR", fill_mode=mode
    )
    assert_close(y.ravel(), expected)


def test_gradient_of_a_whole_pixel_shift():
    shift = f32([[1, 0, 1, 0, 1, -2, 0, 0]])
    check_gradient(
        "ImageProjectiveTransformV2", IMAGES, shift, [5, 4], step=1, interpolation="NEAREST"
    )


def test_glimpses():
    attrs, offsets = {"centered": False, "normalized": False}, f32([[2, 2], [2, 2]])
    assert_close(run_op("ExtractGlimpse", IMAGES, [2, 2], offsets, **attrs), IMAGES[:, 1:3, 1:3])
    glimpse = run_op("ExtractGlimpseV2", IMAGES, [2, 5], offsets, **attrs)
    assert_close(glimpse[:, :, :2], IMAGES[:, 2:4, 2:])
    assert IMAGES.min() <= glimpse.min() < glimpse.max() <= IMAGES.max()


TALL, WIDE = (1, 30_000, 1, 1), (1, 1, 30_000, 1)


@pytest.mark.parametrize("method", ["Bilinear", "Bicubic", "NearestNeighbor"])
@pytest.mark.parametrize(("old", "new"), [(TALL, WIDE), (WIDE, TALL)])
def test_an_image_that_grows_one_way_and_shrinks_the_other_is_never_large(method, old, new):
    """Growing first would make a square of 3.6 GB."""
    images, dy = np.ones(old, f32), np.ones(new, f32)
    original = np.int32(old[1:3]) if method == "NearestNeighbor" else images
    with allocating_at_most(50 << 20):
        y = getattr(tl.raw_ops, f"Resize{method}")(images, new[1:3])
        dx = getattr(tl.raw_ops, f"Resize{method}Grad")(dy, original)
    assert_close(y, dy)
    np.testing.assert_allclose(np.sum(dx), dy.size, rtol=1e-4)
