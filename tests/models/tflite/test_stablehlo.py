"""The StableHLO operators of a .tflite file."""

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.formats.tflite import schema
from tests.support.ops import assert_close
from tests.support.tflite import Tensor, one_operator
from tests.support.tflite_stablehlo import CASES, X, case, region


def run(found, engine="reference"):
    model = tl.load(found.content, engine=engine)
    (y,) = model.run(dict(zip(model.inputs, found.feeds, strict=True))).values()
    return y


@pytest.mark.parametrize("name", CASES)
def test_operator_gives_what_the_specification_says(name):
    assert_close(run(CASES[name]), CASES[name].expected)


@pytest.mark.parametrize("name", [x for x in CASES if x.startswith(("PAD", "REDUCE_", "SCATTER"))])
def test_the_operators_that_the_converter_writes_compile(name):
    assert_close(run(CASES[name], "compiled"), CASES[name].expected)


def test_every_operator_has_a_case():
    names = {x.removeprefix("STABLEHLO_") for x in schema.OPERATORS if x.startswith("STABLEHLO_")}
    elsewhere = {"CASE", "COMPOSITE", "CUSTOM_CALL", "RNG_BIT_GENERATOR"}
    assert names - {name.partition("-")[0] for name in CASES} == elsewhere


def test_an_operator_follows_a_resized_input():
    interpreter = tl.lite.Interpreter(model_content=CASES["REDUCE_WINDOW-dilated"].content)
    (x,), (y,) = interpreter.get_input_details(), interpreter.get_output_details()
    interpreter.resize_tensor_input(x["index"], [4, 3])
    interpreter.allocate_tensors()
    interpreter.set_tensor(x["index"], X.T.copy())
    interpreter.invoke()
    assert interpreter.get_tensor(y["index"]).tolist() == [[5], [8]]


@pytest.mark.parametrize(
    ("damaged", "reason"),
    [
        (case("TRANSPOSE", [X], X, permutation=[1, 1]), "not an order of the axes"),
        (case("RESHAPE", [X], X[:2]), "does not fit shape"),
        (case("REDUCE", [X, X], X[0], region("ADD"), dimensions=[0]), "must be scalars"),
        (case("SORT", [X], X, region("ADD", "int32"), dimension=0), "its function must take"),
        (case("CUSTOM_CALL", [X], X, call_target_name="mine"), "'mine' has no kernel"),
    ],
    ids=lambda x: x if isinstance(x, str) else "",
)
def test_an_operator_that_cannot_run_says_why(damaged, reason):
    with pytest.raises(tl.errors.Error, match=reason):
        run(damaged)


def test_arithmetic_on_quantised_tensors_is_refused():
    x, y = Tensor("int8", (2,), scale=0.5, name="x"), Tensor("int8", (2,), scale=0.25)
    with pytest.raises(tl.errors.UnimplementedError, match="on quantised tensors"):
        tl.load(one_operator("STABLEHLO_ABS", [x], [y])).run({"x": np.int8([1, 2])})
