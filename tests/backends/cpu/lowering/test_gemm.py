from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.lowering.gemm import GemmJob
from tensorlet.runtime.runtime import Runtime
from tests.support.engines import (
    ALL_TARGETS,
    FLOAT_TARGETS,
    assert_compiles_right,
    body_of,
    compiling_for,
    kernels_of,
    normal,
)

TARGETS = [replace(x, cache_bytes=1 << 16) for x in (ALL_TARGETS[0], FLOAT_TARGETS[1])]


def strided(x):
    y = raw.Conv2D(x, normal(3, 3, 50, 170) / 20, strides=[1, 2, 2, 1], padding="SAME")
    return tl.nn.relu(y + normal(170))


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)
@pytest.mark.parametrize(
    ("shape", "function"),
    [
        ((37, 1001), lambda x: x @ (normal(1001, 150) / 32) + x[:, :150]),
        ((2, 130, 500), lambda x: raw.BatchMatMulV2(x / 32, x, adj_y=True)),
        ((2, 13, 11, 50), strided),
    ],
)
def test_taking_the_depth_in_parts_changes_no_bits(shape, function, target):
    def results(x):
        with compiling_for(target):
            return Runtime(engine="compiled", threads=1).prepare(body_of(function, x)).run([x])[0]

    x = normal(*shape)
    plan = assert_compiles_right(function, x, target=target, threads=(1, 3))
    assert any(getattr(kernel, "has_parts", False) for kernel in kernels_of(plan))
    x.flat[[5, -5]] = np.nan, np.inf
    with mock.patch.object(GemmJob, "in_parts", lambda job, _: job):
        expected = results(x)
    np.testing.assert_array_equal(results(x), expected)
