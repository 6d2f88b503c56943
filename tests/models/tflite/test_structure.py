"""Names, shapes, state, subgraphs and unusual weights in a .tflite model."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tensorlet as tl
from tests.support import tflite_models as models
from tests.support.tflite import (
    Subgraph,
    Tensor,
    constant,
    model_table,
    one_operator,
    serialize,
    write,
)
from tests.support.tflite_cases import CASES


def load(content, **options):
    return tl.load(content, engine="reference", **options)


def test_shapes_in_the_file_are_defaults():
    model = load(models.tripler())
    assert model.inputs["input"].shape == [1, 4]
    assert_array_equal(model.run({"input": [1, 3]})["output"], [3, 9])
    assert load(models.dense()).inputs["x"].shape == [None, 3]


def test_inner_tensors_are_fetched_and_fed_by_name():
    model = load(models.tripler())
    assert model.run({"input": 2}, outputs=["double"]) == {"double": 4}
    assert model.run({"input": 2, "double": 10}) == {"output": 12}


def test_names_may_be_odd_empty_or_repeated():
    x, y = Tensor(name="call:2"), Tensor(name="call:2")
    inner, unnamed, z = Tensor(name="call"), Tensor(name=""), Tensor(name="^é\n")
    graph = Subgraph([x, y], [unnamed, z]).add("SUB", [x, y], [inner])
    model = load(write(graph.add("NEG", [inner], [unnamed]).add("ABS", [inner], [z])))
    first, second = model.inputs
    assert first == "call:2"
    results = model.run({first: 1, second: 4})
    assert list(results.values()) == [3, 3]
    assert "^é\n" in results


def test_each_signature_runs_its_own_subgraph():
    model = load(models.two_signatures())
    assert model.run({"a": [1], "b": [5]}, signature="add")["y"] == 6
    assert model.run({"a": [1], "b": [5]}, signature="sub")["y"] == 4


def test_a_variable_tensor_lasts_until_a_reset_and_through_a_pickle():
    model = load(models.running_sum())
    assert [model.run({"x": [[2]]})["y"].item() for _ in range(2)] == [-2, -4]
    assert pickle.loads(pickle.dumps(model)).run({"x": [[1]]})["y"] == -5
    model.reset()
    assert model.run({"x": [[1]]})["y"] == -1


def test_a_resource_variable_is_set_up_once_and_written_by_every_run():
    model = load(models.counter())
    assert [model.run({"step": 3})["y"] for _ in range(3)] == [10, 13, 16]


def test_a_loop_variable_may_grow():
    result = load(models.doubling_loop()).run({"x": [1, 2], "least": [5]})
    assert_array_equal(result["y"], [1, 2] * 4)


def unary_subgraph(name):
    x, y = Tensor(), Tensor()
    return Subgraph([x], [y]).add(name, [x], [y])


@pytest.mark.parametrize(
    ("name", "selector", "options", "expected"),
    [
        ("IF", [constant([True])], {"then_subgraph": 1, "else_subgraph": 2}, -3),
        ("IF", [constant([False])], {"then_subgraph": 1, "else_subgraph": 2}, 9),
        ("STABLEHLO_CASE", [constant(1)], {"branch_subgraphs": [2, 1]}, -3),
        ("STABLEHLO_COMPOSITE", [], {"decomposition_subgraph": 2}, 9),
    ],
)
def test_operators_call_subgraphs(name, selector, options, expected):
    x, y = Tensor(name="x"), Tensor(name="y")
    main = Subgraph([x], [y]).add(name, [*selector, x], [y], **options)
    model = load(write(main, unary_subgraph("NEG"), unary_subgraph("SQUARE")))
    assert model.run({"x": 3}) == {"y": expected}


def test_a_subgraph_that_calls_itself_is_refused():
    x, y = Tensor(name="x"), Tensor()
    model = load(one_operator("STABLEHLO_COMPOSITE", [x], [y], decomposition_subgraph=0))
    with pytest.raises(tl.errors.UnimplementedError, match="call themselves"):
        model.run({"x": 1})


def test_a_hash_table_is_filled_once():
    def with_table(graph):
        table = Tensor("resource", (1,))
        graph.add("HASHTABLE", [], [table], table_id=3, key_dtype="string", value_dtype="int64")
        return table

    words, ids = Tensor("string", (3,), name="words"), Tensor("int64", name="ids")
    size = Tensor("int64", name="size")
    main, init = (
        Subgraph([words], [ids, size]).add("CALL_ONCE", [], [], init_subgraph=1),
        Subgraph(),
    )
    table = with_table(main)
    main.add("HASHTABLE_FIND", [table, words, constant([-1], "int64")], [ids])
    main.add("HASHTABLE_SIZE", [table], [size])
    entries = constant([b"a", b"bc"]), constant([7, 8], "int64")
    init.add("HASHTABLE_IMPORT", [with_table(init), *entries], [])
    results = load(write(main, init)).run({"words": ["bc", "x", "a"]})
    assert results["ids"].tolist() == [8, -1, 7]
    assert results["size"].tolist() == [2]


def test_sparse_weights_are_expanded():
    (result,) = load(models.densifier()).run().values()
    assert_array_equal(result, models.SPARSE_MATRIX)


def test_blockwise_weights_have_a_scale_for_each_block():
    weights = models.BLOCK_WEIGHTS * np.repeat(models.BLOCK_SCALES, 32, axis=1)
    lookup = load(models.blockwise("EMBEDDING_LOOKUP", Tensor("int32", (2,), name="ids")))
    assert_array_equal(lookup.run({"ids": [3, 0]})["y"], weights[[3, 0]])
    # Whole numbers from 0 to 255 survive the rounding of the input.
    x = np.float32([[0, 255, *range(62)]])
    dense = load(models.blockwise("FULLY_CONNECTED", Tensor(shape=(1, 64), name="x")))
    assert_allclose(dense.run({"x": x})["y"], x @ weights.T)


def test_weights_in_another_file_need_permission(tmp_path):
    def save(name):
        weights = Tensor(shape=(2,), extra={10: ("I", 5)})
        y = Tensor(name="y")
        table = model_table(Subgraph([], [y]).add("NEG", [weights], [y]))
        table |= {8: [{0: name}], 9: [{0: ("I", 5), 2: ("Q", 4), 3: ("Q", 8)}]}
        (tmp_path / "model.tflite").write_bytes(serialize(table))
        return tmp_path / "model.tflite"

    np.float32([1, 2, 3]).tofile(tmp_path / "weights.bin")
    assert load(save("weights.bin"), allow_files=True).run()["y"].tolist() == [-2, -3]
    with pytest.raises(tl.errors.PermissionDeniedError, match="allow_files"):
        load(save("weights.bin"))
    with pytest.raises(tl.errors.PermissionDeniedError, match="outside"):
        load(save("../weights.bin"), allow_files=True)


def test_an_operator_corrects_the_dtype_of_its_result():
    x, y = (Tensor("uint8", (1,), 0.5, name=name) for name in "xy")
    mistyped = Tensor("float32", (1,), 0.5)
    graph = Subgraph([x], [y]).add("ADD", [x, x], [mistyped]).add("ADD", [mistyped, x], [y])
    assert load(write(graph)).run({"x": [100]})["y"] == 255


def test_a_constant_of_zeros_may_have_the_scale_zero():
    x, y = (Tensor("int16", (1,), 0.5, name=name) for name in "xy")
    model = load(one_operator("SUB", [constant([0], "int16", scale=0), x], [y]))
    assert model.run({"x": [7]})["y"] == -7


@pytest.mark.parametrize("cell_scale", [2**-11, 2**-16])
def test_an_integer_lstm_follows_the_real_one_at_any_cell_scale(cell_scale):
    x, y = Tensor("int8", (1, 1), 2**-7, name="x"), Tensor("int8", (1, 1), 2**-7, name="y")
    weights = [constant([[64]], "int8", scale=2**-6) for _ in range(8)]
    biases = [constant([0]) for _ in range(4)]
    hidden = Tensor("int8", (1, 1), 2**-7, variable=True)
    cell = Tensor("int16", (1, 1), cell_scale, variable=True)
    inputs = [x, *weights, None, None, None, *biases, None, None, hidden, cell]
    inner = [Tensor("int8", (0,), 2**-7) for _ in range(5)]
    model = load(one_operator("LSTM", inputs, [y], intermediates=inner, activation="TANH"))
    gate = 1 / (1 + np.exp(-0.5))
    assert model.run({"x": [[64]]})["y"] == round(128 * gate * np.tanh(gate * np.tanh(0.5)))


def test_gradients_pass_through_float_operators():
    dense = load(models.dense())
    gradient = tl.grad(lambda x: tl.reduce_sum(dense(x)["y"]))(np.ones((1, 3), np.float32))
    assert gradient.numpy().tolist() == [[1, 1, 2]]


def test_gradients_pass_through_a_fused_lstm():
    content, (x,) = CASES["UNIDIRECTIONAL_SEQUENCE_LSTM-float32-float32"]()
    model = load(content)

    def loss(x):
        model.reset()
        (y,) = model(x).values()
        return tl.reduce_sum(y)

    change = (loss(x + 0.01) - loss(x - 0.01)).item() / 0.02
    assert tl.grad(loss)(x).numpy().sum() == pytest.approx(change, abs=1e-3)


@pytest.mark.parametrize(
    ("inputs", "outputs", "message"),
    [
        ([Tensor()], [Tensor()], "takes 2 inputs, but has 1"),
        ([Tensor(), None], [Tensor()], "cannot be left out"),
        ([Tensor(), Tensor()], [Tensor(), Tensor()], "gives 1 results"),
        ([Tensor(), Tensor("int32")], [Tensor()], "must be float32, but is int32"),
        ([Tensor("int8", scale=1), Tensor("int8", scale=-1)], [Tensor("int8")], "positive scale"),
    ],
)
def test_a_malformed_operator_is_named(inputs, outputs, message):
    with pytest.raises(tl.errors.InvalidArgumentError, match=f"'ADD', operator 0 .*{message}"):
        load(one_operator("ADD", inputs, outputs))


@pytest.mark.parametrize(
    "name", ["CONV_2D-int8-int4-int32-channel", "LSTM-int8-int8-coupled-norm", "SOFTMAX-int8"]
)
def test_a_damaged_file_runs_or_raises_our_error(name):
    content, feeds = CASES[name]()
    random, failures = np.random.default_rng(0), 0
    for _ in range(60):
        damaged = np.frombuffer(content, np.uint8).copy()
        damaged[random.integers(8, len(content), 2)] = random.choice([0, 1, 127, 255], 2)
        try:
            model = load(damaged.tobytes(), max_memory=1 << 24)
            model.run(dict(zip(model.inputs, feeds)))
        except tl.errors.Error:
            failures += 1
    assert failures
