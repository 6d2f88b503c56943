import re
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

import tensorlet as tl
from tensorlet.backends.cpu.codegen import jit
from tensorlet.core.dispatch import raw
from tensorlet.executable.target import TARGETS
from tensorlet.runtime.native import machine
from tensorlet.runtime.profiling import Profiler
from tensorlet.runtime.runtime import RunContext, Runtime
from tests.support.dynamic import Pair, random_texts, texts
from tests.support.engines import body_of, kinds_of_step, normal


def hashed(x):
    return raw.StringToHashBucketFast(x, num_buckets=50)


def bag_of_pairs(x):
    places, words, shape = raw.StringSplitV2(raw.StringLower(x), "")
    counts = raw.Bincount(raw.Cast(places[:, 0], DstT=tl.int32), raw.Size(x), np.zeros(0, np.int64))
    attrs = {"separator": " ", "left_pad": "", "right_pad": "", "pad_width": 1}
    splits = raw.ConcatV2([np.zeros(1, np.int64), raw.Cumsum(counts, 0)], 0)
    pairs, _ = raw.StringNGrams(
        words, splits, ngram_widths=[2], preserve_short_sequences=False, **attrs
    )
    return pairs, hashed(pairs), shape


def steps_for(function, x, engine="auto"):
    plan = Runtime(engine=engine).prepare(body_of(function, x)).plan_for([x])
    return kinds_of_step(plan)


def test_the_graph_and_the_sizes_choose_the_engine():
    assert steps_for(hashed, texts(b"a", b"b")) == ["NodeStep"]
    assert steps_for(hashed, texts(*[b"a"] * 100)) == ["DynamicRegion"]
    assert steps_for(hashed, texts(b"a" * 10_000)) == ["DynamicRegion"]
    assert steps_for(hashed, texts(b"a"), "compiled") == ["DynamicRegion"]
    assert steps_for(hashed, texts(*[b"a"] * 100), "reference") == ["NodeStep"]


def test_one_plan_serves_all_lengths():
    program = Pair(bag_of_pairs, texts(b"")).program
    assert program.plan_for([texts(b"a")]) is program.plan_for([texts(b"a", b"b c")])


