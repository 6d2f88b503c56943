import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tests.support.dynamic import Pair, assert_runs_natively, random_texts


def dims(rng, rank, least=0):
    return rng.integers(least, 5, rank).tolist()


def numbers(rng, shape, dtype=np.int64):
    return rng.integers(-9, 10, shape).astype(dtype)


def tensor(rng, shape, dtype):
    return random_texts(rng, shape) if dtype is object else numbers(rng, shape, dtype)


ANY_DTYPE = pytest.mark.parametrize("dtype", [bool, np.int32, object])


@ANY_DTYPE
def test_reshaping(dtype):
    def function(x, shape):
        y = raw.Reshape(x, shape)
        wider = raw.ExpandDims(y, -2)
        turned = raw.Transpose(wider, [2, 0, 1])
        return y, wider, raw.Squeeze(turned, squeeze_dims=[2]), raw.Shape(y), raw.Size(turned)

    def make(rng):
        a, b, c = dims(rng, 1) + dims(rng, 2, least=1)
        return tensor(rng, (a, b, c), dtype), np.array([rng.choice([-1, a * b]), c])

    assert_runs_natively(function, make, fixed=[1])


@pytest.mark.parametrize(
    "index",
    [
        lambda a, b: np.s_[a:b],
        lambda a, b: np.s_[..., a:b:2],
        lambda a, b: np.s_[a:b:-1, None, ::-2],
        lambda a, b: np.s_[:b:-3, a:],
        lambda a, b: np.s_[1, ..., -1],
        lambda a, b: np.s_[:, a % 2],
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, object])
def test_strided_slices(index, dtype):
    def make(rng):
        return tensor(rng, dims(rng, 3, least=2), dtype), *numbers(rng, 2, np.int32) // 2

    assert_runs_natively(lambda x, a, b: x[index(a, b)], make)


def test_slices():
    def make(rng):
        shape = np.array(dims(rng, 2))
        begin = rng.integers(0, shape + 1)
        return numbers(rng, shape), begin, rng.integers(-1, shape - begin + 1)

    assert_runs_natively(lambda *inputs: raw.Slice(*inputs), make, fixed=[1, 2])


@ANY_DTYPE
def test_repeating(dtype):
    def function(x, item, times):
        wide = raw.BroadcastTo(
            raw.ExpandDims(x, 1), raw.Pack([raw.Shape(x)[0], 3, raw.Shape(x)[1]])
        )
        return raw.Tile(x, times), raw.Fill(times, item), wide, raw.BroadcastTo(item, times)

    def make(rng):
        return tensor(rng, dims(rng, 2), dtype), tensor(rng, (), dtype), np.array(dims(rng, 2))

    assert_runs_natively(function, make, fixed=[2])


@ANY_DTYPE
def test_padding(dtype):
    def make(rng):
        return tensor(rng, dims(rng, 3), dtype), rng.integers(0, 3, (3, 2)), tensor(rng, (), dtype)

    assert_runs_natively(lambda *inputs: raw.PadV2(*inputs), make)


@ANY_DTYPE
def test_joining(dtype):
    def function(x, y):
        stacked = raw.Pack([x, x], axis=-1)
        return raw.ConcatV2([x, y, x], 1), stacked, *raw.Unpack(stacked, num=2, axis=2)

    def make(rng):
        rows = rng.integers(4)
        return [tensor(rng, (rows, rng.integers(40)), dtype) for _ in range(2)]

    assert_runs_natively(function, make)


@ANY_DTYPE
def test_picking(dtype):
    def function(x, columns, mask):
        places = raw.Where(mask)
        picked = raw.GatherNd(x, raw.Reshape(places[::-1], [-1, 2]))
        return raw.GatherV2(x, columns, 1), places, picked, raw.GatherNd(x, places)

    def make(rng):
        shape = dims(rng, 3, least=1)
        mask = rng.random(shape[:2]) < rng.choice([0.5, 1])
        return tensor(rng, shape, dtype), rng.integers(0, shape[1], dims(rng, 2)), mask

    assert_runs_natively(function, make)


