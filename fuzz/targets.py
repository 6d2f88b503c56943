"""Every fuzzer, as a function of a seed that raises if it finds a fault."""

from fuzz import files, graphs, operators

TARGETS = {
    "graphs": graphs.check,
    "operators": operators.check,
    "tflite": files.tflite,
    "graph-def": files.graph_def,
    "saved-model": files.saved_model,
    "checkpoint": files.checkpoint,
    "keras": files.keras,
    "archive": files.archive,
    "records": files.records,
    "examples": files.examples,
    "media": files.media,
}
