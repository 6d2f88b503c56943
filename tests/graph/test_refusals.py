import pytest

import tensorlet as tl
from tensorlet.graph.refusals import reason
from tests.support.model_files import frozen_graph, output, y_at


@pytest.mark.parametrize(
    ("op_type", "words"),
    [
        ("EagerPyFunc", "Python code"),
        ("TPUReplicatedInput", "TPU"),
        ("CollectiveReduceV2", "other devices"),
        ("SqlDataset", "input pipeline"),
        ("Addons>Resampler", "TensorFlow Addons"),
        ("SentencepieceTokenizeOp", "TensorFlow Text"),
        ("SimpleMLInferenceOpWithHandle", "Decision Forests"),
        ("MyOwnOp", "tl.register_op"),
    ],
)
def test_reasons(op_type, words):
    assert words in reason(op_type)


def test_all_missing_ops_are_named_and_stop_only_runs_that_need_them():
    graph_def = frozen_graph().as_graph_def()
    graph_def.node.add(name="first", op="IO>DecodeAvro", input=["y"])
    graph_def.node.add(name="second", op="MyOwnOp", input=["first"])
    model = tl.load(graph_def)
    assert y_at(model, 2) == 5
    with pytest.raises(tl.errors.UnimplementedError, match="'IO>DecodeAvro', 'MyOwnOp'"):
        model.run({"x": [1.0]}, outputs=["second"])


def test_an_iterator_names_the_tensor_to_feed():
    graph = tl.Graph()
    element = {"output_types": [tl.float32], "output_shapes": [[None, 3]]}
    iterator = output(graph, "IteratorV2", shared_name="", container="", **element)
    output(graph, "Neg", [output(graph, "IteratorGetNext", [iterator], "batch", **element)], "y")
    model = tl.load(graph.as_graph_def())
    with pytest.raises(tl.errors.FailedPreconditionError, match="feed 'batch:0'"):
        model.run({})
    assert model.run({"batch": [[1, 2, 3]]})["y:0"].tolist() == [[-1, -2, -3]]
