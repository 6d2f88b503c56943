import os
import pickle

import numpy as np
import pytest
from google.protobuf import text_format

import tensorlet as tl
from tensorlet.formats import files
from tests.support.model_files import (
    DIGITS,
    frozen_graph,
    linear_meta_graph,
    output,
    write_checkpoint,
    write_graph,
    write_saved_model,
    write_weights,
    y_at,
)


@pytest.mark.parametrize("start", ["", "\ufeff", "# node { made by hand\n\n"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_text_graphs(start, newline):
    text = start + text_format.MessageToString(frozen_graph().as_graph_def())
    assert y_at(tl.load(text.replace("\n", newline).encode()), 2) == 5


def test_a_text_saved_model(tmp_path):
    binary = write_saved_model(tmp_path) / "saved_model.pb"
    text = text_format.MessageToString(tl.proto.SavedModel.FromString(binary.read_bytes()))
    binary.unlink()
    (tmp_path / "saved_model.pbtxt").write_text(text)
    assert y_at(tl.load(tmp_path), 2) == 3


def test_a_typing_mistake_is_reported_with_its_line():
    with pytest.raises(tl.errors.DataLossError, match=r'line 3: .*"opp"'):
        tl.load(b'node {\n name: "a"\n opp: "NoOp"\n}')


def test_tags_choose_a_graph(tmp_path):
    metas = [linear_meta_graph(lambda g, n=name: g.constant(1, name=n)) for name in ("t", "s")]
    metas[0].meta_info_def.tags[:] = ["train", "gpu"]
    write_saved_model(tmp_path, *metas)
    assert "s" in tl.load(tmp_path).graph
    assert "t" in tl.load(tmp_path, tags=["gpu", "train"]).graph
    with pytest.raises(tl.errors.NotFoundError, match=r"\['gpu', 'train'\], \['serve'\]"):
        tl.load(tmp_path, tags="train")


def with_init_op(folder, extend):
    meta = linear_meta_graph(extend)
    meta.collection_def["legacy_init_op"].node_list.value.append("init")
    return write_saved_model(folder, meta)


def test_the_init_op_runs_after_the_restore(tmp_path):
    with_init_op(tmp_path, lambda g: output(g, "AssignAdd", [g.output("a"), 1.0], "init"))
    assert y_at(tl.load(tmp_path), 2) == 5


def test_an_initializer_that_cannot_run_leaves_the_rest_working(tmp_path):
    def extend(graph):
        python = graph.add_operation("PyFunc", [[]], {"token": "f", "Tout": []})
        graph.add_operation("NoOp", name="init", control_inputs=[python, graph.operation("grown")])

    with pytest.warns(UserWarning, match="PyFunc"):
        assert y_at(tl.load(with_init_op(tmp_path, extend)), 2) == 5


def test_an_asset_has_its_present_path(tmp_path):
    meta = linear_meta_graph(lambda graph: graph.constant("/old/words.txt", name="words"))
    meta.asset_file_def.add(filename="words.txt", tensor_info={"name": "words:0"})
    path = tl.load(write_saved_model(tmp_path, meta)).run({}, outputs="words")["words"]
    assert path.item() == os.fsencode(tmp_path / "assets/words.txt")


def test_a_saved_model_without_its_variables(tmp_path):
    write_saved_model(tmp_path)
    (tmp_path / "variables/variables.data-00000-of-00001").unlink()
    with pytest.raises(tl.errors.NotFoundError, match="data-00000-of-00001 is missing"):
        tl.load(tmp_path)
    (tmp_path / "variables/variables.index").unlink()
    with pytest.raises(tl.errors.NotFoundError, match="its variables are missing"):
        tl.load(tmp_path)
    with pytest.raises(tl.errors.InvalidArgumentError, match="load it by its path"):
        tl.load((tmp_path / "saved_model.pb").read_bytes())


@pytest.mark.parametrize(
    ("a", "message"), [([1.0, 2.0], "does not fit the graph"), (1, "is int32 in the checkpoint")]
)
def test_the_checkpoint_of_another_graph(tmp_path, a, message):
    with pytest.raises(tl.errors.Error, match=message):
        tl.load(write_saved_model(tmp_path, a=a))


def test_a_meta_file_can_take_another_checkpoint(tmp_path):
    write_checkpoint(tmp_path / "model")
    write_weights(tmp_path / "other/weights", a=3.0)
    assert y_at(tl.load(tmp_path / "model.meta", weights=tmp_path / "other"), 2) == 8


def test_a_meta_file_without_a_saver_restores_by_name(tmp_path):
    meta = linear_meta_graph()
    meta.ClearField("saver_def")
    (tmp_path / "model.meta").write_bytes(meta.SerializeToString())
    write_weights(tmp_path / "model")
    assert y_at(tl.load(tmp_path / "model.meta"), 2) == 3


def test_a_tensorflow_2_model_knows_its_trainable_variables():
    variables = tl.load(DIGITS / "saved_model").variables.values()
    trainable = [variable for variable in variables if variable.trainable]
    assert trainable
    assert all(variable.dtype.is_floating for variable in trainable)


@pytest.fixture
def large_graph(tmp_path):
    graph = tl.Graph()
    table = graph.constant(np.arange(files.SMALLEST_MAPPED // 4, dtype=np.float32), name="table")
    output(graph, "GatherV2", [table, graph.placeholder(tl.int32, name="i"), 0], "row")
    return write_graph(tmp_path / "large.pb", graph)


def test_a_large_constant_is_a_view_of_the_file(large_graph):
    model = tl.load(large_graph)
    assert files.mapped_file_of(model.graph.operation("table").attrs["value"]) is not None
    assert model.run({"i": 123_456})["row:0"] == 123_456


def test_overwriting_the_file_gives_old_results(large_graph):
    used, unused = tl.load(large_graph), tl.load(large_graph)
    used.run({"i": 1})
    large_graph.write_bytes(b"gone")
    assert used.run({"i": 900_000})["row:0"] == 900_000
    assert unused.run({"i": 900_000})["row:0"] == 900_000


@pytest.mark.parametrize("name", ["digits.pb", "saved_model/saved_model.pb"])
def test_a_cut_off_file_is_called_so(name):
    data = (DIGITS / name).read_bytes()
    for size in 40, len(data) // 2, len(data) - 1:
        with pytest.raises(tl.errors.Error, match="cut off"):
            tl.load(data[:size])


@pytest.mark.filterwarnings("ignore:part of the model")
def test_damaged_files_raise_only_our_errors(tmp_path):
    random = np.random.default_rng(0)
    write_saved_model(tmp_path)
    refused = 0
    for name in "saved_model.pb", "variables/variables.index":
        original = (tmp_path / name).read_bytes()
        for _ in range(150):
            damaged = bytearray(original)
            damaged[random.integers(len(damaged))] = random.integers(256)
            (tmp_path / name).write_bytes(damaged)
            try:
                tl.load(tmp_path, engine="reference").run({"value": [1.0]})
            except tl.errors.Error:
                refused += 1
        (tmp_path / name).write_bytes(original)
    assert refused > 150


@pytest.fixture
def nameless(tmp_path):
    """What `Saver.save(session, "run/")` writes, moved here."""
    write_checkpoint(tmp_path / "run/x")
    for path in (tmp_path / "run").iterdir():
        path.rename(path.with_name(path.name[1:]))
    (tmp_path / "run/checkpoint").write_text('model_checkpoint_path: "/elsewhere/run/"')
    return tmp_path / "run"


@pytest.mark.parametrize("has_state_file", [True, False])
@pytest.mark.parametrize("name", ["", ".meta", ".index", ".data-00000-of-00001"])
def test_a_checkpoint_with_an_empty_prefix(nameless, name, has_state_file):
    if not has_state_file:
        (nameless / "checkpoint").unlink()
    assert tl.train.load_checkpoint(f"{nameless}/{name}")["a"] == 0.5
    model = tl.load(f"{nameless}/{name}")
    assert y_at(model, 2) == y_at(pickle.loads(pickle.dumps(model)), 2) == 3


def test_ops_and_savers_take_an_empty_prefix(nameless):
    from tensorlet import compat as tf

    prefix = tf.train.latest_checkpoint(nameless)
    assert prefix == f"{nameless}/"
    tl.raw_ops.SaveV2(prefix, ["a", "b"], ["", ""], [1.5, 2.0])
    assert tl.raw_ops.RestoreV2(prefix, ["a"], [""], dtypes=[tl.float32])[0].item() == 1.5
    assert not nameless.with_suffix(".index").exists()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.compat.v1.train.import_meta_graph(prefix + ".meta").restore(session, prefix)
        assert session.run("y:0", {"x:0": [2]}) == 5
