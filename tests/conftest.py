import os

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.support")


@pytest.fixture(scope="session", autouse=True)
def private_code_cache(tmp_path_factory):
    """Keeps tests out of the user's cache."""
    os.environ["TENSORLET_CACHE_DIR"] = str(tmp_path_factory.mktemp("code-cache"))
