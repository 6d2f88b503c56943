import pytest

from tensorlet import raw_ops as raw
from tests.support.engines import FLOAT_TARGETS, assert_compiles_right, normal, regions_of, steps_of


def conv(x, taps, stride=1, seed=0):
    filter = normal(taps, taps, 4, 4, seed=seed)
    return raw.Conv2D(x, filter, strides=[1, stride, stride, 1], padding="SAME")


def operations(function, size):
    narrowest = min(FLOAT_TARGETS, key=lambda target: target.lanes)
    plan = assert_compiles_right(function, normal(2, size, size, 4), target=narrowest)
    (region,) = regions_of(plan)
    return sum(step.operations for step in steps_of(region))


def end_of_stage(x):
    return raw.Relu(conv(raw.Relu(conv(x, 3) + normal(4)), 1) + x)


@pytest.mark.parametrize("size", [8, 9])
def test_only_the_pixels_that_the_next_stage_reads_are_computed(size):
    def function(x):
        y = end_of_stage(x)
        return conv(y, 1, 2, seed=1), conv(y, 1, 2, seed=2)

    assert operations(function, size) == 2 * 2 * ((size + 1) // 2) ** 2 * 16 * (9 + 3)


def test_a_reader_of_every_pixel_keeps_them_all():
    def function(x):
        y = end_of_stage(x)
        return conv(y, 1, 2, seed=1), y

    assert operations(function, 8) == 2 * 2 * 16 * (64 * (9 + 1) + 16)
