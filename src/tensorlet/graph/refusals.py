"""Says why ops cannot run, and what to do about it."""

import re
from collections.abc import Iterable

from tensorlet.core import catalog
from tensorlet.core.errors import UnimplementedError, listing, printable
from tensorlet.graph.operation import Operation

_INPUT_SOURCE = (
    r"MultiDeviceIteratorGetNextFromShard"
    r"|QueueDequeue(Many|UpTo)?(V2)?|InfeedDequeue(Tuple)?|(Ordered)?(Map)?Unstage(NoKey)?"
)
_REGISTER = "tl.register_op can supply it as a NumPy function"

# The first pattern that matches the whole of an op's name gives the reason.
_TENSORFLOW_OPS = {
    r"(Eager)?PyFunc.*": "it calls Python code that is not in the file; feed its results instead",
    r".*TPU.*|Infeed.*|Outfeed.*|XlaSparse.*|AllToAll|CrossReplicaSum": (
        "it needs a TPU; export the model for CPU"
    ),
    r"_?(Collective|Nccl).*|_?(Host)?(Send|Recv)|RemoteCall": (
        "it talks to other devices or machines; export the model outside its distribution strategy"
    ),
    r".*(Dataset|Iterator|Queue|Reader|Stage|Unstage|Barrier).*": (
        "it is part of an input pipeline, and not one of the dataset ops that run"
    ),
    r"CudnnRNN.*": "it needs cuDNN; export the model with the standard recurrent layers",
}
_LIBRARIES = {
    r"Addons>.*": "TensorFlow Addons",
    r"IO>.*": "TensorFlow I/O",
    r"TFRA>.*": "TensorFlow Recommenders Addons",
    r"Scann.*": "ScaNN",
    r"SimpleML.*": "TensorFlow Decision Forests",
    r"Horovod.*": "Horovod",
    r"TRTEngineOp|.*TRTResource.*": "TensorRT",
    r"Neuron.*": "AWS Neuron",
    r"Tfq.*": "TensorFlow Quantum",
    r"(Unbounded)?(Index)?Range(En|De)code.*|EntropyEncode.*|EntropyDecode.*": (
        "TensorFlow Compression"
    ),
    r"TFText>.*|TFSentencepiece.*|Sentencepiece.*|.*Tokenize.*|CaseFoldUTF8|NormalizeUTF8.*"
    r"|RegexSplitWithOffsets|SentenceFragments.*|FastBertNormalize|ConstrainedSequence": (
        "TensorFlow Text"
    ),
    r"GatherTree|ImageProjectiveTransform|Resampler|TreePredictionsV4|GradientTrees.*": (
        "tf.contrib"
    ),
}


def reason(op_type: str) -> str:
    """Why an op that has no kernel has none."""
    is_tensorflows = op_type in catalog.names()
    for pattern, text in (_TENSORFLOW_OPS if is_tensorflows else _LIBRARIES).items():
        if re.fullmatch(pattern, op_type):
            return text if is_tensorflows else f"it belongs to {text}; {_REGISTER}"
    origin = "it has no kernel here" if is_tensorflows else "it is not one of TensorFlow's own ops"
    return f"{origin}; {_REGISTER}"


def reason_at(op: Operation) -> str:
    """A loader leaves its own reason on a node that it could not translate."""
    given = op.attrs.get("_refusal")
    if not isinstance(given, bytes):
        return reason(op.type)
    return printable(given.decode(errors="replace").removesuffix("."))


def unsupported_error(nodes: Iterable[Operation]) -> UnimplementedError:
    """One error for all the nodes of a run that have no kernel."""
    by_type: dict[str, list[Operation]] = {}
    for op in nodes:
        by_type.setdefault(op.type, []).append(op)
    lines = [f"this run needs ops that cannot run: {listing(sorted(by_type), limit=len(by_type))}"]
    to_feed = [
        f"{output.name!r} ({output.spec})"
        for op_type, ops in by_type.items()
        if re.fullmatch(_INPUT_SOURCE, op_type)
        for op in ops
        for output in op.outputs
        if output.consumers or len(op.outputs) == 1
    ]
    if to_feed:
        lines.append(f"The data comes from an input pipeline. Feed {', '.join(to_feed)} instead.")
    for op_type, ops in sorted(by_type.items()):
        places = listing((op.name for op in ops), limit=3)
        lines.append(f"{printable(op_type)} at {places}: {reason_at(ops[0])}.")
    return UnimplementedError("\n  ".join(lines))
