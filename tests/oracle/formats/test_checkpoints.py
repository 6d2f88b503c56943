import numpy as np
import pytest
import tensorflow as tf

import tensorlet as tl
from tensorlet.core import dtypes
from tensorlet.formats.checkpoints import v1, v2
from tensorlet.formats.checkpoints.base import SavedValue
from tensorlet.formats.checkpoints.slices import Slice

NUMBERS = ["float16", "float32", "float64", "int8", "uint8", "int32", "int64", "complex64", "bool"]
ARRAYS = {name: np.arange(6).reshape(2, 3).astype(name) for name in NUMBERS} | {
    "scalar": np.array(2.5, np.float32),
    "empty": np.zeros((0, 3), np.float32),
    "words/слова": np.array([[b"", b"a\0"], [b"\xff" * 200, b"b"]], object),
}
TABLE = np.arange(20_000 * 2, dtype=np.float32).reshape(20_000, 2)
PARTS = {"20000 2 0,70:-": TABLE[:70], "20000 2 70,9000:-": TABLE[70:9070]}
PARTS["20000 2 9070,10930:0,2"] = TABLE[9070:]


def assert_holds_everything(read):
    for name, expected in (ARRAYS | {"table": TABLE}).items():
        found = np.asarray(read(name))
        np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("version", [1, 2])
def test_we_read_what_tensorflow_writes(tmp_path, version):
    prefix = str(tmp_path / "model")
    names = [*ARRAYS, *["table"] * len(PARTS)]
    specs = [*[""] * len(ARRAYS), *PARTS]
    values = [tf.constant(value) for value in (*ARRAYS.values(), *PARTS.values())]
    if version == 1:
        tf.raw_ops.SaveSlices(
            filename=prefix, tensor_names=names, shapes_and_slices=specs, data=values
        )
    else:
        tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=specs, tensors=values)
    assert_holds_everything(tl.train.load_checkpoint(prefix).get)


@pytest.mark.parametrize("format", [v1, v2])
def test_tensorflow_reads_what_we_write(tmp_path, format):
    values = [SavedValue(name, dtypes.of_numpy(a.dtype), a) for name, a in ARRAYS.items()]
    values += [SavedValue("table", tl.float32, a, Slice.parse(spec)) for spec, a in PARTS.items()]
    format.write(tmp_path / "model", values)

    def restore(name):
        dtype = tf.as_dtype(ARRAYS.get(name, TABLE).dtype)
        (value,) = tf.raw_ops.RestoreV2(
            prefix=str(tmp_path / "model"),
            tensor_names=[name],
            shape_and_slices=[""],
            dtypes=[dtype],
        )
        return value

    assert_holds_everything(restore)


def test_tensorflow_reads_an_index_of_many_blocks(tmp_path):
    arrays = {f"{'layer/' * 50}{i}": np.int32(i) for i in range(2000)}
    tl.train.save_checkpoint(tmp_path / "model", arrays)
    reader = tf.train.load_checkpoint(str(tmp_path / "model"))
    assert {name: reader.get_tensor(name) for name in arrays} == arrays
