import itertools

import numpy as np
import pytest

from tensorlet.ops.image.resampling import KERNELS

f32 = np.float32
BOTH = (False, True)
SIZES = [(1, 1), (3, 11), (7, 5), (14, 15), (2, 2)]


@pytest.fixture
def uniform():
    rng = np.random.default_rng(0)
    return lambda *shape: rng.random(shape, f32)


def test_resizes(agrees, uniform):
    for size, corners, half in itertools.product(SIZES, BOTH, BOTH):
        x, dy = uniform(2, 7, 5, 3), uniform(2, *size, 3)
        attrs = {"align_corners": corners, "half_pixel_centers": half}
        for name in ("ResizeBilinear", "ResizeBicubic", "ResizeNearestNeighbor"):
            if not (corners and half and name == "ResizeNearestNeighbor"):
                agrees(name, x, size, **attrs)
                agrees(name, np.uint8(x * 255), size, **attrs)
        if not (corners and half):
            agrees("ResizeBilinearGrad", dy, x, **attrs)
            agrees("ResizeBicubicGrad", dy, x, **attrs)
            agrees("ResizeNearestNeighborGrad", dy, [7, 5], **attrs)
        agrees("ResizeArea", x, size, align_corners=corners)
        agrees("ResizeArea", x[:, :1], size, align_corners=corners)
    for shape, size in [((0, 2, 2, 1), [3, 3]), ((1, 0, 2, 1), [3, 3]), ((1, 2, 2, 1), [0, 3])]:
        agrees("ResizeBilinear", uniform(*shape), size)


def test_bilinear_rounds_alike(agrees, uniform):
    agrees("ResizeBilinear", np.uint8(uniform(1, 37, 41, 3) * 255), [24, 50], tolerance=0)


@pytest.mark.parametrize("kernel", KERNELS)
def test_scale_and_translate(agrees, uniform, kernel):
    x = uniform(2, 7, 5, 2)
    for size, antialias, shift in itertools.product(SIZES, BOTH, ([0, 0], [1.3, -2.1])):
        motion = (f32(size) / f32([7, 5]), f32(shift))
        attrs = {"kernel_type": kernel, "antialias": antialias}
        agrees("ScaleAndTranslate", x, size, *motion, **attrs)
        agrees("ScaleAndTranslateGrad", uniform(2, *size, 2), x, *motion, **attrs)


def test_crops(agrees, uniform):
    x, boxes, owners = uniform(2, 7, 5, 3), uniform(4, 4) * 1.4 - 0.2, np.int32([0, 1, 1, 0])
    for size, method in itertools.product(SIZES, ("bilinear", "nearest")):
        dy = uniform(4, *size, 3)
        agrees("CropAndResize", x, boxes, owners, size, method=method, extrapolation_value=9.0)
        agrees("CropAndResizeGradImage", dy, boxes, owners, x.shape, T=f32, method=method)
        agrees("CropAndResizeGradBoxes", dy, x, boxes, owners)
    agrees("CropAndResize", x, boxes, owners + 1, [2, 2])
    agrees("CropAndResize", x, boxes[:0], owners[:0], [2, 2])


def test_projective_transforms(agrees, uniform):
    transforms = f32([[1.3, 0.4, -9.1, -0.6, 1.7, -3.3, 0, 0], [2, 0, 3, 0, 3, -8, 0.02, -0.25]])
    modes = ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
    for method, mode, dtype in itertools.product(("NEAREST", "BILINEAR"), modes, (f32, np.uint8)):
        x, attrs = dtype(uniform(2, 5, 4, 2) * 99), {"interpolation": method, "fill_mode": mode}
        agrees("ImageProjectiveTransformV3", x, transforms, [9, 8], f32(7), **attrs)
        agrees("ImageProjectiveTransformV2", x, transforms[:1], [3, 12], **attrs)


def test_glimpses(agrees, uniform):
    for version, centered, normalized in itertools.product(("", "V2"), BOTH, BOTH):
        attrs = {"centered": centered, "normalized": normalized, "uniform_noise": False}
        offsets = (uniform(6, 2) - 0.4) * (2 if normalized else 9)
        agrees(
            f"ExtractGlimpse{version}", uniform(6, 7, 8, 2), [3, 4], offsets, noise="zero", **attrs
        )


def test_colors(agrees, uniform):
    x = np.round(uniform(2, 9, 7, 3) * 12) / 11
    agrees("RGBToHSV", x)
    agrees("HSVToRGB", x)
    for name, amount in itertools.product(("Hue", "Saturation", "Contrastv2"), (-0.7, 0.2, 1.6)):
        agrees(f"Adjust{name}", x, f32(amount), tolerance=0)
        agrees(f"Adjust{name}", x[0, 0], f32(amount))


def test_boxes(agrees, uniform):
    boxes = uniform(2, 12, 4) + f32([-0.4, -0.4, 0.3, 0.3])
    for channels in (1, 2, 3, 4):
        agrees("DrawBoundingBoxes", uniform(2, 20, 17, channels), boxes)
        agrees("DrawBoundingBoxesV2", uniform(2, 20, 17, channels), boxes, uniform(3, 4))
    objects = f32([[[0.1, 0.2, 0.6, 0.9], [0.5, 0.5, 0.7, 0.7]]])
    for seed in range(12):
        inputs = (np.int32([40, 61, 3]), objects, f32(seed / 12))
        agrees("StatelessSampleDistortedBoundingBox", *inputs, [seed, 7], max_attempts=9)
        agrees("SampleDistortedBoundingBoxV2", *inputs, seed=seed + 1)


def test_suppression(agrees, uniform):
    boxes, scores = uniform(700, 4), np.round(uniform(700) * 200) / 200
    for quota, overlap, least in itertools.product((0, 5, 900), f32([0, 0.4, 1.5]), f32([-1, 0.7])):
        agrees("NonMaxSuppression", boxes, scores, quota, iou_threshold=overlap)
        agrees("NonMaxSuppressionV3", boxes, scores, quota, overlap, least)
        agrees(
            "NonMaxSuppressionV4", boxes, scores, quota, overlap, least, pad_to_max_output_size=True
        )
        agrees("NonMaxSuppressionWithOverlaps", uniform(40, 40), scores[:40], quota, overlap, least)
        for sigma in f32([0, 0.5]):
            agrees("NonMaxSuppressionV5", boxes[:60], scores[:60], quota, overlap, least, sigma)
    for variants, pad, clip, total in itertools.product((1, 3), BOTH, BOTH, (4, 30)):
        inputs = (uniform(2, 20, variants, 4) * 1.2, uniform(2, 20, 3), 3, total, 0.3, 0.5)
        agrees("CombinedNonMaxSuppression", *inputs, pad_per_class=pad, clip_boxes=clip)
