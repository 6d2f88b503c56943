"""Tells what a file is from its content."""

import contextlib
import enum
import itertools
import re

from tensorlet.core.errors import DataLossError, InvalidArgumentError
from tensorlet.formats import wire
from tensorlet.formats.checkpoints.table import is_table

HEAD_BYTES = 64 << 10
_LEADING_FIELDS = 16


class Kind(enum.Enum):
    GRAPH_DEF = enum.auto()
    META_GRAPH = enum.auto()
    SAVED_MODEL = enum.auto()
    TFLITE = enum.auto()
    HDF5 = enum.auto()
    KERAS_JSON = enum.auto()
    KERAS_ARCHIVE = enum.auto()
    """`identify` takes it for any zip."""
    TFJS = enum.auto()
    CHECKPOINT = enum.auto()
    ZIP = enum.auto()
    TAR = enum.auto()
    COMPRESSED = enum.auto()


_MAGIC = {
    rb"....TFL3": Kind.TFLITE,
    rb"\x89HDF\r\n\x1a\n": Kind.HDF5,
    # A MediaPipe bundle starts with zeros, which align its members.
    rb"\x00{0,3}PK(\x03\x04|\x05\x06)": Kind.ZIP,
    rb"\x1f\x8b\x08|BZh[1-9]1AY|\xfd7zXZ\x00": Kind.COMPRESSED,
}
_TAR_MAGIC = rb".{257}ustar(\x0000|  \x00)"

