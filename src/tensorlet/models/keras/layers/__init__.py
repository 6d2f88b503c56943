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
    images,
    merging,
    noise,
    normalization,
    optimization,
    pooling,
    recurrent,
    reshaping,
    text,
    wrappers,
)
