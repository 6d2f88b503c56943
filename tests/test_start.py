"""What a process does, and is spared, between its start and its first result."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.backends.cpu.codegen import jit

DIGITS = Path(__file__).parents[1] / "examples" / "digits"

SCRIPT = """
import sys
import numpy as np
import tensorlet as tl

model = tl.load(sys.argv[1], threads=1)
((name, spec),) = model.inputs.items()
(y,) = model.run({name: np.ones([1, *spec.shape[1:]], np.float32)}).values()
print(y.tobytes().hex(), *sys.modules)
"""


def first_result(name, cache, script=SCRIPT):
    """The result of a new process, and the modules that it imported."""
    done = subprocess.run(
        [sys.executable, "-c", script, DIGITS / name],
        env=os.environ | {"TENSORLET_CACHE_DIR": str(cache)},
        capture_output=True,
        text=True,
        check=True,
    )
    result, *modules = done.stdout.split()
    return result, set(modules)


@pytest.mark.parametrize("name", ["digits.pb", "digits.tflite", "digits.keras", "saved_model"])
def test_a_warm_start_builds_no_graph_plans_nothing_and_imports_little(name, tmp_path):
    cold_result, cold = first_result(name, tmp_path)
    warm_result, warm = first_result(name, tmp_path)
    assert warm_result == cold_result
    assert "llvmlite.binding" in cold
    assert not warm & {"tensorlet.planner", "tensorlet.passes", "tensorlet.backends", "difflib"}
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):
        assert "llvmlite" not in warm
    assert not warm & {"tensorlet.eager", "tensorlet.graph.graph", "h5py", "flatbuffers"}
    assert "google.protobuf" not in warm
    assert name == "digits.keras" or "tempfile" not in warm


def test_a_new_batch_size_needs_no_new_kernel(monkeypatch):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [None, 6, 4, 32])
    heads = tl.raw_ops.Transpose(x @ np.eye(32, dtype=np.float32), [0, 2, 1, 3])
    y = tl.raw_ops.Tanh(heads)
    session, kernels, load = tl.Session(graph, engine="compiled", threads=1), set(), jit.compiled
    monkeypatch.setattr(jit, "compiled", lambda *key: kernels.add(key) or load(*key))
    counts = set()
    for batch in (1, 2, 7):
        session.run(y, {x: np.ones([batch, 6, 4, 32], np.float32)})
        counts.add(len(kernels))
    assert len(counts) == 1


LOOP_SCRIPT = """
import sys
import numpy as np
from tensorlet.ops.math.random import philox

blocks = np.zeros((5000, 4), np.uint32)
philox._fill_blocks(np.ones(3, np.uint64), np.arange(5000), blocks)
print(blocks.sum(), *sys.modules)
"""


def test_a_native_loop_in_the_cache_needs_no_back_end(tmp_path):
    cold_result, cold = first_result("", tmp_path, LOOP_SCRIPT)
    warm_result, warm = first_result("", tmp_path, LOOP_SCRIPT)
    assert warm_result == cold_result
    assert "tensorlet.backends" in cold - warm
