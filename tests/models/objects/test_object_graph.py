"""The objects themselves are tested through their TensorFlow spellings, in `tests/compat`."""

import shutil

import pytest

import tensorlet as tl
from tensorlet.models.objects import loading
from tests.compat.test_idioms_v2 import OBJECTS


def load(folder, **options):
    file = loading.read_file(folder)
    return loading.load_objects(file, file.choose(None), **options)[0]


def test_a_mismatch_lists_the_traces():
    with pytest.raises(
        ValueError, match=r"called with \(float32\[1,1\]\)(?s:.*)int32\[\?\], False"
    ):
        load(OBJECTS)(tl.constant([[1.0]]))


def test_a_variable_as_an_argument():
    root = load(OBJECTS)
    assert root.bump(root.scale).numpy() == root.scale.numpy() == 3


def test_wrong_names_get_suggestions():
    root = load(OBJECTS)
    with pytest.raises(AttributeError, match="Did you mean 'scale'"):
        _ = root.scales
    with pytest.raises(TypeError, match="Did you mean 'training'"):
        root([1.0], train=True)


def test_functions_read_only_the_models_own_files(tmp_path):
    path = tmp_path / "other"
    path.write_text("text")
    with pytest.raises(tl.errors.PermissionDeniedError):
        load(OBJECTS).read_file(str(path))
    assert load(OBJECTS, allow_files=True).read_file(str(path)).numpy() == b"text"


def test_missing_variables(tmp_path):
    folder = shutil.copytree(OBJECTS, tmp_path / "model", ignore=lambda *_: ["variables"])
    with pytest.raises(tl.errors.NotFoundError, match="variables are missing"):
        load(folder)


def point_children_nowhere(objects):
    for node in objects.nodes:
        for child in node.children:
            child.node_id += 1000


def bind_nothing(objects):
    for trace in objects.concrete_functions.values():
        trace.bound_inputs[:] = [-1]


@pytest.mark.parametrize(
    "damage",
    [
        point_children_nowhere,
        bind_nothing,
        lambda objects: objects.ClearField("nodes"),
        lambda objects: objects.ClearField("concrete_functions"),
    ],
)
def test_a_damaged_object_graph(tmp_path, damage):
    path = shutil.copytree(OBJECTS, tmp_path / "model") / "saved_model.pb"
    saved = tl.proto.SavedModel.FromString(path.read_bytes())
    damage(saved.meta_graphs[0].object_graph_def)
    path.write_bytes(saved.SerializeToString())
    with pytest.raises(tl.errors.DataLossError, match="model"):
        load(path.parent)
