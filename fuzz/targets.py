"""Every fuzzer, as a function of a seed that raises if it finds a fault."""

from fuzz import (
    calls,
    disguises,
    files,
    graphs,
    integers,
    interrupts,
    keras_models,
    lambdas,
    lengths,
    operators,
    stablehlo,
    text,
    tfjs,
)

TARGETS = {
    "graphs": graphs.check,
    "disguises": disguises.check,
    "lengths": lengths.check,
    "quantized": integers.products,
    "lite-engines": integers.operators,
    "text": text.check,
    "interrupts": interrupts.check,
    "operators": operators.check,
    "extremes": calls.check_extremes,
    "large": calls.check_large,
    "hollow": calls.check_hollow,
    "specials": calls.check_specials,
    "tflite": files.tflite,
    "graph-def": files.graph_def,
    "saved-model": files.saved_model,
    "checkpoint": files.checkpoint,
    "keras": keras_models.check,
    "lambdas": lambdas.check,
    "keras-compressed": keras_models.compressed,
    "tfjs": tfjs.check,
    "stablehlo": stablehlo.check,
    "archive": files.archive,
    "bundle": files.bundle,
    "records": files.records,
    "examples": files.examples,
    "media": files.media,
}

SHARES = {
    "graphs": 6,
    "disguises": 3,
    "lengths": 3,
    "text": 4,
    "quantized": 2,
    "extremes": 2,
    "tflite": 2,
    "keras": 2,
}
"""Of the time, for those that get more than one share."""
