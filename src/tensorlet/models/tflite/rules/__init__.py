"""One rule for each operator of a .tflite file. Importing this package registers them all."""

from tensorlet.models.tflite.rules import (  # noqa: F401
    activations,
    arithmetic,
    arrays,
    control,
    conversions,
    convolutions,
    custom,
    dense,
    images,
    lookups,
    lstm,
    mediapipe,
    recurrent,
    reductions,
    stablehlo,
    text,
)
