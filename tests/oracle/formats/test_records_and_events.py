import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tensorlet as tl
from tensorlet.formats.examples import encode_example
from tensorlet.formats.records import TFRecordWriter, read_records

RECORDS = [b"", b"one", bytes(range(256)) * 9000]


@pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])
def test_records_pass_both_ways(tmp_path, compression):
    ours, theirs = str(tmp_path / "ours"), str(tmp_path / "theirs")
    for writer in TFRecordWriter(ours, compression), tf.io.TFRecordWriter(theirs, compression):
        with writer:
            for record in RECORDS:
                writer.write(record)
    assert list(read_records(theirs)) == RECORDS
    assert list(tf.data.TFRecordDataset(ours, compression).as_numpy_iterator()) == RECORDS


def test_tensorflow_parses_our_example():
    record = encode_example({"x": [1.5, 2], "n": 3, "s": "é", "none": []})
    kinds = {"x": tf.float32, "n": tf.int64, "s": tf.string, "none": tf.int64}
    spec = {name: tf.io.VarLenFeature(dtype) for name, dtype in kinds.items()}
    parsed = tf.io.parse_single_example(record, spec)
    found = {name: sparse.values.numpy().tolist() for name, sparse in parsed.items()}
    assert found == {"x": [1.5, 2], "n": [3], "s": ["é".encode()], "none": []}


def test_tensorboard_reads_our_events(tmp_path):
    with tl.summary.FileWriter(tmp_path) as writer:
        writer.add_graph(tl.proto.GraphDef(node=[{"name": "a", "op": "NoOp"}]))
        writer.scalar("loss", 0.5, 3)
        writer.histogram("weights", np.arange(100), 3)
        writer.image("image", np.ones((4, 5, 3)), 3)
        writer.text("note", "hello", 3)
    board = EventAccumulator(str(tmp_path)).Reload()
    assert board.Graph().node[0].name == "a"
    assert [(event.step, event.value) for event in board.Scalars("loss")] == [(3, 0.5)]
    assert sum(board.Histograms("weights")[0].histogram_value.bucket) == 100
    pixels = tf.io.decode_png(board.Images("image")[0].encoded_image_string)
    np.testing.assert_array_equal(pixels, np.full((4, 5, 3), 255))
    assert board.Tensors("note")[0].tensor_proto.string_val == [b"hello"]
    assert board.SummaryMetadata("note").plugin_data.plugin_name == "text"


def test_saved_model_constants_are_tensorflows():
    for name in filter(str.isupper, dir(tl.saved_model)):
        assert getattr(tl.saved_model, name) == getattr(tf.compat.v1.saved_model, name)
