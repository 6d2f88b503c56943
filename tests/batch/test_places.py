import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

from tests.support.batch import results, run_batch, write_line
from tests.support.model_files import DIGITS

MOCK = """
import sys
from moto.server import ThreadedMotoServer
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(server.get_host_and_port()[1], flush=True)
sys.stdin.read()
"""


class Bucket:
    def __init__(self, port):
        self._options = f"region=us-east-1&scheme=http&endpoint_override=127.0.0.1:{port}"
        self.system, _ = pa.fs.FileSystem.from_uri(self.uri("") + "&allow_bucket_creation=true")
        self.system.create_dir("bucket")

    def uri(self, key):
        return f"s3://name:secret@bucket/{key}?{self._options}"

    def write(self, key, data):
        with self.system.open_output_stream(f"bucket/{key}", compression=None) as stream:
            stream.write(data)

    def results(self, key):
        return pq.read_table(f"bucket/{key}", filesystem=self.system).to_pydict()


@pytest.fixture(scope="module")
def bucket():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-c", MOCK]
    with pytest.MonkeyPatch.context() as patch, subprocess.Popen(command, **pipes) as mock:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        yield Bucket(int(mock.stdout.readline()))


def test_a_job_in_a_bucket_resumes(bucket, tmp_path, capsys):
    bucket.write("rows/day=1/a.csv", b"x\n1\nbad\n2\n")
    bucket.write("rows/day=2/a.csv", b"x\n3\n")
    arguments = [write_line(tmp_path / "m.pb"), bucket.uri("rows"), bucket.uri("out/"), "-o", "y"]
    assert run_batch(*arguments) == 0
    bucket.system.delete_file("bucket/out/part-000001.parquet")
    assert run_batch(*arguments) == 0
    assert bucket.results("out") == {"x": [1, 2, 3], "day": [1, 1, 2], "y": [3, 5, 7]}
    fault = json.loads(bucket.system.open_input_file("bucket/out/_errors.jsonl").read())
    assert (fault["file"], fault["line"]) == ("s3://bucket/rows/day=1/a.csv", 3)
    said = "".join(capsys.readouterr())
    assert "has done 3 of 4 rows" in said and "secret" not in said

    part = bucket.uri("out/part-000000.parquet")
    assert run_batch(arguments[0], part, bucket.uri("out"), "--overwrite") == 1
    assert run_batch(arguments[0], part, (tmp_path / "here").as_uri()) == 0
    assert results(tmp_path / "here")["y"] == [3, 5]


def test_images_in_a_bucket(bucket, tmp_path):
    bucket.write("images/a.png", (DIGITS / "eight.png").read_bytes())
    assert run_batch(DIGITS / "digits.tflite", bucket.uri("images"), tmp_path, "--top", 1) == 0
    assert results(tmp_path)["probabilities_index"] == [8]


def test_a_bad_uri_is_named(bucket, tmp_path, capsys):
    model = write_line(tmp_path / "m.pb")
    assert run_batch(model, bucket.uri("none"), tmp_path / "out") == 1
    assert run_batch(model, "unheard://name:secret@place/a", tmp_path / "out") == 1
    said = capsys.readouterr().err
    assert "s3://bucket/none: No such" in said and "unheard://place/a" in said
    assert "secret" not in said
