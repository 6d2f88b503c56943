"""Memory limits, timeouts and Ctrl-C stop a run with a clear error, and leave the model working."""

import gzip
import signal
import threading
from contextlib import contextmanager
from functools import partial

import numpy as np
import pytest

import tensorlet as tl
from tensorlet import raw_ops as raw
from tensorlet.core import limits
from tensorlet.graph import body_shapes, calls
from tensorlet.models import setting_up
from tensorlet.models.keras import networks
from tensorlet.passes import inline
from tensorlet.runtime import program as programs
from tensorlet.runtime.runtime import Runtime
from tests.support import keras_files
from tests.support.engines import body_of, normal, plan_of, regions_of, steps_of
from tests.support.memory import allocating_at_most
from tests.support.model_files import linear_meta_graph, write_saved_model

LIST = {"element_dtype": tl.float32}


def one_number_for_many(graph, shape):
    dims = {"dim": [{"size": size} for size in shape]}
    value = {"tensor": {"dtype": tl.float32.enum, "tensor_shape": dims, "float_val": [1]}}
    node = {"name": "c", "op": "Const", "attr": {"value": value, "dtype": {"type": 1}}}
    graph.import_graph_def(tl.proto.GraphDef(node=[node]))
    return graph.output("c:0")


def one_item(n):
    """The parts of a sparse matrix with `n * n` rows."""
    return np.int64([[0, 0]]), np.int64([1]), tl.cast(raw.Pack([n * n, 1]), tl.int64)


