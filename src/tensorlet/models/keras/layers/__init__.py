"""One translation for each built-in layer. Importing this package registers them all."""

from tensorlet.models.keras.layers import (  # noqa: F401
    applications,
    attention,
    audio,
    categories,
    cells,
    convolution,
    dense,
    elementwise,
    merging,
    noise,
    normalization,
    pictures,
    pooling,
    recurrent,
    reshaping,
    text,
    wrappers,
)
