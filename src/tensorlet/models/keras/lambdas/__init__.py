"""`Lambda` layers, whose bytecode is read as data and translated into ops."""

from tensorlet.models.keras.lambdas import layer  # noqa: F401  (it registers itself)
