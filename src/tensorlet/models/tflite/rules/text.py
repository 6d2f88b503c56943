"""TensorFlow Text's custom operators, which are its ops under their own names."""

from typing import Any

from tensorlet.core import registry
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.formats.tflite import custom_options
from tensorlet.models.tflite.node import Node, Value, required, rule

_OLDER_NAMES = {"TFSentencepieceTokenizeOp": "TFText>FastSentencepieceTokenize"}
"""From TFLite Support and MediaPipe, whose sentence encoders have them."""


def _add(node: Node, arguments: list[Any], **attrs: Any) -> Any:
    """The file's options hold the attrs, but for the types and counts that the tensors tell."""
    signature = registry.signature_of(_OLDER_NAMES.get(node.name, node.name))
    if len(arguments) != len(signature.inputs):
        raise InvalidArgumentError(f"it takes {len(signature.inputs)} inputs, not {len(arguments)}")
    stated = signature.attrs.keys() - signature.inferred_attrs
    if node.operator.custom_options:
        options = custom_options.read_map(node.operator.custom_options)
        attrs = {name: value for name, value in options.items() if name in stated} | attrs
    for arg, result in zip(signature.outputs, node.results):
        if arg.type_attr in stated:
            attrs[arg.type_attr] = result.dtype
    return node.scope.graph.add_operation(signature.name, arguments, attrs).outputs


@rule(
    *_OLDER_NAMES,
    "FastBertNormalize",
    "FastWordpieceTokenizeWithOffsets",
    "PhraseTokenize",
    "SentenceFragmentsV2",
    "TFText>BoiseTagsToOffsets",
    "TFText>ByteSplitByOffsets",
    "TFText>ByteSplitWithOffsets",
    "TFText>FastSentencepieceDetokenize",
    "TFText>FastSentencepieceTokenize",
    "TFText>FastWordpieceDetokenize",
    "TFText>OffsetsToBoiseTags",
    "TFText>PhraseDetokenize",
    "TFText>Utf8Binarize",
    "TFText>WhitespaceTokenizeWithOffsetsV2",
    custom=True,
)
def text_operator(node: Node, *inputs: Value | None) -> Any:
    return _add(node, required(inputs))


@rule("TFText>NgramsStringJoin", custom=True)
def ngrams(node: Node, tokens: Value, *splits: Value | None) -> Any:
    return _add(node, [tokens, required(splits) if splits else []])


@rule("TFText>RoundRobinGenerateMasks", "TFText>RoundRobinTrim", custom=True)
def round_robin(node: Node, budget: Value, *inputs: Value | None) -> Any:
    count = len(inputs) // 2
    return _add(node, [budget, required(inputs[:count]), required(inputs[count:])])


@rule("RaggedTensorToTensor", custom=True)
def ragged_to_tensor(
    node: Node, shape: Value, values: Value, default: Value, *partitions: Value | None
) -> Any:
    with custom_options._flexbuffer(node.operator.custom_options) as root:
        names = root.AsMap["row_partition_types"].AsTypedVector
        kinds = [names[index].Value for index in range(min(len(names), len(partitions) + 1))]
    return _add(node, [shape, values, default, required(partitions)], row_partition_types=kinds)
