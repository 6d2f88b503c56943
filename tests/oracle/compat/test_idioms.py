"""The programs that test `tensorlet.compat` pass on TensorFlow too, word for word."""

import keras as real_keras3
import pytest
import tensorflow
import tf_keras

from tests.compat.test_idioms_keras import *  # noqa: F403
from tests.compat.test_idioms_objects import *  # noqa: F403
from tests.compat.test_idioms_v1 import *  # noqa: F403
from tests.compat.test_idioms_v2 import *  # noqa: F403


@pytest.fixture
def tf():
    return tensorflow


@pytest.fixture
def keras():
    return tf_keras


@pytest.fixture
def keras3():
    return real_keras3
