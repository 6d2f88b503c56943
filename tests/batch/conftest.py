import pytest

from tests.support.batch import results, run_batch, write_line


@pytest.fixture
def score(tmp_path):
    """Scores a file with this name and content, by default with y = 2 x + 1."""

    def score(name, content=None, *options, model=None):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        model = model or [write_line(tmp_path / "line.pb"), "-o", "y"]
        assert run_batch(*model, tmp_path / name, tmp_path / "out", *options) == 0
        return results(tmp_path / "out")

    return score
