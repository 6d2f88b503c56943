import pytest

from tensorlet import raw_ops as raw
from tensorlet.passes.rewriter import schedule
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import body_of, lowered_body, normal
from tests.support.ops import assert_close


def is_folded(function, x):
    """Whether no shuffle is left, once it is checked that the result is the same."""
    runtime, body = Runtime(engine="reference"), body_of(function, x)
    lowered = lowered_body(body, runtime)
    assert_close(*(runtime.prepare(each).run([x])[0] for each in (lowered, body)))
    return all(op.type != "Transpose" for op in schedule(lowered))


def atrous(crops, convolve=raw.Conv2D, padding="VALID", stride=1, blocks=(2, 3)):
    def function(x):
        x = raw.SpaceToBatchND(x, [2, 3], [[2, 3], [3, 5]])
        y = convolve(x, normal(3, 2, 4, 2), strides=[1, stride, stride, 1], padding=padding)
        return raw.BatchToSpaceND(y, blocks, crops)

    return function


@pytest.mark.parametrize("padding", ["VALID", "SAME"])
@pytest.mark.parametrize("convolve", [raw.Conv2D, raw.DepthwiseConv2dNative])
@pytest.mark.parametrize("crops", [[[0, 1], [0, 2]], [[2, 0], [1, 5]]])
def test_an_image(crops, convolve, padding):
    assert is_folded(atrous(crops, convolve, padding), normal(2, 7, 10, 4))


@pytest.mark.parametrize(
    "function",
    [
        atrous([[3, 0], [0, 0]]),
        atrous([[0, 0], [0, 0]], stride=2),
        atrous([[0, 0], [0, 0]], blocks=(3, 2)),
    ],
)
def test_other_shuffles_stay(function):
    assert not is_folded(function, normal(2, 7, 10, 4))


@pytest.mark.parametrize(("axis", "taps", "folds"), [(1, (1, 3), True), (2, (3, 1), False)])
def test_a_line(axis, taps, folds):
    def function(x):
        x = raw.ExpandDims(raw.SpaceToBatchND(x, [4], [[8, 3]]), axis)
        y = raw.Conv2D(x, normal(*taps, 4, 5), strides=[1, 1, 1, 1], padding="VALID")
        return raw.BatchToSpaceND(raw.Squeeze(y, squeeze_dims=[axis]), [4], [[0, 3]])

    assert is_folded(function, normal(2, 13, 4)) == folds
