import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    FLOAT_TARGETS,
    assert_compiles_right,
    body_of,
    compiling_for,
    left_to_numpy,
    normal,
)

each_target = pytest.mark.parametrize("target", FLOAT_TARGETS, ids=lambda target: target.name)


def on_both_engines(function, *arrays, target=None):
    body = body_of(function, *arrays)
    with compiling_for(target):
        program = Runtime(engine="compiled").prepare(body)
        assert not left_to_numpy(program.plan_for(arrays))
        return zip(program.run(arrays), Runtime(engine="reference").prepare(body).run(arrays))


@each_target
def test_functions_of_doubles_keep_their_relative_accuracy_everywhere(target):
    names = [
        "Exp",
        "Expm1",
        "Log",
        "Log1p",
        "Tanh",
        "Sigmoid",
        "Sin",
        "Cos",
        "Rsqrt",
        "Softplus",
        "Erf",
    ]
    turns = np.pi / 2 * np.arange(1, 600_000, 997)
    sizes = np.r_[0, np.inf, np.nan, np.geomspace(1e-290, 1e308, 4000), np.linspace(0, 760, 4000)]
    x = np.r_[sizes, turns, -sizes]
    results = on_both_engines(lambda x: [getattr(raw, name)(x) for name in names], x, target=target)
    for name, (got, want) in zip(names, results, strict=True):
        np.testing.assert_allclose(got, want, rtol=2e-15, atol=1e-300, err_msg=name)


@each_target
@pytest.mark.parametrize("dtype", [tl.float16, tl.bfloat16])
def test_every_16_bit_float_converts_as_on_numpy(target, dtype):
    narrow = np.arange(1 << 16, dtype=np.uint16).view(dtype.dtype)
    with np.errstate(all="ignore"):
        wide = np.sort(narrow.astype(np.float32))
        ties = wide[1:] / 2 + wide[:-1] / 2
        wide = np.r_[wide, ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf), 65520, 1e38]
    wide = wide[~(np.abs(wide) < 1e-37)].astype(np.float32)

    def function(narrow, wide):
        return raw.Cast(narrow, DstT=tl.float32), raw.Cast(wide, DstT=dtype)

    for got, want in on_both_engines(function, narrow, wide, target=target):
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(got.astype(np.float32), want.astype(np.float32))


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "uint32", "uint64", "int16", "int64"])
def test_integers_wrap_compare_and_shift_as_on_numpy(dtype):
    x, y = np.random.default_rng(0).integers(0, 2**64, (2, 5, 37), np.uint64).astype(dtype)

    def function(x, y):
        shifted = raw.LeftShift(x, y % 9) ^ raw.RightShift(x, y % 99)
        floats = raw.Cast(x, DstT=tl.float64)
        return x * y - x // 7, raw.Maximum(x, y), x < y, shifted, raw.PopulationCount(x), floats

    for got, want in on_both_engines(function, x, y):
        np.testing.assert_array_equal(got, want)


def test_doubles_are_reduced_and_moved():
    def function(x):
        picked = raw.GatherV2(raw.Transpose(x, [1, 0]), [3, 1, 1], 0)
        return raw.Mean(x, 0), raw.Max(x, 1), raw.ArgMin(x, 1), picked, *raw.TopKV2(x, 3)

    assert_compiles_right(function, normal(19, 45).astype(np.float64) / 3, tolerance=1e-14)


@pytest.mark.parametrize("count", [2, 3, 4])
@each_target
def test_channels_are_taken_apart_and_interleaved(count, target):
    def function(x):
        planes = raw.Unpack(x, num=count, axis=-1)
        return raw.Pack([x + 1 for x in planes[::-1]], axis=-1), raw.ReverseV2(x[..., 0], [1]) * 2

    assert_compiles_right(function, normal(3, 701, count), target=target, threads=(1, 2))