@pytest.mark.parametrize("dtype", [np.int32, object])
def test_unique(dtype):
    assert_runs_natively(raw.Unique, lambda rng: [tensor(rng, rng.integers(99), dtype)])


def broadcast_pair(rng, dtype):
    shape = [rng.integers(4), rng.choice([0, 1, 3, 21])]
    return [tensor(rng, [dim if rng.random() < 0.7 else 1 for dim in shape], dtype) for _ in "xy"]


@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_arithmetic(dtype):
    def function(x, y):
        is_less = raw.LogicalAnd(x < y, raw.LogicalNot(raw.Equal(x, 2)))
        return x + y, x * y - x, raw.Maximum(x, -y), raw.SelectV2(is_less, x, y), raw.ZerosLike(x)

    assert_runs_natively(function, lambda rng: broadcast_pair(rng, dtype))


def test_special_floats():
    def function(x, y):
        formulas = (raw.Maximum, raw.Minimum, raw.RealDiv, raw.DivNoNan, raw.NotEqual, raw.Less)
        return [*(f(x, y) for f in formulas), raw.Sqrt(x), raw.Cast(x, DstT=tl.bool)]

    x = np.float32([0, -0.0, 1, -2, np.inf, -np.inf, np.nan, 1e-42, 3e38])
    Pair(function, x[:, None], x).check([x[:, None], x])


def test_integer_division_rounds_down():
    def make(rng):
        return numbers(rng, 20), rng.choice([-3, -1, 1, 2, 4], 20)

    assert_runs_natively(lambda x, y: (raw.FloorDiv(x, y), raw.FloorMod(x, y)), make)


def test_a_float_that_no_integer_holds_is_cast_as_on_x86():
    pair = Pair(lambda x: raw.Cast(x, DstT=tl.int32), np.float32([0]))
    pair.check([np.linspace(-(2**31), 2**30, 19, dtype=np.float32)])
    for odd in (np.nan, 2**31):
        pair.check([np.float32([odd])])
        pair.check([np.float32([odd] + [0] * 7)])


def test_strings_are_compared_and_selected():
    def function(x, y):
        return raw.NotEqual(x, y), raw.SelectV2(raw.Equal(x, y), "same", x)

    def make(rng):
        size = rng.integers(30)
        x = np.array([b"a" * size] * (size + 1), object)
        return x, np.array(
            [b"a" * i + b"b"[: size - i] + b"a" * (size - i - 1) for i in range(size + 1)], object
        )

    assert_runs_natively(function, make)


def test_rows_are_selected_and_biased():
    def make(rng):
        shape = dims(rng, 2)
        return (
            numbers(rng, shape[0], bool),
            *numbers(rng, (2, *shape), "f"),
            numbers(rng, shape[1], "f"),
        )

    assert_runs_natively(lambda c, x, y, b: raw.BiasAdd(raw.Select(c, x, y), b), make)


def test_reductions():
    def function(x):
        sums = raw.Sum(x, [1, 2]), raw.Prod(x, 0, keep_dims=True), raw.Max(x, -1), raw.Min(x, 1)
        running = raw.Cumsum(x, 2), raw.Cumsum(x, -1, exclusive=True, reverse=True)
        return *sums, *running, raw.All(x > -8, [0, 1, 2]), raw.Any(x > 5, 1)

    assert_runs_natively(function, lambda rng: [numbers(rng, dims(rng, 3), np.int32)])


def test_ranges():
    def make(rng):
        start, step = rng.integers(-5, 5), rng.choice([-3, -1, 1, 2])
        return start, start + np.sign(step) * rng.integers(9), step

    assert_runs_natively(lambda *bounds: raw.Range(*bounds), make)


def test_searches():
    def function(rows, x):
        buckets = raw.Bucketize(x, boundaries=[-2.0, 0.0, 0.0, 3.5])
        return buckets, raw.LowerBound(rows, x), raw.UpperBound(rows, x, out_type=tl.int64)

    def make(rng):
        x = numbers(rng, (2, 9), np.float32)
        x[0, 0] = np.nan
        return np.sort(numbers(rng, (2, rng.integers(7)), np.float32)), x

    assert_runs_natively(function, make)
