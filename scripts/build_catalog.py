"""Writes the op catalogue: the name, arguments and attributes of every TensorFlow op.

Run it where TensorFlow is installed: `python scripts/build_catalog.py`.
"""

from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session

TARGET = Path(__file__).parents[1] / "src/tensorlet/core/catalog.pb"

# Ops that files hold although `tf.raw_ops` omits them. The registry's other hidden ops are
# TensorFlow's test fixtures, or exist only inside a running TensorFlow.
HIDDEN_PREFIXES = ("_", "Xla")
INTERNAL_PREFIXES = ("_Mkl", "__Mkl", "_OneDnn")
HIDDEN_OPS = {
    "AudioMicrofrontend",
    "CustomAggregator",
    "HostConst",
    "KthOrderStatistic",
    "MakeUnique",
    "QuantizedConcatV2",
    "Relayout",
    "RelayoutLike",
    "StochasticCastToInt",
    "TopKUnique",
    "TopKWithUnique",
}


def belongs(name: str) -> bool:
    if name.startswith(HIDDEN_PREFIXES):
        return not name.startswith(INTERNAL_PREFIXES)
    return name in HIDDEN_OPS or hasattr(tf.raw_ops, name)


def registered_ops() -> list[op_def_pb2.OpDef]:
    buffer = pywrap_tf_session.TF_GetAllOpList()
    return list(op_def_pb2.OpList.FromString(pywrap_tf_session.TF_GetBuffer(buffer)).op)


def remove_prose(op: op_def_pb2.OpDef) -> None:
    op.ClearField("summary")
    for part in (op, *op.input_arg, *op.output_arg, *op.attr):
        part.ClearField("description")
    if op.HasField("deprecation"):
        op.deprecation.ClearField("explanation")


def main() -> None:
    ops = [op for op in registered_ops() if belongs(op.name)]
    for op in ops:
        remove_prose(op)
    catalog = op_def_pb2.OpList(op=sorted(ops, key=lambda op: op.name))
    TARGET.write_bytes(catalog.SerializeToString(deterministic=True))
    print(f"wrote {len(ops)} ops to {TARGET}")


if __name__ == "__main__":
    main()
