"""What each context has to itself: variables, tables and threads."""

import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorlet as tl
from tests.support.libraries import assert_same_bits, exported, loads_libraries, normal
from tests.support.model_files import DIGITS, add_signature, output, write_saved_model

pytestmark = loads_libraries


def test_signatures_share_the_variables_of_their_context(tmp_path):
    library = exported(write_saved_model(tmp_path / "saved"), tmp_path)

    def slope(context):
        return context.run({"value": [1.0]})["result"].item() - 2

    with library.Context() as first, library.Context() as second:
        assert [first.run(signature="grow")["a"].item() for _ in range(2)] == [1.5, 2.5]
        assert (slope(first), slope(second), slope(library)) == (2.5, 0.5, 0.5)
        first.reset()
        assert slope(first) == 0.5
    with pytest.raises(library.InvalidArgumentError, match="closed"):
        slope(first)


def test_a_stream_that_changes_its_state_in_place(tmp_path):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [64, 512], name="x")
    state = output(graph, "VarHandleOp", dtype=tl.float32, shape=x.shape, shared_name="state")
    start = graph.add_operation("AssignVariableOp", [state, normal(64, 512) / 4], name="start")
    old = output(graph, "ReadVariableOp", [state], "old", dtype=tl.float32)
    new = tl.math.tanh(old + x)
    store = graph.add_operation("AssignVariableOp", [state, new])
    graph.add_operation("Identity", [new], name="new", control_inputs=[store])
    meta = tl.proto.MetaGraphDef(graph_def=graph.as_graph_def())
    meta.collection_def["saved_model_main_op"].node_list.value.append(start.name)
    add_signature(meta, "serving_default", {"x": "x:0"}, {"old": "old:0", "new": "new:0"})
    path = write_saved_model(tmp_path / "saved", meta)
    library = exported(path, tmp_path)
    for _ in range(2):
        model = tl.load(path, engine="compiled")
        for step in range(3):
            assert_same_bits(library, model, {"x": normal(64, 512) * step})
        library.reset()


def test_a_table_and_strings(tmp_path):
    graph = tl.Graph()
    table = output(graph, "HashTableV2", key_dtype=tl.string, value_dtype=tl.int64, shared_name="t")
    entries = [graph.constant(["red", "grün", ""]), graph.constant(np.int64([1, 2, 3]))]
    graph.add_operation("InitializeTableV2", [table, *entries], name="start")
    text = graph.placeholder(tl.string, [None], name="text")
    split = graph.add_operation("StringSplitV2", [text, " "], name="split")
    output(graph, "LookupTableFindV2", [table, split.outputs[1], np.int64(-1)], "ids")
    meta = tl.proto.MetaGraphDef(graph_def=graph.as_graph_def())
    meta.collection_def["saved_model_main_op"].node_list.value.append("start")
    add_signature(meta, "serving_default", {"text": "text:0"}, {"ids": "ids:0", "words": "split:1"})
    path = write_saved_model(tmp_path / "saved", meta)
    library, model = exported(path, tmp_path), tl.load(path)
    assert library.run({"text": ["grün blue", "red"]})["ids"].tolist() == [2, -1, 1]
    for text in [], [b"a\0b  red"], ["red " * 5000] * 9:
        assert_same_bits(library, model, {"text": np.array(text, object)})


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    return exported(DIGITS / "digits.pb", tmp_path_factory.mktemp("digits"), "--threads", 3)


def scores(context, x):
    return context.run({"image": x})["probabilities:0"].tobytes()


def test_threads_start_and_stop_with_their_context(digits):
    def threads():
        return set(os.listdir("/proc/self/task"))  # noqa: PTH208

    before, x = threads(), normal(64, 28, 28, 1)
    with digits.Context(threads=1) as alone, digits.Context(threads=99) as shared:
        started = threads() - before
        assert len(started) == 2
        assert scores(shared, x) == scores(alone, x)
    for _ in range(10_000):  # A joined thread leaves the list a moment later.
        if not started & threads():
            break
        os.sched_yield()
    assert not started & threads()


def test_contexts_run_at_once(digits):
    def work(batch):
        with digits.Context(threads=2) as context:
            return {scores(context, normal(batch, 28, 28, 1)) for _ in range(10)}

    batches = [1, 5, 16, 33]
    with ThreadPoolExecutor(len(batches)) as pool:
        found = list(pool.map(work, batches))
    assert found == [{scores(digits, normal(batch, 28, 28, 1))} for batch in batches]


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_runs_without_the_workers(digits):
    x = normal(64, 28, 28, 1)
    with digits.Context(threads=3) as context:
        wanted = scores(context, x)
        if not (child := os.fork()):
            try:
                is_right = scores(context, x) == wanted
                context.close()
                os._exit(0 if is_right else 1)
            finally:
                os._exit(2)
        assert os.waitpid(child, 0)[1] == 0
