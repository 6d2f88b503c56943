import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, basic_indices

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import assert_compiles_right, body_of, kernels_of, normal, targets

shapes = array_shapes(max_dims=4, max_side=11)


@settings(max_examples=40)
@given(targets, shapes, st.data())
def test_views_of_views(target, shape, data):
    x = normal(*shape)
    order = data.draw(st.permutations(range(x.ndim)))
    index = data.draw(basic_indices(x.transpose(order).shape, allow_newaxis=True))
    assume(x.transpose(order)[index].size)

    def function(x):
        part = raw.Transpose(x, order)[index]
        return raw.Reshape(part, [-1]) + 1, raw.Neg(part)

    assert_compiles_right(function, x, target=target)


@given(targets, shapes, st.sampled_from(["float32", "uint8", "int64"]), st.data())
def test_concat_and_pad(target, shape, dtype, data):
    axis = data.draw(st.integers(-len(shape), len(shape) - 1))
    pads = [data.draw(st.tuples(st.integers(0, 3), st.integers(0, 3))) for _ in shape]

    def function(x):
        twice = x + x
        joined = raw.ConcatV2([twice, x, raw.ConcatV2([x * x, twice], axis)], axis)
        return raw.PadV2(joined, pads, 7), twice

    assert_compiles_right(function, np.abs(normal(*shape) * 9).astype(dtype), target=target)


def test_rearrangements():
    def function(x):
        parts = raw.Split(3, x, num_split=2)
        return [
            raw.DepthToSpace(x, block_size=2) + 1,
            raw.Tile(parts[1], [1, 2, 1, 3]),
            raw.Pack(parts, axis=1),
            raw.ReverseV2(x, [1, -1]) * 2,
        ]

    assert_compiles_right(function, normal(2, 3, 5, 12))


@given(targets, shapes, st.data())
def test_gather(target, shape, data):
    axis = data.draw(st.integers(0, len(shape) - 1))
    indices = np.random.default_rng(0).integers(0, shape[axis], data.draw(array_shapes(min_dims=0)))
    assert_compiles_right(
        lambda x, i: raw.GatherV2(x, i, axis), normal(*shape), np.asarray(indices), target=target
    )


@pytest.mark.parametrize("index", [-1, 5, 2**40])
def test_an_index_out_of_range_is_an_error_that_leaves_the_plan_usable(index):
    table, good = normal(5, 4), np.array([4, 0])
    body = body_of(lambda i: raw.GatherV2(table, i, 0, name="rows") + 1, good)
    program = Runtime(engine="compiled").prepare(body)
    with pytest.raises(tl.errors.InvalidArgumentError, match=f"'rows'.*{index}"):
        program.run([np.array([0, index])])
    np.testing.assert_array_equal(program.run([good])[0], table[good] + 1)


@pytest.mark.parametrize("offset", [1, 8, 15])
def test_a_long_transposition_writes_only_its_own_place(offset):
    x = np.arange(160 * 21, dtype=np.int32).reshape(160, 21)

    def function(x):
        margins = [x[:offset, :1] + np.zeros((1, 21), np.int32), x, x[: 16 - offset]]
        return raw.ConcatV2([raw.Transpose(part, [1, 0]) for part in margins], 1) + 1

    assert_compiles_right(function, x, threads=(1, 2))


@settings(max_examples=25)
@given(targets, st.lists(st.sampled_from([4, 7, 16, 33, 48]), min_size=2, max_size=3), st.data())
def test_a_transposition_is_turned_in_registers(target, shape, data):
    *others, last = range(len(shape))
    order = [last, *data.draw(st.permutations(others))]
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    plan = assert_compiles_right(
        lambda x: -raw.Reshape(raw.Transpose(x, order), [-1]), x, target=target, threads=(1, 2)
    )
    assert type(kernels_of(plan)[0]).__name__ == "Transposition"
