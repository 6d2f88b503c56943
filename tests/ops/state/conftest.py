import pytest

import tensorlet as tl


@pytest.fixture
def session():
    """A session on an empty graph, which is the default one."""
    with tl.Graph().as_default() as graph, tl.Session(graph, engine="reference") as opened:
        yield opened
