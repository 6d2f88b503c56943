"""The archive has models, inputs, and jobs that release 0.1.0 ran with two rows to a part.

Each was interrupted before its third part.
"""

import os
import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from tests.support.batch import faults, run_batch

ARCHIVE = Path(__file__).parents[1] / "data/first_release_jobs.zip"
INPUT_TIME = 1_700_000_000


@pytest.mark.parametrize(
    ("model", "source", "kind", "kept"),
    [
        ("line.pb", "plain.csv", "parquet", [0, 1]),
        ("line.pb", "plain.csv", "csv", [0, 1]),
        ("line.pb", "plain.jsonl", "jsonl", [0, 1]),
        ("line.pb", "plain.parquet", "parquet", [0, 1]),
        ("line.pb", "plain.tfrecord", "parquet", [0, 1]),
        ("line.pb", "codes.csv", "parquet", []),
        ("line.pb", "commas.csv", "parquet", [0]),
        ("line.pb", "hive", "csv", []),
        ("sum.h5", "plain.csv", "parquet", []),
    ],
)
def test_an_unfinished_job_ends_as_a_new_one_would(tmp_path, model, source, kind, kept):
    with zipfile.ZipFile(ARCHIVE) as archive:
        archive.extractall(tmp_path)
    for path in tmp_path.rglob("*"):
        os.utime(path, (INPUT_TIME, INPUT_TIME))
    old, new = tmp_path / f"{model}-{source}-{kind}", tmp_path / "new"
    for folder in old, new:
        arguments = [tmp_path / model, tmp_path / source, folder, "--format", kind]
        assert run_batch(*arguments, "--part-rows", 2) == 0
    parts = sorted(old.glob("part-*"))
    assert [at for at, part in enumerate(parts) if part.stat().st_mtime == INPUT_TIME] == kept
    assert list(map(content, parts)) == list(map(content, sorted(new.glob("part-*"))))
    assert [x | {"file": ""} for x in faults(old)] == [x | {"file": ""} for x in faults(new)]
    assert {x.name for x in old.iterdir()} == {x.name for x in new.iterdir()}


def content(part):
    return repr(pq.read_table(part).to_pydict()) if part.suffix == ".parquet" else part.read_bytes()
