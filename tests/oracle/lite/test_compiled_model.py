import pytest

import tensorlet as tl
from tests.support.compiled_models import difference, observations

litert = pytest.importorskip("ai_edge_litert.compiled_model")


@pytest.mark.parametrize("has_signature", [True, False])
def test_a_program_sees_what_it_does_in_litert(has_signature):
    content = difference(has_signature=has_signature)
    ours, theirs = (observations(x.CompiledModel.from_buffer(content)) for x in (tl.lite, litert))
    assert ours == theirs