def test_products_stay_in_regions_of_fixed_shapes():
    def function(x):
        ids = hashed(x)
        rows = raw.SparseSegmentSumWithNumSegments(normal(50, 64), ids, np.arange(9) // 3, 3)
        return raw.Relu(rows @ normal(64, 64))

    assert steps_for(function, texts(*[b"a"] * 9)) == ["DynamicRegion", "Region"]


def test_wrong_data_gets_the_error_of_the_reference():
    def function(x, ids):
        return raw.GatherV2(raw.StringStrip(x), ids, 0, name="pick")

    pair = Pair(function, texts(b""), np.array([0]))
    with pytest.raises(tl.errors.InvalidArgumentError, match=r"GatherV2 'pick'.*\b2\b"):
        pair.program.run([texts(b"a", b"b"), np.array([2])])


def test_assertions_are_checked_in_the_region():
    graph = tl.Graph()
    x = graph.placeholder(tl.string, [None])
    with graph.as_default():
        lengths = raw.StringLength(x)
        check = raw.Assert(raw.All(lengths > 0, 0), ["an empty word"])
    with tl.Session(graph, engine="compiled") as session:
        assert session.run(lengths, {x: [b"ab"]}, targets=[check]).tolist() == [2]
        with pytest.raises(tl.errors.InvalidArgumentError, match="an empty word"):
            session.run(lengths, {x: [b"ab", b""]}, targets=[check])


def test_inputs_may_have_any_strides():
    def function(x, y):
        return raw.StringStrip(x), raw.Tile(y, [1, 2])

    x, y = random_texts(np.random.default_rng(0), (4, 6)), np.arange(24).reshape(4, 6)
    pair = Pair(function, x, y)
    for view in (
        np.transpose,
        np.flip,
        lambda z: z[1:, ::2],
        lambda z: np.broadcast_to(z[0], (3, 6)),
    ):
        pair.check([view(x), view(y)])


def test_other_objects_are_not_read_as_bytes():
    pair = Pair(hashed, texts(b""))
    for item in ("text", None, 5, bytearray(b"a")):
        x = texts(b"a", b"b")
        x[1] = item
        assert pair.native([x]) is None


@pytest.mark.parametrize("least", [0, 64])
def test_a_run_goes_on_when_its_arena_is_full(least):
    x = random_texts(np.random.default_rng(0), 300, longest=60)
    pair = Pair(bag_of_pairs, x)
    with mock.patch.multiple(machine, LEAST_ARENA=least, _idle_arenas=[]):
        pair.check([x])
        pair.check([x[::-1]])


def test_memory_is_limited():
    pair = Pair(lambda x, n: raw.Tile(raw.StringStrip(x), n), texts(b""), np.array([1]), fixed=[1])
    assert pair.native([texts(b"a" * 10**6), np.array([100])]) is None
    with pytest.raises(tl.errors.ResourceExhaustedError):
        pair.program.run([texts(b"a"), np.array([10**9])])


def test_shared_text_counts_as_often_as_it_is_read():
    pair = Pair(lambda x, n: hashed(raw.Tile(x, n)), texts(b""), np.array([1]), fixed=[1])
    pair.check([texts(b"a" * 10**5), np.array([20])])
    assert pair.native([texts(b"a" * 10**5), np.array([1000])]) is None


def test_a_long_empty_tensor_is_left_to_the_reference():
    pair = Pair(lambda x: raw.Transpose(x, [1, 0]), np.zeros([1, 1], np.int32))
    pair.check([np.zeros([0, 1000], np.int32)])
    assert pair.native([np.zeros([0, 1 << 30], np.int32)]) is None


@pytest.mark.parametrize(
    ("function", "x"),
    [(lambda x: raw.Sum(x, 0), np.zeros(1 << 20, np.int32)), (hashed, texts(b"a" * (1 << 20)))],
)
def test_a_region_that_reads_much_and_writes_little_looks_at_its_deadline(function, x):
    pair = Pair(lambda *inputs: list(map(function, inputs)), *[x] * 100)
    with mock.patch.object(RunContext, "check_deadline") as check_deadline:
        pair.native([x[:0]] * 100)
        without_work = check_deadline.call_count
        check_deadline.reset_mock()
        assert pair.native([x] * 100) is not None
    assert check_deadline.call_count >= without_work + 2


def test_results_own_their_strings():
    x = texts(b" one ", b"two")
    (y,) = Pair(raw.StringStrip, x).native([x])
    del x
    assert y.tolist() == [b"one", b"two"]
    assert sys.getrefcount(y[0]) == sys.getrefcount(texts(bytes(bytearray(b"one")))[0]) + 1


def test_threads_share_a_region():
    rng = np.random.default_rng(0)
    batches = [random_texts(rng, size, longest=40) for size in (1, 50, 400, 7)]
    pair = Pair(bag_of_pairs, batches[0])
    expected = [pair.reference.run([x])[0].tolist() for x in batches]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda x: pair.program.run([x])[0].tolist(), batches * 20))
    assert found == expected * 20


def test_a_profile_has_one_entry_for_a_region():
    x, runtime = texts(b"a b c"), Runtime(engine="compiled")
    program = runtime.prepare(body_of(bag_of_pairs, x))
    assert kinds_of_step(program.plan_for([x])) == ["DynamicRegion"]
    profiler = Profiler(program, runtime.context)
    profiler.run([x])
    (kernel,) = profiler.kernels
    assert kernel.reason is None
    assert "StringNGrams" in kernel.ops


@pytest.mark.parametrize("name", ["sse4", "neon"])
def test_the_code_for_other_cpus_calls_no_library(name):
    def function(x, audio):
        return bag_of_pairs(x), raw.ComplexAbs(raw.RFFT(audio, [64]))

    with mock.patch.object(jit, "compiled", wraps=jit.compiled) as load:
        Pair(function, texts(b""), normal(1, 64))
    for (kernel, _), _ in load.call_args_list:
        code = jit.assembly(kernel, TARGETS[name])
        assert not re.search(r"^\s*(callq?|bl)\s+[a-z_]", code, re.MULTILINE), kernel
