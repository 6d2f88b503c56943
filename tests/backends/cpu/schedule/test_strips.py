from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from tensorlet import raw_ops as raw
from tests.support.engines import FLOAT_TARGETS, assert_compiles_right, normal, regions_of, steps_of

SMALL_CACHE = replace(FLOAT_TARGETS[-1], cache_bytes=8000)


def block(x, taps, stride, padding, has_residual=False):
    y = raw.Relu6(raw.Conv2D(x, normal(1, 1, 4, 16), strides=[1] * 4, padding="SAME") + normal(16))
    moves = [1, stride, stride, 1]
    z = raw.DepthwiseConv2dNative(y, normal(taps, 3, 16, 1), strides=moves, padding=padding)
    z = z + y if has_residual else z
    return raw.Conv2D(raw.Relu(z), normal(1, 1, 16, 4), strides=[1] * 4, padding="SAME")


@given(
    st.integers(1, 3),
    st.integers(30, 70),
    st.integers(1, 7),
    st.integers(1, 3),
    st.sampled_from(["SAME", "VALID"]),
)
def test_an_inverted_residual_block_is_one_step(batch, height, taps, stride, padding):
    x = normal(batch, height, 27, 4)
    plan = assert_compiles_right(
        lambda x: block(x, taps, stride, padding), x, target=SMALL_CACHE, threads=(1, 3)
    )
    assert " > " in steps_of(regions_of(plan)[0])[0].label.ops


def test_an_image_that_is_read_twice_stays_whole():
    x = normal(1, 40, 27, 4)
    plan = assert_compiles_right(lambda x: block(x, 3, 1, "SAME", True), x, target=SMALL_CACHE)
    assert len(steps_of(regions_of(plan)[0])) == 2
