import pytest

import tensorlet.compat


@pytest.fixture
def keras():
    return tensorlet.compat.keras