# A text proto is known by its first field.
_FIRST_TEXT_FIELD = rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*+(\w+)\s*[:{<]"
_TEXT_FIELDS = {
    Kind.GRAPH_DEF: b"node library versions",
    Kind.META_GRAPH: b"meta_info_def graph_def saver_def collection_def signature_def",
    Kind.SAVED_MODEL: b"saved_model_schema_version meta_graphs",
    Kind.CHECKPOINT: b"model_checkpoint_path all_model_checkpoint_paths",
}

_TEXT_START = rb"(?:\xef\xbb\xbf)?\s*"
_BEFORE_JSON = b'\xef\xbb\xbf \t\n\r\f\v"'
_KERAS_JSON = _TEXT_START + rb'"?\{.*"class_name\\?"\s*:'
_TFJS_KEY = rb'"(modelTopology|weightsManifest)"\s*:|"(graph|layers)-model"'
_ONNX = "an ONNX model. Run it with ONNX Runtime, or load the model that it was converted from"
PYTORCH = "a PyTorch file. Run it with PyTorch, or convert it to .tflite"

# Files that people take for models, with what to do instead.
_FOREIGN = {
    rb"version https://git-lfs": "a Git LFS pointer, not the file itself. Run `git lfs pull`",
    rb"(\.\./)*\.git/annex/|/annex/objects/": "a git-annex pointer. Run `git annex get`",
    _TEXT_START + rb"(?i:<!doctype html|<html|<head|<body|<!--)": (
        "an HTML page, not a model. Download the raw file, not the page that shows it"
    ),
    _TEXT_START + rb"<(\?xml|Error>)": "an XML document, such as a failed download leaves",
    _TEXT_START + rb'\[\s*\{\s*"(paths|weights)"': (
        "a manifest of TensorFlow.js weights, without their model"
    ),
    _TEXT_START + rb'\{.*"weight_map"': (
        "a map of sharded weights, without their model. Load the architecture beside it"
    ),
    _TEXT_START + rb'[{\[]\s*["{]': "JSON text, not a model",
    _TEXT_START + rb"item\s*\{": "a label map, not a model",
    rb"\x80\x02\x8a\x0al\xfc\x9cF|\x80[\x02-\x05].*torch": PYTORCH,
    rb"\x80[\x02-\x05]": "a Python pickle, which is never loaded because it can run code",
    rb'.{4}\x00{4}\{"': "a safetensors file, which holds weights but no graph",
    rb"GGUF": "a GGUF model, which is not one of TensorFlow's formats",
    rb"LITERTLM": "a LiteRT-LM file: a language model with its tokeniser. Run it with LiteRT-LM",
    rb"\x93NUMPY": "a NumPy array, not a model",
    rb"\x89PNG|\xff\xd8\xff|GIF8": "an image, not a model",
    rb".{12}\x09.{8}\x1a\x0dbrain\.Event": "an event file. Read it with tl.summary.read_events",
    rb"\xff\xfe.\x00|\xfe\xff\x00": "UTF-16 text. Save it as UTF-8",
}


def identify(data: memoryview) -> Kind | None:
    head = bytes(data[:HEAD_BYTES])
    for magic, kind in _MAGIC.items():
        if re.match(magic, head, re.DOTALL):
            return kind
    if is_table(data):
        return Kind.CHECKPOINT
    if head[257:262] == b"ustar" and re.match(_TAR_MAGIC, head, re.DOTALL):
        return Kind.TAR
    # Compiling the patterns for JSON would be a twentieth of a small model's start.
    if head.lstrip(_BEFORE_JSON).startswith(b"{"):
        if re.match(_TEXT_START + rb"\{", head) and re.search(_TFJS_KEY, data):
            return Kind.TFJS
        if re.match(_KERAS_JSON, head, re.DOTALL):
            return Kind.KERAS_JSON
    return _binary_proto_kind(data) or text_proto_kind(data)


def text_proto_kind(data: memoryview) -> Kind | None:
    first = re.match(_FIRST_TEXT_FIELD, data[:HEAD_BYTES])
    kinds = (kind for kind, names in _TEXT_FIELDS.items() if first and first[1] in names.split())
    return next(kinds, None)


def is_text_proto(data: memoryview) -> bool:
    return _binary_proto_kind(data) is None and text_proto_kind(data) is not None


def _leading_fields(data: memoryview) -> dict[int, memoryview]:
    """The first content under each tag, as far as the data looks like a message."""
    found: dict[int, memoryview] = {}
    with contextlib.suppress(InvalidArgumentError):
        fields = wire.fields(data, may_be_cut=True)
        for tag, _, start, end in itertools.islice(fields, _LEADING_FIELDS):
            found.setdefault(tag, data[start:end])
    return found


def _binary_proto_kind(data: memoryview) -> Kind | None:
    fields = _leading_fields(data)
    first, second = fields.get(wire.tag(1)), fields.get(wire.tag(2))
    if first is not None and _is_node(first):
        return Kind.GRAPH_DEF
    if second is not None and _is_graph(second):
        return Kind.META_GRAPH
    if first is not None and _is_meta_info(first):
        return Kind.META_GRAPH
    if second is not None and first is None and not _is_onnx(fields):
        version = fields.get(wire.tag(1, wire.VARINT))
        if version == b"\1" or _is_graph(_leading_fields(second).get(wire.tag(2))):
            return Kind.SAVED_MODEL
    return None


def _is_node(data: memoryview) -> bool:
    op = _leading_fields(data).get(wire.tag(2))
    return op is not None and re.fullmatch(rb"\w[^\x00-\x1f]*", op) is not None


def _is_graph(data: memoryview | None) -> bool:
    node = None if data is None else _leading_fields(data).get(wire.tag(1))
    return node is not None and _is_node(node)


def _is_meta_info(data: memoryview) -> bool:
    """Its list of ops shows a meta graph that is cut off before its nodes."""
    op_list = _leading_fields(data).get(wire.tag(2))
    op = None if op_list is None else _leading_fields(op_list).get(wire.tag(1))
    name = None if op is None else _leading_fields(op).get(wire.tag(1))
    return name is not None and re.fullmatch(rb"[A-Z_]\w*", name) is not None


def _is_onnx(fields: dict[int, memoryview]) -> bool:
    """An IR version, and a graph or an operator set."""
    return wire.tag(1, wire.VARINT) in fields and (wire.tag(7) in fields or wire.tag(8) in fields)


def describe_foreign(data: memoryview) -> str | None:
    """What a file that is not a model is, and what to do about it, if that can be told."""
    head = bytes(data[:HEAD_BYTES])
    for pattern, description in _FOREIGN.items():
        if re.match(pattern, head, re.DOTALL):
            return description
    return _ONNX if head[:1] == b"\x08" and _is_onnx(_leading_fields(data)) else None


def refusal(name: object, data: memoryview) -> DataLossError | InvalidArgumentError:
    """The error for a file that `identify` does not know."""
    if not data:
        return DataLossError(f"{name} is empty")
    description = describe_foreign(data)
    if description is not None:
        return InvalidArgumentError(f"{name} is {description}.")
    return InvalidArgumentError(
        f"{name} is not a SavedModel, a GraphDef, a .meta file, a .tflite, a Keras or a"
        f" TensorFlow.js model, or else is damaged or cut off: it has {len(data)} bytes and starts"
        f" with {bytes(data[:16])!r}"
    )
