import numpy as np
import pytest

import tensorlet as tl
from tests.support.numbers import Numbers
from tests.support.ops import assert_close, check_gradient, run_op

pytestmark = pytest.mark.parametrize(("rank", "suffix"), [(1, ""), (2, "2D"), (3, "3D")])


def by_definition(x, rank):
    for axis in range(-rank, 0):
        steps = np.arange(x.shape[axis])
        waves = np.exp(-2j * np.pi * np.outer(steps, steps) / len(steps))
        x = np.moveaxis(np.moveaxis(x, axis, -1) @ waves, -1, axis)
    return x


def test_complex_transforms(rank, suffix):
    x = Numbers()(2, 3, 4, 5, dtype="complex128")
    spectrum = by_definition(x, rank)
    for prefix in ("", "Batch"):
        assert_close(run_op(f"{prefix}FFT{suffix}", x.astype("F")), spectrum)
        assert_close(run_op(f"{prefix}IFFT{suffix}", spectrum.astype("F")), x)
    for stem in ("FFT", "IFFT"):
        check_gradient(stem + suffix, x)


@pytest.mark.parametrize("length", [4, 5])
def test_real_transforms_crop_their_input(rank, suffix, length):
    x, lengths = Numbers()(2, 3, 4, 6), [3, 4, length][-rank:]
    spectrum = by_definition(x[..., :length], rank)
    assert_close(run_op(f"RFFT{suffix}", x, lengths, Tcomplex="complex128"), spectrum[..., :3])
    assert_close(run_op(f"IRFFT{suffix}", spectrum, lengths, Treal="float64"), x[..., :length])
    check_gradient(f"RFFT{suffix}", x, lengths, Tcomplex="complex128")
    check_gradient(f"IRFFT{suffix}", spectrum, lengths, Treal="float64")


def test_short_input_is_refused(rank, suffix):
    with pytest.raises(tl.errors.InvalidArgumentError, match="at least"):
        run_op(f"RFFT{suffix}", np.ones((2, 2, 2), "f"), [4] * rank)


def test_large_transforms_in_single_precision(rank, suffix):
    x = np.random.default_rng(0).normal(size=(3, 4, 100)).astype(np.float32)
    axes = range(-rank, 0)
    found = run_op(f"RFFT{suffix}", x, x.shape[-rank:]), run_op(f"FFT{suffix}", x + 0j)
    for got, function in zip(found, (np.fft.rfftn, np.fft.fftn)):
        assert_close(got, function(x.astype(float), axes=axes), 1e-4)
