import pytest

from tests.support import c_programs


@pytest.fixture(scope="session")
def prefix(tmp_path_factory):
    return c_programs.install_or_skip(tmp_path_factory.mktemp("prefix"))


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return c_programs.write_models(tmp_path_factory.mktemp("models"))
