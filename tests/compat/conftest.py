"""The `test_idioms_*` files are plain TensorFlow programs. `tests/oracle/compat` runs them again
with these fixtures standing for the real libraries."""

import pytest

import tensorlet.compat


@pytest.fixture
def tf():
    tensorlet.compat.reset_default_graph()
    return tensorlet.compat


@pytest.fixture
def keras(tf):
    return tf.keras


@pytest.fixture
def keras3(tf):
    return tf.keras
