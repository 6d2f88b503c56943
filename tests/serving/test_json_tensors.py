import json

import numpy as np
import pytest

from tensorlet.serving.json_tensors import encode, serialize


@pytest.mark.parametrize("last", [0.5, np.nan, -np.inf])
@pytest.mark.parametrize("shape", [(), (0, 2), (6,), (2, 3)])
def test_floats_are_written_in_their_shortest_form_beside_any_other(last, shape):
    values = np.array([0.2, 1e-7, 3e38, -0.0, 7, last])[6 - int(np.prod(shape)) :].reshape(shape)
    text = serialize(encode(values.T.astype(np.float32)))
    np.testing.assert_equal(json.loads(text), values.T.tolist())


def test_text_that_is_not_unicode_is_escaped():
    assert json.loads(serialize({"error": "\udc80"})) == {"error": "\udc80"}
