"""Every fuzzer, as a function of a seed that raises if it finds a fault."""

from fuzz import files, graphs, integers, interrupts, keras_models, operators

TARGETS = {
    "graphs": graphs.check,
    "quantized": integers.products,
    "lite-engines": integers.operators,
    "interrupts": interrupts.check,
    "operators": operators.check,
    "large": operators.check_large,
    "specials": operators.check_specials,
    "tflite": files.tflite,
    "graph-def": files.graph_def,
    "saved-model": files.saved_model,
    "checkpoint": files.checkpoint,
    "keras": keras_models.check,
    "archive": files.archive,
    "records": files.records,
    "examples": files.examples,
    "media": files.media,
}

SHARES = {"graphs": 6, "quantized": 2, "operators": 2, "tflite": 2, "keras": 2}
"""Of the time, for those that get more than one share."""
