import os
import shutil
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
import tensorlet.compat as tf
from tensorlet import raw_ops as raw
from tensorlet.core import registry
from tensorlet.executable import cache, store
from tensorlet.formats import files
from tensorlet.planner import planning
from tests.support.engines import counting_fallbacks, normal, repeat

DIGITS = Path(__file__).parents[2] / "examples" / "digits"
IMAGE = {"image": normal(1, 28, 28, 1)}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.SETTING, str(tmp_path / "cache"))
    monkeypatch.setattr(registry, "user_ops", set())
    return tmp_path / "cache"


@pytest.fixture
def planner():
    with mock.patch.object(planning, "make_executable", wraps=planning.make_executable) as made:
        yield made


def write_graph(path, function, dtype=tl.float32, shape=None):
    with tl.Graph().as_default() as graph:
        tl.identity(function(graph.placeholder(dtype, shape, name="x")), name="y")
    path.write_bytes(graph.as_graph_def().SerializeToString())
    return path


def run(source, x, **options):
    return tl.load(source, **options).run({"x": x}, outputs="y")["y"]


def recurrent(x):
    return repeat(40, lambda i, y: [raw.Tanh(y @ normal(64, 64))], x)[0]


def selected_rows(x):
    return tl.boolean_mask(x, x[:, 0] > 0) @ normal(64, 64)


def growing(x):
    """Its shapes change, so the loop stays on NumPy and its body has executables of its own."""
    return repeat(3, lambda i, y: [tl.concat([y, raw.Tanh(y @ normal(64, 64))], 0)], x)[0]


@pytest.mark.parametrize(
    "function", [recurrent, selected_rows, growing, lambda x: raw.Atan2(x @ normal(64, 64), 1.0)]
)
def test_a_second_load_plans_nothing_and_gives_the_same_bits(function, tmp_path, planner):
    path, x = write_graph(tmp_path / "m.pb", function, shape=[None, 64]), normal(9, 64)
    first = run(path, x)
    planner.reset_mock()
    assert run(shutil.copy(path, tmp_path / "copy.pb"), x).tobytes() == first.tobytes()
    assert not planner.called


def test_two_loops_of_one_model_do_not_take_each_other_s_bodies(tmp_path):
    def both(x):
        return repeat(3, lambda i, y: [tl.concat([y, -y @ normal(64, 64)], 0)], x)[0] + growing(x)

    path, x = write_graph(tmp_path / "m.pb", both, shape=[None, 64]), normal(9, 64)
    first = run(path, x)
    np.testing.assert_allclose(first, run(path, x, engine="reference"), rtol=1e-3, atol=1e-3)
    assert run(path, x).tobytes() == first.tobytes()


def test_a_loop_s_body_that_takes_variables_is_found_again(tmp_path, planner):
    module = tf.Module()
    module.weights = [tf.Variable(normal(64, 64) * scale) for scale in (0.1, -0.2)]

    @tf.function(input_signature=[tf.TensorSpec([None, 64], name="x")])
    def serve(x):
        def step(y):
            return [tf.concat([y, tf.tanh(y @ module.weights[0]) @ module.weights[1]], 0)]

        shapes = [tf.TensorShape([None, 64])]
        return {"y": tf.while_loop(lambda y: tf.shape(y)[0] < 50, step, [x], shapes)[0]}

    tf.saved_model.save(module, tmp_path / "model", signatures=serve)
    first = run(tmp_path / "model", normal(9, 64))
    assert planner.call_count > 2
    planner.reset_mock()
    assert run(tmp_path / "model", normal(9, 64)).tobytes() == first.tobytes()
    assert not planner.called


def test_a_dynamic_region_is_found_again(tmp_path, planner):
    def hashed(x):
        return raw.StringToHashBucketFast(tl.strings.join([x, b"!"]), num_buckets=1000)

    path, x = write_graph(tmp_path / "m.pb", hashed, tl.string, [None]), ["a", "b"] * 20
    expected = run(path, x, engine="reference").tolist()
    run(path, x)
    planner.reset_mock()
    assert run(path, x).tolist() == expected
    assert not planner.called


