"""Each of TensorFlow and tensorlet reads the objects that the other has saved."""

import pytest
import tensorflow

import tensorlet.compat
from tests.compat import test_idioms_objects as objects

both_ways = pytest.mark.parametrize(
    ("writer", "reader"), [(tensorflow, tensorlet.compat), (tensorlet.compat, tensorflow)]
)


@both_ways
def test_a_module(writer, reader, tmp_path):
    objects.save_line(writer, tmp_path)
    objects.check_line(reader, tmp_path)


@both_ways
def test_tables_and_assets(writer, reader, tmp_path):
    objects.save_tagger(writer, tmp_path)
    objects.check_tagger(reader, tmp_path)


@both_ways
def test_a_checkpoint(writer, reader, tmp_path):
    writer.train.Checkpoint(net=objects.make_line(writer, 5.0)).save(str(tmp_path / "ckpt"))
    line = objects.make_line(reader)
    path = reader.train.latest_checkpoint(str(tmp_path))
    reader.train.Checkpoint(net=line).restore(path).assert_consumed()
    assert line.slope.numpy() == 5
