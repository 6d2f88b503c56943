import numpy as np
import pytest

from tensorlet.core.dispatch import raw
from tests.support.dynamic import Pair, assert_runs_natively
from tests.support.engines import FLOAT_TARGETS, assert_runs_right, compiling_for, normal
from tests.support.ops import assert_close


def complex_normal(*shape):
    return normal(*shape, 2).view(np.complex64)[..., 0]


def assert_transforms(pair, x, tolerance=1e-6):
    for got, want in zip(pair.native([x]), pair.reference.run([x]), strict=True):
        assert (got.dtype, got.shape) == (want.dtype, want.shape)
        assert_close(got, want, tolerance)


@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: str(target.lanes))
@pytest.mark.parametrize("length", [2, 4, 6, 32, 400, 512, 4096])
def test_real_transforms(length, target):
    def function(x):
        spectrum = raw.RFFT(x, [length])
        flat = raw.RFFT2D(raw.ExpandDims(x, 1), [1, length])
        return spectrum, flat, raw.ComplexAbs(spectrum), raw.IRFFT(spectrum, [length])

    with compiling_for(target):
        pair = Pair(function, normal(1, length))
    for rows, spare in [(0, 0), (1, 0), (16, 3), (37, 0)]:
        assert_transforms(pair, normal(rows, length + spare))
    assert pair.native([normal(2, length - 1)]) is None


@pytest.mark.parametrize("shape", [(3, 5, 7), (2, 1, 143), (12, 9, 1), (1, 40, 18)])
@pytest.mark.parametrize("name", ["FFT", "IFFT2D", "FFT3D"])
def test_complex_transforms(name, shape):
    x = complex_normal(*shape)
    assert_runs_right(getattr(raw, name), [x])


@pytest.mark.parametrize("lengths", [[5, 6], [3, 4, 10], [1, 2]])
@pytest.mark.parametrize(("real", "complex"), [("float32", "complex64"), ("float64", "complex128")])
def test_real_transforms_of_several_axes_crop_their_inputs(lengths, real, complex):
    forward, inverse = (getattr(raw, f"{kind}FFT{len(lengths)}D") for kind in ("R", "IR"))
    x, tolerance = normal(2, 4, 6, 11).astype(real), 8 * np.finfo(real).eps
    assert_transforms(Pair(lambda x: [forward(x, lengths, Tcomplex=complex)], x), x, tolerance)
    x = complex_normal(2, 4, 6, 11).astype(complex)
    assert_transforms(Pair(lambda x: [inverse(x, lengths, Treal=real)], x), x, tolerance)


def test_an_inverse_ignores_the_imaginary_parts_that_a_real_signal_cannot_have():
    x = complex_normal(20, 9)
    x.imag[:, [0, 8]] = np.nan
    assert_transforms(Pair(lambda x: [raw.IRFFT(x, [16])], x), x)


def test_a_nan_stays_in_its_own_line():
    x = normal(20, 60)
    x[3, 7] = np.nan
    (y,) = Pair(lambda x: [raw.RFFT(x, [60])], x).native([x])
    assert np.isnan(y).any(1).tolist() == [row == 3 for row in range(20)]


@pytest.mark.parametrize("length", [15, 34, 1 << 14])
def test_other_lengths_stay_on_numpy(length):
    assert_runs_right(lambda x: raw.RFFT(x, [length]), [normal(3, length)], on_numpy=["RFFT"])


@pytest.mark.parametrize(("size", "stride"), [(2, 1), (50, 7), (64, 100)])
def test_spectrograms(size, stride):
    def function(audio):
        return [
            raw.AudioSpectrogram(audio, window_size=size, stride=stride, magnitude_squared=flag)
            for flag in (False, True)
        ]

    def make(rng):
        return [rng.normal(size=(rng.integers(300), rng.integers(3))).astype(np.float32)]

    assert_runs_natively(function, make, rounds=15)


def test_the_parts_of_special_complex_numbers():
    parts = np.float32([0, -3, 4, 2e38, 1e-40, -np.inf, np.nan])
    x = np.stack(np.meshgrid(parts, parts), -1).view(np.complex64)
    Pair(lambda x: (raw.ComplexAbs(x), raw.Real(x), raw.Imag(x)), x).check([x])


@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
def test_complex_numbers_move_whole(dtype):
    def function(x):
        flat = raw.Reshape(raw.Transpose(x, [1, 0]), [-1])
        spread = raw.SparseToDense(raw.Range(0, 2 * raw.Size(x), 2), [90], flat, flat[0])
        rows = raw.ConcatV2([raw.Pad(x, [[1, 0], [0, 0]]), raw.OnesLike(x)], 0)
        return spread, raw.GatherV2(rows, [2, 0, 5], 0), raw.Fill([19], flat[1]), flat[::-2]

    x = complex_normal(3, 11).astype(dtype)
    Pair(function, x).check([x])
