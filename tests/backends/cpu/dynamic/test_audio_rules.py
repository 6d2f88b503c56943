import numpy as np
import pytest

from tensorlet.core.dispatch import raw
from tests.support.dynamic import Pair, assert_runs_natively
from tests.support.engines import FLOAT_TARGETS, compiling_for, normal
from tests.support.ops import assert_close


@pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: str(target.lanes))
@pytest.mark.parametrize("length", [2, 4, 32, 512, 4096])
def test_real_transforms(length, target):
    def function(x):
        spectrum = raw.RFFT(x, [length])
        return spectrum, raw.RFFT2D(raw.ExpandDims(x, 1), [1, length]), raw.ComplexAbs(spectrum)

    with compiling_for(target):
        pair = Pair(function, normal(1, length))
    for rows, spare in [(0, 0), (1, 0), (16, 3), (37, 0)]:
        x = normal(rows, length + spare)
        for got, want in zip(pair.native([x]), pair.reference.run([x]), strict=True):
            assert_close(got, want, 1e-6)
    assert pair.native([normal(2, length - 1)]) is None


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