TOO_LARGE = {
    "fill": lambda g, n: raw.Fill([n, n], 1.0),
    "broadcast": lambda g, n: raw.BroadcastTo(1.0, [n, n]),
    "constant": lambda g, n: one_number_for_many(g, [4000, 4000]),
    "long list": lambda g, n: raw.TensorListStack(
        raw.TensorListReserve([1], n * n, **LIST), [1], **LIST
    ),
    "wide list": lambda g, n: raw.TensorListStack(
        raw.TensorListReserve(-1, n, **LIST), [n], **LIST
    ),
    "list item": lambda g, n: raw.TensorListGetItem(
        raw.TensorListReserve(-1, 1, **LIST), 0, [n, n], **LIST
    ),
    "empty image": lambda g, n: raw.ResizeBilinear(np.ones([0, 1, 1, 1]), [n * n, 1]),
    "empty segments": lambda g, n: raw.SegmentMean(np.ones([1, 0]), [n * n]),
    "empty matrices": lambda g, n: raw.MatrixInverse(raw.Fill([n * n, 0, 0], 1.0)),
    "empty constant": lambda g, n: raw.Softmax(np.ones([1 << 40, 0], "f")),
    "range": lambda g, n: raw.RaggedRange(0, n * n, 1)[1],
    "empty rows": lambda g, n: raw.SparseFillEmptyRows(*one_item(n), 0)[0],
    "crossed rows": lambda g, n: raw.SparseCrossV2(*([x] for x in one_item(n)), [], "")[0],
    "serialised rows": lambda g, n: raw.SerializeManySparse(*one_item(n)),
    "padded rows": lambda g, n: raw.RaggedTensorToTensor(
        raw.Pack([n, n]), [1.0], 0.0, [[0, 1]], row_partition_types=["ROW_SPLITS"]
    ),
    "gathered rows": lambda g, n: raw.RaggedGather(
        [[0, 4000]], np.ones(4000, "f"), raw.Fill([n], 0), OUTPUT_RAGGED_RANK=1
    )[1],
    "wide number": lambda g, n: raw.AsString(n, width=10**7),
    "wide n-gram": lambda g, n: raw.StringNGrams(
        [raw.AsString(n)],
        [0, 1],
        separator=" ",
        ngram_widths=[4000],
        left_pad="<",
        right_pad=">",
        pad_width=-1,
        preserve_short_sequences=False,
    )[0],
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_result_that_passes_max_memory_is_refused(name):
    graph = tl.Graph()
    with graph.as_default():
        y = TOO_LARGE[name](graph, graph.placeholder(tl.int32, [], name="n"))
    session = tl.Session(graph, max_memory=1 << 20)
    with pytest.raises(tl.errors.ResourceExhaustedError, match="the limit is 1,048,576"):
        session.run(y, {"n": 4000})


def test_an_empty_tensor_may_be_long_where_no_limit_is_set():
    assert raw.Transpose(raw.Fill([1 << 30, 1 << 20, 0], 1.0), [2, 1, 0]).shape[2] == 1 << 30


def test_a_tensor_that_no_machine_holds_is_refused_without_a_limit():
    with pytest.raises(tl.errors.ResourceExhaustedError):
        tl.zeros([10**6] * 3).numpy()


def test_rank_has_a_limit():
    with pytest.raises(tl.errors.InvalidArgumentError, match="64"):
        raw.Reshape(1.0, [1] * 65)


def test_the_number_of_results_has_a_limit():
    with pytest.raises(tl.errors.InvalidArgumentError, match="cannot be a list"):
        raw.Split(0, np.zeros(0), num_split=10**9)


def test_deeply_nested_protos_are_refused():
    text = 'node { name: "a" op: "NoOp" ' + 'attr { key: "f" value { func { ' * 2000
    with pytest.raises(tl.errors.Error, match=r"nested|deep"):
        tl.load((text + "} } } " * 2000 + "}").encode())


def nested_calls(depth, count):
    """A graph whose function at each level calls the next one `count` times, with new values."""
    function = None
    for level in range(depth + 1):
        graph = tl.Graph()
        y = x = graph.placeholder(tl.int32, [], name="x")
        if function is None:
            y = x + 1
        else:
            graph.add_function(function)
            for _ in range(count):
                y = graph.add_operation(function.name, [y]).outputs[0]
        graph.add_operation("Identity", [y], name="y")
        function = graph.to_function(f"level{level}", [x], [y])
    return graph


def test_calls_that_multiply_are_not_all_inlined(monkeypatch):
    monkeypatch.setattr(inline, "MAX_REPEATED_NODES", 30)
    monkeypatch.setattr(body_shapes, "_MOST_NESTED_NODES", 30)
    assert tl.Session(nested_calls(7, 2)).run("y", {"x": 0}) == 2**7
    with pytest.raises(tl.errors.DeadlineExceededError):
        tl.Session(nested_calls(40, 2)).run("y", {"x": 0}, timeout=0.05)


def test_calls_may_nest_deeper_than_they_are_inlined():
    assert tl.load(nested_calls(100, 1).as_graph_def()).run({"x": 1})["y:0"] == 2


def with_endless_init_op():
    def extend(graph):
        with graph.as_default():
            (count,) = tl.while_loop(lambda i: i >= 0, lambda i: (i * 1,), [graph.constant(0)])
        graph.add_operation("Identity", [count], name="init")

    meta = linear_meta_graph(extend)
    meta.collection_def[tl.saved_model.MAIN_OP_KEY].node_list.value.append("init")
    return meta


def test_an_init_op_that_never_ends_is_refused(tmp_path, monkeypatch):
    meta = with_endless_init_op()
    with pytest.raises(tl.errors.DeadlineExceededError, match="loading took longer"):
        tl.load(write_saved_model(tmp_path / "timed", meta), timeout=0.1)
    monkeypatch.setattr(setting_up, "MAX_SETUP_STEPS", 1000)
    with pytest.raises(tl.errors.ResourceExhaustedError, match="more than 1,000 steps"):
        tl.load(write_saved_model(tmp_path, meta))


def counted_loop(x):
    """Compiled, it is one region that would take many minutes for a large input."""
    weights = normal(256, 256) / 16
    return tl.while_loop(
        lambda i, _: i < 10**6, lambda i, h: (i + 1, raw.Tanh(h @ weights)), (0, x)
    )[1]


def open_loop(x):
    """It never ends for an input with positive numbers."""
    return tl.while_loop(lambda h: tl.reduce_max(h) > 0, lambda h: (raw.Relu(h),), (x,))


@contextmanager
def interrupted_after(seconds):
    timer = threading.Timer(seconds, signal.raise_signal, [signal.SIGINT])
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            timer.start()
            yield
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, earlier)


