import itertools

import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl
from tensorlet.core.dispatch import raw
from tests.oracle.compare import assert_agrees
from tests.oracle.steps import assert_same_steps
from tests.support.state import hidden

ROWS = np.arange(6, dtype=np.float32).reshape(3, 2)
FLOATS = {"element_dtype": tl.float32}


@pytest.mark.parametrize("declared", [-1, [-1], [2], [3]])
def test_lists(declared):
    def build():
        shape = hidden(declared)
        lengths = [4, 0, 2] if declared in (-1, [-1]) else declared * (6 // declared[0])
        reserved = raw.TensorListReserve(shape, 3, **FLOATS)
        one = raw.TensorListSetItem(reserved, 1, hidden(ROWS[1]))
        lists = [
            raw.EmptyTensorList(shape, 0, **FLOATS),
            reserved,
            one,
            raw.TensorListPushBack(one, hidden(ROWS[0, :1])),
            raw.TensorListSetItem(one, 4, hidden(ROWS[2]), resize_if_index_out_of_bounds=True),
            raw.TensorListSetItem(one, 3, hidden(ROWS[2])),
            raw.TensorListResize(one, 2),
            raw.TensorListFromTensor(hidden(ROWS), shape),
            raw.TensorListScatterIntoExistingList(one, hidden(ROWS[:2]), [3, 0]),
            raw.TensorListSplit(hidden(ROWS.ravel()), shape, np.int64(lengths)),
            raw.AddN([one, one, raw.ZerosLike(one)]),
            raw.TensorListConcatLists(one, reserved, **FLOATS),
        ]
        if declared != [3]:  # TensorFlow does not check these rows, and we do.
            lists[8:9] += [
                raw.TensorListScatterV2(hidden(ROWS), [4, 0, 1], shape, n) for n in (-1, 4)
            ]
        for handle in lists:
            yield [
                raw.TensorListLength(handle),
                raw.TensorListElementShape(handle, shape_type=tl.int64),
            ]
            for hint in map(hidden, (-1, [2])):
                yield raw.TensorListStack(handle, hint, **FLOATS)
                yield raw.TensorListGetItem(handle, 0, hint, **FLOATS)
                yield raw.TensorListPopBack(handle, hint, **FLOATS).tensor
                yield raw.TensorListGather(handle, [0, 2], hint, **FLOATS)
                yield raw.TensorListConcatV2(handle, hint, np.int64([1]), **FLOATS)
            if declared == -1:
                yield raw.TensorListConcat(handle, **FLOATS)

    assert_same_steps(build)


@pytest.mark.parametrize(("version", "producer"), [("V2", 20), ("V3", None)])
def test_tensor_arrays(version, producer):
    def call(name, *inputs, **attrs):
        return getattr(raw, f"TensorArray{name}{version}")(*inputs, **attrs)

    def build():
        floats = {"dtype": tl.float32}
        for dynamic, clears, shape in itertools.product([False, True], [False, True], [None, [2]]):
            made = call(
                "", 3, dynamic_size=dynamic, clear_after_read=clears, element_shape=shape, **floats
            )
            handle = made.handle if version == "V3" else made
            one = call("Write", handle, 1, hidden(ROWS[1]), 0.0)
            flows = [
                one,
                call("Write", handle, 1, hidden(ROWS[0]), one),
                call("Write", handle, 3, hidden(ROWS[0]), one),
                call("Write", handle, 0, hidden(ROWS[0, :1]), one),
                call("Scatter", handle, [2, 0, 1], hidden(ROWS), 0.0),
                call("Split", handle, hidden(ROWS.ravel()), np.int64([2, 2, 2]), 0.0),
            ]
            for flow in flows:
                yield call("Size", handle, flow)
                yield call("Read", handle, 0, flow, **floats)
                yield call("Gather", handle, [1, 1], flow, **floats)
                yield call("Gather", handle, np.int32([]), flow, element_shape=shape, **floats)
                yield call("Concat", handle, flow, **floats)

    assert_same_steps(build, producer=producer)


@pytest.mark.parametrize("values", [[], [0.0], [1.5, -2, 1.6, 1e30, 1e-20], [np.nan]])
def test_summaries(values):
    values = np.float32(values)
    assert_agrees("HistogramSummary", "tag", values)
    assert_agrees("ScalarSummary", np.array([b"t"] * len(values), object), values)
    assert_agrees("TensorSummaryV2", "tag", values, b"\x12\x01x")
    assert_agrees("TensorSummaryV2", "tag", values, b"")
    assert_agrees("MergeSummary", [[b"\n\x03\n\x01a", b"\n\x03\n\x01b"][: len(values)] or b""])


def test_audio_summaries():
    clips = np.random.default_rng(0).normal(size=(3, 5, 2)).astype(np.float32)
    for x, rate, most in [(clips, 8000.5, 2), (clips[..., 0], 0.1, 1), (clips, 0.0, 1)]:
        assert_agrees("AudioSummaryV2", "tag", x, rate, max_outputs=most)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.uint8])
@pytest.mark.parametrize("channels", [1, 3, 4])
def test_image_summaries(dtype, channels):
    def decoded(data):
        entries = tf.compat.v1.Summary.FromString(np.array(data, object).item()).value
        return [
            (x.tag, tf.io.decode_png(x.image.encoded_image_string).numpy().tolist())
            for x in entries
        ]

    images = np.random.default_rng(0).uniform(0, 9, size=(4, 3, 2, channels)).astype(dtype)
    if dtype is not np.uint8:
        images[0] -= 5
        images[1, 0, 0, 0] = np.nan
        images[2] = 0
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        want = np.array(session.run(tf.raw_ops.ImageSummary(tag="tag", tensor=images)), object)
    assert decoded(tl.raw_ops.ImageSummary("tag", images).numpy()) == decoded(want)
