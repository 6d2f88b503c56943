"""The constants of the SavedModel format, under TensorFlow's names."""

from tensorlet.formats.saved_model_names import *  # noqa: F403
