"""Every kind of one-operator model gives what LiteRT's reference kernels give.

Run this file as a module to record LiteRT's results again, for the ordinary tests.
"""

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import tensorlet as tl
from tests.support.tflite_cases import CASES, RECORDING, assert_same_results, run_case


def run_in_litert(content, feeds):
    reference = litert.OpResolverType.BUILTIN_REF
    return run_case(
        litert.Interpreter(model_content=content, experimental_op_resolver_type=reference), feeds
    )


@pytest.mark.parametrize("name", CASES)
def test_operator_agrees_with_litert(name):
    for seed, length in enumerate((6, 5, 300, 2000)):
        content, feeds = CASES[name](seed, length)
        reference = tl.lite.OpResolverType.BUILTIN_REF
        ours = tl.lite.Interpreter(model_content=content, experimental_op_resolver_type=reference)
        assert_same_results(run_case(ours, feeds), run_in_litert(content, feeds))


def record():
    """One flat array for each case, since an archive's entries cost more than the numbers."""
    results = {name: run_in_litert(*build()) for name, build in CASES.items()}
    flat = {name: np.concatenate([y.ravel() for y in ys]) for name, ys in results.items()}
    np.savez_compressed(RECORDING, **flat)


if __name__ == "__main__":
    record()