def test_a_stored_loop_reports_a_fault_as_the_reference_does(tmp_path, planner):
    def looked_up(x):
        rows = normal(5, 64)
        return repeat(40, lambda i, y: [y @ normal(64, 64) + tl.gather(rows, x)], rows[:2])[0]

    path = write_graph(tmp_path / "m.pb", looked_up, tl.int32, [2])
    run(path, [0, 1])
    planner.reset_mock()
    with counting_fallbacks() as fallback, pytest.raises(tl.errors.InvalidArgumentError, match="7"):
        run(path, [0, 7])
    assert fallback.called and not planner.called


@pytest.mark.parametrize("other", [{"threads": 3}, {"engine": "reference"}, {"max_memory": 10**8}])
def test_other_settings_get_their_own_executable(other, planner):
    tl.load(DIGITS / "saved_model", threads=1).run(IMAGE)
    planner.reset_mock()
    tl.load(DIGITS / "saved_model", **{"threads": 1} | other).run(IMAGE)
    assert planner.called


@pytest.mark.parametrize("columns", [8, 20_000])
def test_a_changed_file_of_the_same_size_and_time_is_not_mistaken(columns, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_COARSEST_CLOCK_SECONDS", 0.02)
    x, weights = normal(3, 64), normal(64, columns)
    for shift in (1.0, 2.0):
        path = write_graph(tmp_path / "m.pb", lambda x: x @ weights + shift)  # noqa: B023
        os.utime(path, (0, 0))
        time.sleep(0.05)
        np.testing.assert_allclose(run(path, x), x @ weights + shift, atol=1e-4)


def test_a_large_file_is_hashed_once_and_its_weights_stay_out_of_the_cache(
    tmp_path, folder, monkeypatch
):
    monkeypatch.setattr(files, "_COARSEST_CLOCK_SECONDS", -1)
    weights = normal(64, 20_000)
    path = write_graph(tmp_path / "m.pb", lambda x: x @ weights)
    run(path, normal(3, 64))
    assert not any(weights[3, :8].tobytes() in entry.read_bytes() for entry in folder.iterdir())
    with mock.patch.object(store, "_digest", wraps=store._digest) as digest:
        run(path, normal(3, 64))
    assert not digest.called


def test_a_model_that_came_as_bytes_leaves_no_executable(tmp_path, folder):
    run(write_graph(tmp_path / "m.pb", recurrent, shape=[2, 64]).read_bytes(), normal(2, 64))
    assert not list(folder.glob("Executable.*"))


def test_a_stored_executable_follows_the_variables_of_its_own_model():
    tl.load(DIGITS / "saved_model").run(IMAGE)
    models = [tl.load(DIGITS / "saved_model", engine=name) for name in ("auto", "reference")]
    for model in models:
        for variable in model.variables.values():
            # Such filters also overturn the assumption that chose Winograd's algorithm.
            variable.assign(tl.math.sign(variable) / 8)
    found, expected = (model.run(IMAGE)["probabilities"] for model in models)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_nodes_that_a_program_adds_are_not_taken_for_another_program_s(tmp_path):
    path, x = write_graph(tmp_path / "m.pb", lambda x: x @ normal(64, 64)), normal(3, 64)
    for factor in (2.0, 3.0):
        model = tl.load(path)
        raw.Mul(model.graph.output("y"), factor, name="z")
        found = model.run({"x": x}, outputs=["y", "z"])
        np.testing.assert_allclose(found["z"], found["y"] * factor)


def test_plans_that_were_loaded_apart_share_their_packed_weights(tmp_path):
    path = write_graph(tmp_path / "m.pb", lambda x: x @ normal(64, 20_000), shape=[None, 64])
    for _ in range(2):
        model = tl.load(path)
        for rows in (2, 3):
            model.run({"x": normal(rows, 64)})
    recipes = model.session.runtime.weights._recipes.values()
    kept = [array for recipe in recipes for array in recipe.results or ()]
    assert sum(array.size >= 64 * 20_000 for array in kept) == 1  # The others are small.
