import pickle
import shutil
import threading
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.core import registry
from tensorlet.executable import cache
from tensorlet.models import loaders
from tests.support.engines import normal
from tests.support.tflite_models import counter

DIGITS = Path(__file__).parents[2] / "examples" / "digits"
NAMES = ["digits.pb", "digits.tflite", "digits.keras", "saved_model"]


@pytest.fixture(autouse=True)
def reader(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.SETTING, str(tmp_path / "cache"))
    monkeypatch.setattr(registry, "user_ops", set())
    with mock.patch.object(loaders, "read_model", wraps=loaders.read_model) as read:
        yield read


def result(model, batch=1):
    (y,) = model.run({next(iter(model.inputs)): normal(batch, 28, 28, 1)}).values()
    return y.tobytes()


def copied(name, folder):
    copy = shutil.copytree if name == "saved_model" else shutil.copy
    return Path(copy(DIGITS / name, folder / name))


@pytest.mark.parametrize("name", NAMES)
def test_the_graph_is_built_once_it_is_needed_though_the_files_are_gone(name, tmp_path, reader):
    path = copied(name, tmp_path)
    cold = tl.load(path)
    first = result(cold)
    reader.reset_mock()
    warm = tl.load(path)
    assert (result(warm), repr(warm), warm.inputs) == (first, repr(cold), cold.inputs)
    assert not reader.called

    (shutil.rmtree if path.is_dir() else Path.unlink)(path)
    threads = [threading.Thread(target=result, args=(warm, batch)) for batch in (2, 3, 4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert reader.call_count == 1
    assert result(warm, 3) == result(cold, 3)
    assert result(pickle.loads(pickle.dumps(warm))) == first


@pytest.mark.parametrize("name", ["digits.keras", "saved_model"])
def test_a_late_graph_finds_the_variables_that_runs_use(name, tmp_path):
    first = result(tl.load(DIGITS / name))
    warm = tl.load(DIGITS / name)
    assert result(warm) == first
    for variable in warm.variables.values():
        variable.assign(variable * 0.5)
    changed = result(warm)
    assert changed != first
    warm.save(tmp_path / "saved")
    assert result(tl.load(tmp_path / "saved")) == changed
    warm.reset()
    assert result(warm) == first


def test_new_variables_beside_the_same_graph_are_read(tmp_path):
    path = copied("saved_model", tmp_path)
    model = tl.load(path)
    first = result(model)
    for variable in model.variables.values():
        variable.assign(variable * 0.5)
    model.save(tmp_path / "new")
    shutil.copytree(tmp_path / "new" / "variables", path / "variables", dirs_exist_ok=True)
    assert result(tl.load(path)) == result(model) != first


def test_a_checkpoint_that_was_damaged_or_lost_since_is_reported(tmp_path):
    path = copied("saved_model", tmp_path)
    result(tl.load(path))
    (shard,) = path.glob("variables/*.data-*")
    shard.write_bytes(bytes(shard.stat().st_size))
    with pytest.raises(tl.errors.DataLossError, match="checksum"):
        tl.load(path)
    shutil.rmtree(path / "variables")
    with pytest.raises(tl.errors.NotFoundError, match="variables are missing"):
        tl.load(path)


def test_a_graph_that_is_first_needed_within_a_trace_is_the_same():
    first = result(tl.load(DIGITS / "digits.keras"))
    warm = tl.load(DIGITS / "digits.keras")
    traced = tl.function(lambda x: next(iter(warm(x).values())))
    got = traced(tl.constant(normal(1, 28, 28, 1))).numpy()
    np.testing.assert_allclose(got.ravel(), np.frombuffer(first, np.float32), atol=1e-6)


def test_variables_that_are_set_up_from_constants_need_no_graph(tmp_path, reader):
    path = tmp_path / "counter.tflite"
    path.write_bytes(counter())
    for builds in (1, 0):
        reader.reset_mock()
        model = tl.load(path)
        assert [model.run({"step": 2})["y"] for _ in range(2)] == [10, 12]
        model.reset()
        assert model.run({"step": 2})["y"] == 10
        assert reader.call_count == builds
