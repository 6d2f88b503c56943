"""Repeated use leaves nothing behind. `benchmarks/scaling.py` measures whole processes."""

import gc

import numpy as np

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.runtime import program
from tests.support.model_files import write_saved_model, y_at


def objects_left_by(step, count):
    """How many more objects there are after `count` steps, once the caches are full."""
    totals = []
    for start in (0, count):
        for number in range(start, start + count):
            step(number)
        gc.collect()
        totals.append(len(gc.get_objects()))
    return totals[1] - totals[0]


def test_loads_and_runs_leave_no_objects(tmp_path):
    write_saved_model(tmp_path)
    assert objects_left_by(lambda n: y_at(tl.load(tmp_path, engine="compiled"), n), 35) < 10


def test_new_shapes_leave_no_objects(monkeypatch):
    monkeypatch.setattr(program, "KEPT_PLANS", 4)
    monkeypatch.setattr(program, "PLAN_BYTES", 0)
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [None, 16])
    y = raw.Relu(x * 2)
    session = tl.Session(graph, engine="compiled")
    assert objects_left_by(lambda n: session.run(y, {x: np.ones([300 + n, 16], "f")}), 80) < 40
