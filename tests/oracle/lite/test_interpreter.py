"""The same program sees the same details, values and exception classes in LiteRT and here."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
from ai_edge_litert import interpreter as litert

import tensorlet as tl
from tensorlet.formats.tflite import reader
from tests.support import tflite_models as models
from tests.support.tflite import Tensor, one_operator
from tests.support.tflite_cases import CASES, assert_same_results, run_case

MODELS = {
    "digits": Path("examples/digits/digits.tflite").read_bytes(),
    "float": models.tripler(),
    "quantised": models.tripler("uint8", scale=0.003922),
    "dense": models.dense(),
    "signatures": models.two_signatures(),
    "variable tensor": models.running_sum(),
    "resource": models.counter(),
    "strings": models.string_picker(),
    "sparse": models.densifier(),
    "blockwise": models.blockwise("FULLY_CONNECTED", Tensor(shape=(1, 64))),
    "per channel": CASES["CONV_2D-int8-int4-int32-channel"]()[0],
    "lstm": CASES["LSTM-int8-int8-coupled-norm"]()[0],
    "detection": CASES["TFLite_Detection_PostProcess-fast"]()[0],
}


def both(content):
    resolver = litert.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    theirs = litert.Interpreter(model_content=content, experimental_op_resolver_type=resolver)
    return tl.lite.Interpreter(model_content=content), theirs


def assert_identical(got, want):
    assert type(got) is type(want)
    if isinstance(want, dict):
        assert_identical(list(got.items()), list(want.items()))
    elif isinstance(want, list | tuple):
        for pair in zip(got, want, strict=True):
            assert_identical(*pair)
    elif isinstance(want, np.ndarray):
        np.testing.assert_array_equal(got, want, strict=True)
    else:
        assert got == want


@pytest.mark.parametrize("name", MODELS)
def test_details_are_equal(name):
    ours, theirs = both(MODELS[name])
    counts = [len(subgraph.tensors) for subgraph in reader.read(MODELS[name]).subgraphs]
    assert_identical(ours.get_signature_list(), theirs.get_signature_list())
    assert_identical(ours._get_ops_details(), theirs._get_ops_details())
    assert ours.num_subgraphs() == theirs.num_subgraphs()
    for _ in ("before allocating", "after"):
        assert_identical(ours.get_input_details(), theirs.get_input_details())
        assert_identical(ours.get_output_details(), theirs.get_output_details())
        for index, count in enumerate(counts):
            # LiteRT adds its kernels' scratch tensors to the file's.
            assert_identical(
                ours.get_tensor_details(index), theirs.get_tensor_details(index)[:count]
            )
        ours.allocate_tensors()
        theirs.allocate_tensors()


ROW = np.float32([[1, 2, 3]])
ALLOCATE, INVOKE = ("allocate_tensors",), ("invoke",)
PROGRAMS = {
    "before allocating": (
        "dense",
        [
            INVOKE,
            ("get_tensor", 0),
            ("set_tensor", 0, ROW),
            ("get_tensor", 2),
            ("reset_all_variables",),
        ],
    ),
    "bad indices": (
        "dense",
        [
            ALLOCATE,
            *(("get_tensor", index) for index in (-1, 99, "x", 1.0)),
            ("get_tensor", 0, 3),
            ("set_tensor", 99, ROW),
            ("get_tensor_details", 1),
            ("resize_tensor_input", 99, [1]),
        ],
    ),
    "bad values": (
        "dense",
        [
            ALLOCATE,
            *(("set_tensor", 0, x) for x in (ROW.tolist(), ROW[0], ROW.T, np.int32(ROW), "x")),
        ],
    ),
    "resizing": (
        "dense",
        [
            *(("resize_tensor_input", 0, shape, True) for shape in ([1, 4], [3], [2, 3])),
            *(("resize_tensor_input", 0, shape) for shape in ([[2]], [-2, 3])),
            ("resize_tensor_input", 2, [1]),
            ("get_output_details",),
            ALLOCATE,
            ("get_output_details",),
            ("set_tensor", 0, np.repeat(ROW, 2, 0)),
            ("resize_tensor_input", 0, [2, 3]),
            INVOKE,
            ("get_tensor", 1),
            ("resize_tensor_input", 0, [4, 3]),
            INVOKE,
        ],
    ),
    "state": (
        "variable tensor",
        [
            ALLOCATE,
            *[("set_tensor", 0, ROW[:, :1]), INVOKE, ("get_tensor", 1), ("get_tensor", 4)] * 2,
            ALLOCATE,
            ("get_tensor", 4),
            ("reset_all_variables",),
            ("get_tensor", 4),
            ("set_tensor", 4, ROW[:, 1:2]),
            INVOKE,
            ("get_tensor", 1),
            *(("resize_tensor_input", 0, shape) for shape in ([2, 1], [1, 1])),
            ALLOCATE,
            ("get_tensor", 4),
        ],
    ),
    "scalars": (
        "resource",
        [
            ALLOCATE,
            *[("set_tensor", 0, np.int32(2)), INVOKE, ("get_tensor", 1), ("reset_all_variables",)]
            * 2,
        ],
    ),
    "strings": (
        "strings",
        [
            ("set_tensor", 0, np.array(["a", "é"])),
            ALLOCATE,
            *[("set_tensor", 1, np.int32([1])), INVOKE, ("get_tensor", 2)],
            *[("set_tensor", 1, np.int32([2])), INVOKE],
        ],
    ),
    "no signature": ("dense", [("get_signature_runner",), ("get_signature_runner", "x")]),
    "several signatures": ("signatures", [("get_signature_runner",)]),
}


def assert_same_outcome(ours, theirs):
    try:
        expected = theirs()
    except Exception as error:
        with pytest.raises(type(error)) as raised:
            ours()
        assert isinstance(raised.value, tl.errors.Error)
    else:
        assert_identical(ours(), expected)


@pytest.mark.parametrize("name", PROGRAMS)
def test_programs_see_the_same(name):
    model, calls = PROGRAMS[name]
    interpreters = both(MODELS[model])
    for method, *arguments in calls:
        assert_same_outcome(*(partial(getattr(it, method), *arguments) for it in interpreters))


def test_signature_runners_agree():
    runners = [it.get_signature_runner("add") for it in both(MODELS["signatures"])]
    one, three = np.float32([1]), np.float32([1, 2, 3])
    for inputs in (
        {"a": one, "b": one},
        {"a": three, "b": one},
        {"a": three},
        {"a": three, "c": one},
        {"a": three, "b": np.float64(one)},
        {"a": three, "b": three[:2]},
        {"a": three, "b": three},
    ):
        assert_same_outcome(*(partial(runner, **inputs) for runner in runners))
    assert_same_outcome(*(runner.get_input_details for runner in runners))
    assert_same_outcome(*(runner.get_output_details for runner in runners))


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"model_path": "no such file"},
        {"model_path": "examples"},
        {"model_path": "README.md"},
        {"model_content": MODELS["float"][:99]},
        {"model_content": "text"},
        {"model_content": MODELS["float"], "model_path": "README.md"},
        {"model_content": MODELS["float"], "num_threads": 0},
        {"model_content": MODELS["float"], "num_threads": 1.5},
        {"model_content": MODELS["float"], "experimental_op_resolver_type": 9},
        {"model_content": one_operator("Unheard", [Tensor()], [Tensor()])},
    ],
)
def test_bad_arguments_raise_the_same_class(arguments):
    def start(module):
        module.Interpreter(**arguments).allocate_tensors()
        pytest.fail("it started")

    assert_same_outcome(partial(start, tl.lite), partial(start, litert))


@pytest.mark.parametrize(
    ("operator", "x"),
    [
        ("FULLY_CONNECTED", np.linspace(-1, 2, 192, dtype=np.float32).reshape(3, 64)),
        ("EMBEDDING_LOOKUP", np.int32([1, 0, 1])),
    ],
)
def test_blockwise_weights_agree(operator, x):
    content = models.blockwise(operator, Tensor(x.dtype.name, x.shape))
    assert_same_results(*(run_case(it, [x]) for it in both(content)))
