"""A model under threads, forks, kills and changing files. Some of these need a fresh process."""

import os
import pickle
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.formats import files
from tests.support import tflite_models
from tests.support.model_files import DIGITS, linear_meta_graph, write_saved_model, y_at

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="the system cannot fork")

START = f"""
import os, signal, sys, threading, time
import numpy as np
import tensorlet as tl

def classify(threads=2):
    model = tl.load({str(DIGITS / "digits.tflite")!r}, threads=threads)
    ((name, spec),) = model.inputs.items()
    images = np.ones([64, *spec.shape[1:]], np.float32)
    return lambda: next(iter(model.run({{name: images}}).values())).tobytes()
"""


def run_script(script, *arguments):
    command = [sys.executable, "-c", START + textwrap.dedent(script), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


@needs_fork
def test_a_child_forked_while_another_thread_loads_and_compiles_works():
    finished = run_script("""
        import gc, hashlib
        tl.load
        first = threading.Thread(target=lambda: classify()())
        first.start()
        for _ in range(3):
            time.sleep(0.05)
            if os.fork() == 0:
                signal.alarm(60)
                print(hashlib.sha256(classify()()).hexdigest(), gc.isenabled(), flush=True)
                os._exit(0)
            assert os.wait()[1] == 0
        print(hashlib.sha256(classify()()).hexdigest(), True)
    """)
    lines = finished.stdout.splitlines()
    assert (finished.returncode, len(lines), len(set(lines))) == (0, 4, 1), finished.stderr


@needs_fork
@pytest.mark.parametrize("start", ["cold", "warm"])
def test_a_child_forked_at_any_step_that_python_locks_works(start, tmp_path, monkeypatch):
    """The other thread pauses in each import and cached property outside loading and planning."""
    monkeypatch.setenv("TENSORLET_CACHE_DIR", str(tmp_path))
    if start == "warm":
        run_script("classify()()")
    finished = run_script("""
        import queue
        from tensorlet.core import forking

        pauses = queue.SimpleQueue()
        def pause_in_locks(frame, event, _):
            caller = frame.f_back.f_code.co_name if frame.f_back else ""
            is_locked = frame.f_code.co_name == "<module>" or caller == "__get__"
            if is_locked and threading.get_ident() not in forking._busy:
                pauses.put(True)
                time.sleep(0.1)

        def work():
            sys.settrace(pause_in_locks)
            classify()()
            pauses.put(False)

        threading.Thread(target=work).start()
        children = []
        while pauses.get():
            children.append(os.fork())
            if children[-1] == 0:
                signal.alarm(60)
                classify()()
                os._exit(0)
        print(*(os.waitpid(child, 0)[1] for child in children))
    """)
    assert set(finished.stdout.split()) == {"0"}, finished.stderr


def test_the_interpreter_exits_cleanly_while_threads_are_in_compiled_code():
    finished = run_script("""
        run = classify(threads=3)
        run()
        def forever():
            while run():
                pass
        for _ in range(2):
            threading.Thread(target=forever, daemon=True).start()
        time.sleep(0.05)
    """)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_threads_and_a_pickled_copy_give_the_same_bits():
    model = tl.load(DIGITS / "saved_model", threads=2)
    inputs = dict.fromkeys(model.inputs, np.load(DIGITS / "samples.npz")["images"][:16])
    models = [model] * 31 + [pickle.loads(pickle.dumps(model))]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda model: model.run(inputs), models)
        assert len({y.tobytes() for result in results for y in result.values()}) == 1


@pytest.fixture
def eager_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


def test_a_read_and_the_write_that_follows_from_it_are_not_torn_apart(eager_switching):
    model = tl.load(tflite_models.counter())
    with ThreadPoolExecutor(8) as pool:
        counts = pool.map(lambda _: model.run({"step": 1})["y"].item(), range(400))
        assert sorted(counts) == list(range(10, 410))


def test_a_run_sees_what_its_thread_has_assigned(tmp_path, eager_switching):
    model = tl.load(write_saved_model(tmp_path, a=0.0))

    def grow_and_read(_):
        grown = model.run(signature="grow")["a"].item()
        return y_at(model, 1) >= grown + 2

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(grow_and_read, range(400)))


READS = {
    "run": lambda model: model.run(signature="grow")["a"] - 1,
    "session": lambda model: model.session.run("grown:0") - 1,
    "variable": lambda model: model.variables["a"].numpy(),
    "op": lambda model: (model.variables["a"] * 1).numpy(),
    "pickle": lambda model: pickle.loads(pickle.dumps(model.session)).run("a:0"),
}


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_a_checkpoint_that_is_cut_short_in_use_gives_old_values(tmp_path, monkeypatch, read):
    monkeypatch.setattr(files, "SMALLEST_MAPPED", 1)
    used, unused = (tl.load(write_saved_model(tmp_path / name)) for name in "ab")
    assert read(used) == 0.5
    assert y_at(used, 0) == 2
    for path in tmp_path.glob("*/variables/*.data-*"):
        os.truncate(path, 0)
    for model in (used, unused):
        model.reset()
        assert read(model) == 0.5


@needs_fork
def test_a_kill_at_any_point_of_a_save_leaves_a_whole_model(tmp_path):
    write_saved_model(tmp_path / "model")
    finished = run_script(
        """
        model = tl.load(sys.argv[1])
        model.save(sys.argv[1])
        model.run(signature="grow")
        def die_at(count):
            def hook(event, _):
                nonlocal count
                if event == "open" or event.startswith(("os.", "shutil.")):
                    count -= 1
                    if count == 0:
                        os._exit(9)
            sys.addaudithook(hook)
        for count in range(1, 1000):
            if os.fork() == 0:
                die_at(count)
                model.save(sys.argv[1])
                os._exit(0)
            was_killed = os.wait()[1]
            print(tl.load(sys.argv[1]).run({"value": [1.0]})["result"].item())
            if not was_killed:
                break
        """,
        tmp_path / "model",
    )
    results = finished.stdout.split()
    assert finished.returncode == 0, finished.stderr
    assert results == sorted(results)
    assert set(results) == {"2.5", "3.5"}


def test_a_mutable_table_that_cannot_be_filled_is_not_left_empty(tmp_path):
    def extend(graph):
        types = {"key_dtype": tl.int64, "value_dtype": tl.int64}
        (table,) = graph.add_operation("MutableHashTableV2", [], types).outputs
        (keys,) = graph.add_operation("PyFunc", [[]], {"token": "f", "Tout": [tl.int64]}).outputs
        graph.add_operation("LookupTableImportV2", [table, keys, keys], name="init")

    meta = linear_meta_graph(extend)
    meta.collection_def[tl.saved_model.MAIN_OP_KEY].node_list.value.append("init")
    with pytest.raises(tl.errors.UnimplementedError, match=r"(?s)table cannot be filled.*PyFunc"):
        tl.load(write_saved_model(tmp_path, meta))