@pytest.mark.parametrize("engine", ["compiled", "reference"])
@pytest.mark.parametrize("loop", [counted_loop, open_loop])
def test_a_timeout_and_ctrl_c_stop_a_loop_and_leave_the_session_working(loop, engine):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [64, 256])
    with graph.as_default():
        endless, short = loop(x), x @ normal(256, 256)
    session, feeds = tl.Session(graph, engine=engine, threads=2), {x: normal(64, 256)}
    before = session.run(short, feeds)
    with pytest.raises(tl.errors.DeadlineExceededError):
        session.run(endless, feeds, timeout=0.05)
    with interrupted_after(0.05):
        session.run(endless, feeds)
    assert session.run(short, feeds).tobytes() == before.tobytes()


def test_the_counted_loop_is_indeed_compiled():
    (region,) = regions_of(plan_of(counted_loop, normal(64, 256)))
    assert any(step.loop for step in steps_of(region))


def test_a_timeout_stops_work_on_constants():
    def function():
        y = square = raw.Fill([700, 700], 0.001)
        for _ in range(2000):
            y = raw.MatMul(y, square)
        return y

    program = Runtime(engine="reference").prepare(body_of(function))
    with pytest.raises(tl.errors.DeadlineExceededError):
        program.run([], timeout=0)
    assert all(recipe.results is None for recipe in program._runtime.weights._recipes.values())


def test_compiled_code_is_never_given_an_array_of_another_dtype():
    x = normal(200, 200)
    program = Runtime(engine="compiled").prepare(body_of(lambda x: x * 2 + 1, x))
    (y,) = program.run([np.ones(x.shape, np.int8)])
    np.testing.assert_array_equal(y, 3)


def test_functions_nested_past_the_limit_are_refused(monkeypatch):
    monkeypatch.setattr(inline, "MAX_INLINE_DEPTH", 2)
    monkeypatch.setattr(calls, "MAX_CALL_DEPTH", 5)
    with pytest.raises(tl.errors.ResourceExhaustedError, match="nested more than 5 deep"):
        tl.Session(nested_calls(12, 1)).run("y", {"x": 0})


def test_an_input_that_is_too_large_to_convert_is_refused():
    graph = tl.Graph()
    x = graph.placeholder(tl.float32)
    with pytest.raises(tl.errors.ResourceExhaustedError):
        tl.Session(graph).run(x, {x: np.broadcast_to(np.uint8(1), [10**6] * 3)})


@pytest.fixture
def small_total(monkeypatch):
    """With a `max_memory` of 64 KiB, all results together may take 1 MiB."""
    monkeypatch.setattr(limits, "LEAST_TOTAL", 0)
    return {"max_memory": 64 << 10}


def growing_list(x):
    def step(count, items):
        return count, raw.TensorListPushBack(items, raw.Fill([10_000], x))

    items = raw.EmptyTensorList([10_000], -1, **LIST)
    return raw.TensorListLength(tl.while_loop(lambda *_: x > 0, step, (0, items))[1])


def doubling_text(x):
    return tl.while_loop(lambda _: x > 0, lambda text: (text + text,), (raw.AsString(x),))[0]


TOO_MUCH_AT_ONCE = {
    "results": lambda x: raw.AddN([raw.Cumsum(raw.Fill([10_000], x + n), 0) for n in range(40)]),
    "constants": lambda x: [raw.Fill([10_000], float(n)) for n in range(40)],
    "list": growing_list,
    "text": doubling_text,
}


@pytest.mark.parametrize("name", TOO_MUCH_AT_ONCE)
def test_max_memory_bounds_all_that_a_run_holds(name, small_total):
    graph = tl.Graph()
    with graph.as_default():
        y = TOO_MUCH_AT_ONCE[name](graph.placeholder(tl.float32, [], name="x"))
    with pytest.raises(tl.errors.ResourceExhaustedError, match="the limit"):
        tl.Session(graph, engine="reference", **small_total).run(y, {"x": 1})


