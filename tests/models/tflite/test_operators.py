"""One-operator models give the results that were recorded from LiteRT, integers bit for bit."""

import numpy as np
import pytest
from flatbuffers import flexbuffers

import tensorlet as tl
from tensorlet.formats.tflite import reader, schema
from tensorlet.formats.tflite.model import Operator
from tensorlet.models.tflite.node import find_rule
from tensorlet.models.tflite.translation import Translation
from tests.support.ops import assert_close
from tests.support.tflite import Subgraph, Tensor, constant, one_operator, write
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
    "name",
    [
        "CONV_2D-float32-int8-float32",
        "CONV_2D-float32-int8-float32-channel",
        "FULLY_CONNECTED-float32-int4-rows",
        "FULLY_CONNECTED-float32-int8-tiles",
        "FULLY_CONNECTED-quant_spec",
    ],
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


UNUSED_OPTIONS = {
    "CAST.in_data_type": "the tensors have their types",
    "CAST.out_data_type": "the tensors have their types",
    "CONV_2D.quantized_bias_type": "it always has a bias, which has its type",
    "PACK.values_count": "the number of inputs",
    "RESIZE_BILINEAR.new_height": "deprecated for an input",
    "RESIZE_BILINEAR.new_width": "deprecated for an input",
    "SPARSE_TO_DENSE.validate_indices": "LiteRT never validates them",
    "SPLIT.num_splits": "the number of outputs",
    "SPLIT_V.num_splits": "the number of outputs",
    "UNIDIRECTIONAL_SEQUENCE_LSTM.diagonal_recurrent": "the rank of the weights says so",
}


class NotingOptions(dict):
    def __init__(self, options, name, used):
        super().__init__(options)
        self.note = lambda *keys: used.update(f"{name}.{key}" for key in keys)

    def __getitem__(self, key):
        self.note(key)
        return super().__getitem__(key)

    def get(self, key, default=None):
        self.note(key)
        return super().get(key, default)

    def __iter__(self):
        self.note(*super().keys())
        return super().__iter__()

    def values(self):
        return [self[key] for key in self]

    def items(self):
        return [(key, self[key]) for key in self]


def test_every_option_is_looked_at_or_harmless(monkeypatch):
    used, offered, read_options = set(), set(), reader._options

    def noting(name, operator):
        options = read_options(name, operator)
        offered.update(f"{name}.{key}" for key in options)
        return NotingOptions(options, name, used)

    monkeypatch.setattr(reader, "_options", noting)
    for build in CASES.values():
        Translation(reader.read(build()[0]))
    assert offered - used == set(UNUSED_OPTIONS)


@pytest.mark.parametrize(("name", "number", "slot"), [("SOFTMAX", 9, 1), ("NEG", 42, 0)])
def test_an_option_beyond_the_schema_is_refused_by_name(name, number, slot):
    x, y = Tensor(shape=(2,), name="x"), Tensor(name="y")
    graph = Subgraph([x], [y]).add(name, [x], [y])
    graph.operators[0][1].update({3: ("B", number), 4: {slot: ("i", 1)}})
    with pytest.raises(tl.errors.UnimplementedError, match=f"(?s){name}.*option number {slot}"):
        tl.load(write(graph)).run({"x": [1, 2]})


def test_an_unknown_quant_spec_is_refused_by_name():
    inputs = [Tensor(shape=(1, 32), name="x"), constant(np.ones((2, 32)), "int2", scale=1)]
    spec = bytes(flexbuffers.Dumps({"spec": "int3_next"}))
    content = one_operator("FULLY_CONNECTED", inputs, [Tensor()], quant_spec=spec)
    with pytest.raises(tl.errors.UnimplementedError, match="quant_spec 'int3_next'"):
        tl.load(content).run({"x": np.ones((1, 32), np.float32)})


@pytest.mark.parametrize("engine", ["reference", "compiled"])
@pytest.mark.parametrize("dtype", ["int8", "int16"])
@pytest.mark.parametrize("name", ["SQRT", "RSQRT"])
def test_a_quantised_root_of_a_negative_number_is_an_error(name, dtype, engine):
    one = 16 if dtype == "int8" else 4096
    x, y = Tensor(dtype, (2,), name="x", scale=1 / one), Tensor(dtype, name="y", scale=1 / one)
    model = tl.load(one_operator(name, [x], [y]), engine=engine)
    assert abs(model.run({"x": np.array([0, one], dtype)})["y"][1] - one) <= 1
    with pytest.raises(tl.errors.InvalidArgumentError, match=f"{name} takes no negative"):
        model.run({"x": np.array([-1, 4], dtype)})
