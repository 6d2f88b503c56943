"""The nodes of functional models that are single ops. Importing this package registers them."""

from tensorlet.models.keras.operations import of_keras, of_tensorflow  # noqa: F401
