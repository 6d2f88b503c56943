import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.backends.cpu.kernels.sparse_gemm import SparseGemm
from tests.support.engines import FLOAT_TARGETS, assert_compiles_right, kernels_of, normal

PLAIN = {"strides": [1] * 4, "padding": "SAME"}


def pruned(*shape):
    return normal(*shape) * (normal(*shape, seed=1) > 1)


@pytest.mark.parametrize("target", [x for x in FLOAT_TARGETS if x.lanes > 4], ids=lambda x: x.name)
@pytest.mark.parametrize(
    ("shape", "function"),
    [
        ((3, 50, 130), lambda x: tl.nn.relu(x @ pruned(130, 130) + normal(130)) + x),
        ((256, 200), lambda x: tl.matmul(x, pruned(140, 200), transpose_b=True)),
        ((1, 11, 9, 128), lambda x: raw.Conv2D(x, pruned(1, 1, 128, 150), **PLAIN)),
    ],
)
def test_zero_weights_are_skipped_unless_an_input_is_infinite(shape, function, target):
    x = normal(*shape)
    plan = assert_compiles_right(function, x, target=target, threads=(1, 3))
    assert SparseGemm in map(type, kernels_of(plan))
    x.flat[-1] = np.inf
    assert_compiles_right(function, x, target=target)