@pytest.mark.parametrize("engine", ["compiled", "reference"])
def test_weights_and_results_that_are_gone_do_not_count(engine, small_total):
    graph = tl.Graph()
    y = x = graph.placeholder(tl.float32, [50, 100])
    for _ in range(60):
        y = raw.MatMul(y, raw.Transpose(graph.constant(np.eye(100, dtype="f")), [1, 0]) * 1.0)
    session = tl.Session(graph, engine=engine, **small_total)
    kept = [session.run(y, {x: normal(50, 100)}) for _ in range(3)]
    np.testing.assert_array_equal(kept[-1], normal(50, 100))


def test_max_memory_bounds_what_loading_makes_of_a_small_file(small_total):
    dims = {"dim": [{"size": 10_000}]}
    value = {"tensor": {"dtype": 1, "tensor_shape": dims, "float_val": [1, 2]}}
    attrs = {"value": value, "dtype": {"type": 1}}
    nodes = [{"name": f"c{n}", "op": "Const", "attr": attrs} for n in range(40)]
    stateful = keras_files.sequential(
        keras_files.layer("InputLayer", "x", batch_input_shape=[10**6, 1, 1]),
        keras_files.layer("SimpleRNN", "rnn", units=1, stateful=True),
    )
    for content in (
        tl.proto.GraphDef(node=nodes),
        gzip.compress(bytes(2 << 20)),
        keras_files.h5_bytes(stateful, {"rnn": [normal(1, 1), normal(1, 1), normal(1)]}),
    ):
        with pytest.raises(tl.errors.ResourceExhaustedError, match="1,048,576"):
            tl.load(content, **small_total)


def test_keras_models_that_multiply_their_calls_are_refused(monkeypatch):
    twice = ["x"], [["m", 1, 0, {}]]
    model = keras_files.layer("Activation", "m", ["x"], ["m"], activation="relu")
    for level in range(30):
        layers, last = [keras_files.input_layer("x", 2), model], ["m", 2 if level else 1, 0]
        model = keras_files.functional(layers, ["x"], [last], *twice, name="m")
    content = keras_files.h5_bytes(model, {})
    with pytest.raises(tl.errors.DeadlineExceededError):
        tl.load(content, timeout=0.1)
    monkeypatch.setattr(networks, "MAX_REPEATED_CALLS", 100)
    with pytest.raises(tl.errors.ResourceExhaustedError, match="called more than 100 times"):
        tl.load(content)


def test_a_timeout_stops_planning_but_a_later_call_gets_further(monkeypatch):
    monkeypatch.setattr(programs, "PLANNING_SECONDS", 1e-9)
    x = normal(4, 4)
    program = Runtime(engine="compiled").prepare(body_of(lambda x: x @ x, x))
    attempts = 0
    while not program._plans:
        attempts += 1
        with pytest.raises(tl.errors.DeadlineExceededError):
            program.run([x], timeout=0)
    assert attempts > 1
    np.testing.assert_allclose(program.run([x])[0], x @ x, atol=1e-5)


def test_a_timeout_stops_one_long_convolution():
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [])
    image, filter = raw.Fill([1, 1000, 1000, 1], x), raw.Fill([900, 900, 1, 1], x)
    y = raw.Conv2D(image, filter, strides=[1] * 4, padding="SAME")
    with pytest.raises(tl.errors.DeadlineExceededError):
        tl.Session(graph, engine="reference").run(y, {x: 1}, timeout=0.1)


@pytest.mark.parametrize(
    "build",
    [
        lambda: raw.SparseSegmentSum(np.ones([1, 4000], "f"), [0] * 4000, [0] * 4000),
        lambda: raw.Conv2D(
            np.ones([1, 1, 1, 1], "f"),
            np.ones([3, 3, 1, 1], "f"),
            strides=[1] * 4,
            dilations=[1, 2000, 2000, 1],
            padding="SAME",
        ),
    ],
    ids=["gathered rows", "padding"],
)
def test_a_huge_temporary_array_is_refused(build, small_total):
    graph = tl.Graph()
    with graph.as_default():
        y = build()
    with pytest.raises(tl.errors.ResourceExhaustedError, match="bytes to work in"):
        tl.Session(graph, engine="reference", **small_total).run(y)


