import pytest

from tests.support.serving import Server, write_model


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("versions")
    write_model(folder / "7")
    arguments = ["--name", "m", "--port", 0, "--grpc-port", 0, "--max-body", 100_000]
    with Server(folder, *arguments, "--engine", "reference") as running:
        yield running
    assert running.process.returncode == 0
    assert "Traceback" not in running.log
