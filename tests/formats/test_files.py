import os
import tempfile

import pytest

import tensorlet as tl
from tensorlet.formats import files

CONTENT = bytes(range(256)) * (files.SMALLEST_MAPPED // 256 + 3)


@pytest.fixture
def large(tmp_path):
    (tmp_path / "large").write_bytes(CONTENT)
    return tmp_path / "large"


def test_what_was_read_outlasts_a_cut(large):
    data = files.read(large)
    assert files.mapped_file_of(data) is files.mapped_file_of(files.read(large)) is not None
    files.release_pages(data)
    os.truncate(large, 0)
    assert data == CONTENT


@pytest.mark.parametrize("new", [b"", CONTENT[::-1]], ids=["cut", "as long"])
def test_a_change_between_opening_and_reading_is_an_error(large, new):
    os.utime(large, (1, 1))
    file = files.OpenFile(large)
    assert file[-300:-1] == CONTENT[-300:-1]
    large.write_bytes(new)
    with pytest.raises(tl.errors.DataLossError, match="large was overwritten"):
        file.whole()


def test_without_room_for_a_copy_it_is_held_in_memory(large, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(large.parent / "missing"))
    data = files.read(large)
    os.truncate(large, 0)
    assert files.mapped_file_of(data) is None
    assert data.readonly
    assert data == CONTENT