def test_a_view_of_a_large_input_does_not_count(small_total):
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [None])
    assert tl.Session(graph, **small_total).run(x[:2], {x: np.ones(1 << 20, "f")}).sum() == 2


LONG, MANY = b"a" * 10_000, np.full(1000, b"a", object)
NGRAMS = {"left_pad": "", "right_pad": "", "pad_width": 0, "preserve_short_sequences": False}
MULTIPLIED_TEXT = {
    "add": lambda: raw.Add(MANY, LONG),
    "join": lambda: raw.StringJoin([MANY, LONG]),
    "reduce": lambda: raw.ReduceJoin(MANY, 0, separator=LONG),
    "segments": lambda: raw.UnsortedSegmentJoin(MANY, [0] * 1000, 1, separator=LONG),
    "n-grams": lambda: raw.StringNGrams(
        MANY, [0, 1000], separator=LONG, ngram_widths=[2], **NGRAMS
    ),
    "substr": lambda: raw.Substr(LONG, [0] * 1000, [9999] * 1000),
    "replace": lambda: raw.RegexReplace(LONG, "a", LONG),
    "format": lambda: raw.StringFormat([tl.identity(LONG)] * 100, template="%s" * 100),
}


@pytest.mark.parametrize("name", MULTIPLIED_TEXT)
def test_an_op_that_multiplies_text_is_refused_before_it_has_made_it(name):
    graph = tl.Graph()
    with graph.as_default():
        y = MULTIPLIED_TEXT[name]()
    with pytest.raises(tl.errors.ResourceExhaustedError, match=r"(its|the) result takes"):
        tl.Session(graph, engine="reference", max_memory=1 << 16).run(y)


def test_no_shape_rule_spells_out_a_huge_constant():
    graph = tl.Graph()
    with graph.as_default():
        huge = one_number_for_many(graph, [1 << 36])
        assert huge.spec.value is None and huge.shape == [1 << 36]
        assert one_number_for_many(tl.Graph(), [3]).spec.value.tolist() == [1, 1, 1]


def test_attrs_that_ask_for_too_much_are_refused():
    with tl.Graph().as_default() as graph:
        x = graph.placeholder(tl.float32)
        y = raw.Conv(x, x, strides=[1, 1, 1], padding="SAME", batch_dims=1 << 40)
    with pytest.raises(tl.errors.InvalidArgumentError, match="axes"):
        tl.Session(graph).run(y, {x: normal(1, 1, 1)})
    with pytest.raises(tl.errors.ResourceExhaustedError, match="to work in"):
        raw.Mfcc(normal(1, 2, 257) ** 2, 16000, filterbank_channel_count=1 << 36)


def test_a_long_list_of_lengths_is_never_multiplied_out():
    with pytest.raises(tl.errors.InvalidArgumentError, match="fits int64"):
        raw.UnravelIndex(np.int64(5), np.full(1 << 19, 1 << 40))


@pytest.mark.parametrize(("batch", "cause"), [(1, "the result takes"), (0, "its empty axes")])
def test_no_table_is_made_for_a_resize_that_cannot_fit(batch, cause):
    def function(x):
        return raw._LiteResizeBilinear(x, [1, 10**8], align_corners=False, half_pixel_centers=False)

    x = np.zeros((batch, 2, 2, 1), np.int8)
    with pytest.raises(tl.errors.ResourceExhaustedError, match=cause):
        Runtime(engine="compiled", max_memory=1 << 20).prepare(body_of(function, x)).run([x])


