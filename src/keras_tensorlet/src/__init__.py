"""What Keras takes as `keras.src.backend`."""

import os

from keras.src.backend import config
from keras.src.backend.common.name_scope import name_scope

from keras_tensorlet.src import ops, random, rnn, stand_in
from keras_tensorlet.src.ops.core import compute_output_spec
from keras_tensorlet.src.variable import Variable
from tensorlet import device as device_scope

__all__ = [
    "IS_THREAD_SAFE",
    "SUPPORTS_COMPLEX_DTYPES",
    "SUPPORTS_GRADIENT",
    "SUPPORTS_RAGGED_TENSORS",
    "SUPPORTS_SPARSE_TENSORS",
    "Variable",
    "compute_output_spec",
    "device_scope",
    "distribution_lib",
    "name_scope",
    "ops",
    "random",
    "rnn",
]

# True would have Keras start threads for callbacks, to wait for logs that are ready already.
IS_THREAD_SAFE = False
SUPPORTS_COMPLEX_DTYPES = True
SUPPORTS_GRADIENT = True
SUPPORTS_RAGGED_TENSORS = False
SUPPORTS_SPARSE_TENSORS = False

distribution_lib = None

# On TensorFlow, int64 and float64 tensors keep their width. Keras lets only the back ends in its
# own list do that, and would round a float64 model to float32.
config._X64_BACKENDS |= {"tensorlet"}
config.set_x64_mode(os.environ.get("KERAS_X64_MODE") or "explicit_x64")

stand_in.for_missing_tensorflow()
