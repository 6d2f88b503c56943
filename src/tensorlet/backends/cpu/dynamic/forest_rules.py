"""The rule of a decision forest's predictions."""

from tensorlet.backends.cpu.dynamic.script import Operand
from tensorlet.backends.cpu.dynamic.translation import Translation, require, rule
from tensorlet.backends.cpu.kernels.dynamic.routine import Form
from tensorlet.core import dtypes
from tensorlet.graph.operation import Operation, Output

_MATRIX = Form(dtypes.float32, 2)


@rule("SimpleMLInferenceOpWithHandle")
def _predict(t: Translation, op: Operation, *inputs: Output) -> list[Operand]:
    from tensorlet.backends.cpu.kernels.dynamic import forests
    from tensorlet.ops.forests.inference import ForestSlot

    given, handle = t.of(*inputs[:-1]), inputs[-1].op
    require([x.rank for x in given] == [2, 2, 2, 1, 1, 1] and handle.type == "_Handle")
    require(isinstance(slot := handle.attrs["resource"].flat[0], ForestSlot))
    t.sources.append(slot)
    kinds = dtypes.int64, dtypes.string, dtypes.int32
    _, labels, words = (t.argument(Form(kind, 1), as_pairs=True) for kind in kinds)
    features = t.one(forests.gather_features, [words, *given], _MATRIX)
    operands, width = [words, labels, features, *given[3:5]], op.attrs["dense_output_dim"]
    return [t.one(forests.predict, operands, _MATRIX, width=width), labels]