SAME_WINDOWS = {
    "wide pool": lambda dy, n: raw.AvgPoolGrad(
        [1, 4, 4, 2], dy, ksize=[1, n, 2, 1], strides=[1, 4, 2, 1], padding="SAME"
    ),
    "long stride": lambda dy, n: raw.Conv2DBackpropInput(
        [1, 4, 4, 2], np.ones([1, 2, 2, 2], "f"), dy, strides=[1, n, 2, 1], padding="VALID"
    ),
}


@pytest.mark.parametrize("name", SAME_WINDOWS)
def test_a_window_far_larger_than_its_image_takes_no_memory(name):
    dy = normal(1, 1, 2, 2)
    program = Runtime(engine="compiled").prepare(body_of(partial(SAME_WINDOWS[name], n=10**8), dy))
    with allocating_at_most(50 << 20):
        (found,) = program.run([dy])
    np.testing.assert_allclose(found, SAME_WINDOWS[name](dy, 8), rtol=1e-6)


def test_a_depthwise_multiplier_does_not_multiply_what_a_stride_skips():
    x, filter = np.ones([1, 1, 10_000, 2], "f"), np.ones([1, 1, 2, 10_000], "f")
    with allocating_at_most(50 << 20):
        y = raw.DepthwiseConv2dNative(x, filter, strides=[1, 10_000, 10_000, 1], padding="VALID")
    np.testing.assert_array_equal(y, np.ones([1, 1, 1, 20_000]))


def test_building_a_graph_folds_no_constant_into_a_large_one():
    with tl.Graph().as_default(), allocating_at_most(50 << 20):
        assert raw.AsString(7, width=10**9).spec.value is None
        assert raw.AsString(7, width=2).spec.value == b" 7"


def test_a_timeout_stops_one_long_pool():
    graph = tl.Graph()
    x = graph.placeholder(tl.float32, [])
    image, attrs = raw.Fill([1, 1, 10**6, 1], x), {"strides": [1] * 4, "padding": "SAME"}
    y = raw.MaxPool(image, ksize=[1, 1, 10**6, 1], **attrs)
    with pytest.raises(tl.errors.DeadlineExceededError):
        tl.Session(graph, engine="reference").run(y, {x: 1}, timeout=0.1)


def test_a_gradient_of_an_attr_past_its_range_is_refused():
    with tl.Graph().as_default() as graph:
        x, axis = graph.placeholder(tl.float32), graph.placeholder(tl.int32, [])
        y = raw.GatherV2(x, [0], axis, batch_dims=1 << 32)
        with pytest.raises(tl.errors.InvalidArgumentError, match="out of range"):
            tl.gradients(y, x)


def test_variants_of_which_some_are_unset_are_counted():
    graph = tl.Graph()
    values = graph.placeholder(tl.float32)
    rows = tl.raw_ops.RaggedTensorToVariant([], values, Tsplits=tl.int64, batched_input=True)
    scattered = tl.raw_ops.StridedSliceGrad([2], [1], [2], [1], rows)
    session = tl.Session(graph, max_memory=1 << 20)
    assert session.run(scattered, {values: [[1.0]]}).shape == (2,)


def test_a_timeout_stops_the_search_for_a_box_that_no_attempt_finds():
    with tl.Graph().as_default() as graph:
        box = tl.raw_ops.SampleDistortedBoundingBox(
            [50, 50, 3],
            np.float32([[[0, 0, 1, 1]]]),
            min_object_covered=1.0,
            area_range=[0.1, 0.2],
            max_attempts=2**40,
        )
    with pytest.raises(tl.errors.DeadlineExceededError):
        tl.Session(graph).run(box[0], timeout=0.05)


def test_more_random_numbers_than_64_bits_count_are_refused():
    with tl.Graph().as_default() as graph:
        state = tl.raw_ops.VarHandleOp(dtype=tl.int64, shape=[3])
        start = tl.raw_ops.AssignVariableOp(state, np.int64([1, 2, 3]))
        y = tl.raw_ops.StatefulUniform(state, np.int64(1), np.int64([2**40, 2**40]))
    session = tl.Session(graph, engine="compiled")
    session.run([], targets=[start])
    with pytest.raises(tl.errors.ResourceExhaustedError):
        session.run(y)
