"""The `test_idioms_*` files are plain TensorFlow programs. `tests/oracle/compat` runs them again
with these fixtures standing for the real libraries."""

import pytest

import tensorlet.compat
from tensorlet.compat._keras import starting


@pytest.fixture
def tf(monkeypatch):
    monkeypatch.setattr(starting, "_is_for_keras_2", False)
    tensorlet.compat.reset_default_graph()
    return tensorlet.compat


@pytest.fixture
def keras(tf):
    return tf.keras


@pytest.fixture
def keras3(tf):
    return tf.keras
