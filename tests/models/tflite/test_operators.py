"""One-operator models give the results that were recorded from LiteRT, integers bit for bit."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.formats.tflite import schema
from tensorlet.formats.tflite.model import Operator
from tensorlet.models.tflite.node import find_rule
from tests.support.ops import assert_close
from tests.support.tflite_cases import CASES, RECORDING, run_case


@pytest.fixture(scope="module")
def recorded():
    with np.load(RECORDING) as archive:
        yield archive


@pytest.mark.parametrize("name", CASES)
def test_operator_gives_recorded_results(name, recorded):
    content, feeds = CASES[name]()
    reference = tl.lite.OpResolverType.BUILTIN_REF
    interpreter = tl.lite.Interpreter(
        model_content=content, experimental_op_resolver_type=reference
    )
    results = run_case(interpreter, feeds)
    assert_close(np.concatenate([y.ravel() for y in results]), recorded[name])


@pytest.mark.parametrize(
    "name", ["CONV_2D-float32-int8-float32", "CONV_2D-float32-int8-float32-channel"]
)
def test_compiled_code_rounds_inputs_as_litert_does(name, recorded):
    content, (x,) = CASES[name]()
    model = tl.load(content, engine="compiled")
    (y,) = model.run(dict.fromkeys(model.inputs, x)).values()
    assert_close(y.ravel(), recorded[name][: y.size])


def test_every_builtin_that_litert_runs_has_a_rule():
    never_run = {"CALL", "CONCAT_EMBEDDINGS", "CUSTOM", "DELEGATE"}
    never_run.add("PLACEHOLDER_FOR_GREATER_OP_CODES")
    for name in set(schema.OPERATORS) - never_run:
        if not name.startswith("STABLEHLO"):
            assert callable(find_rule(Operator(name, (), ())))
