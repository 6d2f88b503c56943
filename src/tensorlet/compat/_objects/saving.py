"""`tf.saved_model.save`.

The file describes a model twice. Its object graph is for `tf.saved_model.load`. Its plain graph,
with signatures, a saver and an init op, is for servers and sessions.
"""

import inspect
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorlet.compat import _functions, _namespaces
from tensorlet.compat._objects import checkpoints, signatures, tracking
from tensorlet.compat._objects.serving_graph import ServingGraph
from tensorlet.core import dispatch, dtypes, proto
from tensorlet.core.dispatch import convert
from tensorlet.core.errors import Error, InvalidValueError, UnimplementedError
from tensorlet.core.resources import Cell
from tensorlet.eager.tensor import Tensor
from tensorlet.eager.variable import Variable
from tensorlet.formats import files
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.tensor_proto import encode_shape
from tensorlet.models import saving
from tensorlet.models.objects import kinds, structures
from tensorlet.models.objects.arguments import Parameters
from tensorlet.models.objects.functions import ConcreteFunction, RestoredFunction
from tensorlet.models.objects.structures import TensorSpec

_FUNCTIONS = (_functions.Function, RestoredFunction, ConcreteFunction)
_IDENTIFIERS = (
    (kinds.Signatures, "signature_map"),
    (Mapping, "trackable_dict_wrapper"),
    (list, "trackable_list_wrapper"),
    (tuple, "trackable_tuple_wrapper"),
    (object, "_generic_user_object"),
)


class Asset(kinds.Asset):
    """A file that is copied into a SavedModel. Ops take it for the file's path."""

    def __init__(self, path: Any) -> None:
        with dispatch.isolated(None):
            path = os.fspath(path) if isinstance(path, os.PathLike) else path
            super().__init__(convert(path, dtypes.string))


def _is_saved(value: Any) -> bool:
    is_iterator = isinstance(value, tracking.OwnedIterator)
    return isinstance(value, _FUNCTIONS) or (tracking.is_trackable(value) and not is_iterator)


def _children(value: Any) -> dict[str, Any]:
    found = tracking.children(value, _is_saved)
    if tracking.has_attributes(value):
        for name in dir(type(value)):
            if isinstance(inspect.getattr_static(type(value), name, None), _functions.Function):
                found.setdefault(name, getattr(value, name))
    return {k: x for k, x in found.items() if not k.startswith(_functions.BOUND_PREFIX)}


def _traces_of(value: Any) -> list[ConcreteFunction]:
    """Those whose arguments a file can describe."""
    if isinstance(value, ConcreteFunction):
        return [value]
    has_traces = isinstance(value, _functions.Function | RestoredFunction)
    found = value.concrete_functions if has_traces else []
    return [item for item in found if structures.can_encode(item.trace.signature)]


def _table_functions(table: Any) -> dict[str, ConcreteFunction]:
    """TensorFlow's loader restores a mutable table through such a pair."""
    state: Any = tracking.state_of(table)

    def save(checkpoint_key: Any) -> list[dict[str, Any]]:
        pairs = zip(state.suffixes, state.read())
        return [{"name": checkpoint_key + end, "slice_spec": "", "tensor": x} for end, x in pairs]

    def restore(keys: Any, values: Any) -> int:
        state.write(keys, values)
        return 1

    specs = [TensorSpec(None, x.dtype) for x in state.read()]
    return {
        "_save": _functions.Function(save).get_concrete_function(TensorSpec((), dtypes.string)),
        "_restore": _functions.Function(restore).get_concrete_function(*specs),
    }


class _Export:
    """All the objects of a file, with the traces of their functions and what those capture."""

    def __init__(self, root: Any, served: Any) -> None:
        self._root, self._served = root, served
        # Tracing may create variables, so the objects are listed once before it and once after.
        first = tracking.ObjectList(root, _children)
        for path, item in zip(first.paths, first.objects):
            try:
                _traces_of(item)
            except Error as error:
                raise error.within(f"the function {path!r} cannot be saved") from None
        self.objects = tracking.ObjectList(root, self._children)
        self._owners = {_capture_key(x): index for index, x in enumerate(self.objects.objects)}
        self.traces = {
            id(trace): trace for item in self.objects.objects for trace in _traces_of(item)
        }
        self.bound = {
            key: list(map(self._owner_of, trace.trace.captured))
            for key, trace in self.traces.items()
        }

    def _children(self, value: Any) -> dict[str, Any]:
        found = _children(value)
        if tracking.mutable_table(value) is not None:
            found |= _table_functions(value)
        return found | {"signatures": self._served} if value is self._root else found

    def _owner_of(self, tensor: Tensor) -> int:
        """The number of the object that a captured tensor stands for."""
        if (key := _capture_key(tensor)) in self._owners:
            return self._owners[key]
        held = tensor.array.flat[0] if tensor.dtype.kind == "handle" else None
        if held is not None and not isinstance(held, Cell):
            what = _UNSAVED.get(
                type(held).__name__, f"a {type(held).__name__} that is no attribute"
            )
            raise UnimplementedError(f"a function cannot be saved, since it uses {what}")
        name = f"_captured_{len(self.objects.objects)}"
        number = self.objects.add(tensor if held is None else Variable.of_cell(held), name)
        self.objects.edges[0][name] = self._owners[key] = number
        return number


_UNSAVED = {"PythonFunction": "Python code, through tf.py_function or the like"}


def _capture_key(value: Any) -> int:
    """Equal for an object and for the tensors by which functions use it."""
    if isinstance(value, Variable):
        return id(value.cell)
    if tracking.has_attributes(value):
        value = vars(value).get("resource_handle", vars(value).get("asset_path", value))
    is_handle = isinstance(value, Tensor) and value.dtype is dtypes.resource
    return id(value.array.item() if is_handle else value)


def _write_spec(function: Any, message: Any) -> None:
    parameters: Parameters = function.parameters
    defaults = {k: x for k, x in parameters.defaults.items() if structures.can_encode(x)}
    trailing = [defaults.get(name) for name in parameters.positional if name in parameters.defaults]
    by_keyword = {name: defaults[name] for name in parameters.keyword_only if name in defaults}
    spec = inspect.FullArgSpec(
        list(parameters.positional),
        "args" if parameters.takes_more_args else None,
        "kwargs" if parameters.takes_more_kwargs else None,
        tuple(trailing) or None,
        list(parameters.keyword_only),
        by_keyword or None,
        {},
    )
    structures.encode(spec, message.fullargspec)
    structures.encode(getattr(function, "input_signature", None), message.input_signature)


def _write_object(item: Any, node: Any, graph: ServingGraph, index: int) -> None:
    if isinstance(item, Variable):
        saved = node.variable
        saved.dtype, saved.trainable = item.dtype.enum, item.trainable
        saved.name = item.name.removesuffix(":0")
        encode_shape(item.spec.shape, saved.shape)
    elif isinstance(item, Tensor):
        node.constant.operation = graph.tensor(index).op.name
    elif isinstance(item, kinds.Asset):
        node.asset.asset_file_def_index = list(graph.assets).index(index)
    elif isinstance(item, ConcreteFunction):
        saved = node.bare_concrete_function
        saved.concrete_function_name = graph.function(item).name
        saved.argument_keywords.extend(signatures.keywords_of(item))
        count = len(saved.argument_keywords)
        saved.allowed_positional_arguments = (
            count if item.parameters.positional or count == 1 else 0
        )
        _write_spec(item, saved.function_spec)
    elif isinstance(item, _FUNCTIONS):
        node.function.concrete_functions.extend(graph.function(x).name for x in _traces_of(item))
        _write_spec(item, node.function.function_spec)
    elif "_create_resource" in (edges := graph.objects.edges[index]):
        node.resource.SetInParent()
        if "_restore" in edges:
            pair = node.saveable_objects[tracking.TABLE]
            pair.save_function, pair.restore_function = edges["_save"], edges["_restore"]
    else:
        saved = node.user_object
        saved.identifier = next(name for kind, name in _IDENTIFIERS if isinstance(item, kind))
        saved.version.producer = saved.version.min_consumer = 1


def save(obj: Any, export_dir: Any, signatures: Any = None, options: Any = None) -> None:
    """Writes an object with its variables, tables, assets and `tf.function`s as a SavedModel."""
    if not tracking.has_attributes(obj):
        raise InvalidValueError(
            f"a SavedModel is made of a tf.Module or a Keras layer, not {obj!r}"
        )
    with dispatch.isolated(None):
        _save(obj, files.as_path(export_dir), signatures)


def _save(root: Any, folder: Path, given: Any) -> None:
    served = signatures.collect(root, _children(root), given)
    export = _Export(root, served)
    graph = ServingGraph(export.objects, export.bound)
    meta = proto.MetaGraphDef()
    described = meta.object_graph_def
    for index, (item, edges) in enumerate(zip(export.objects.objects, export.objects.edges)):
        node = described.nodes.add(
            children=[{"local_name": k, "node_id": n} for k, n in edges.items()]
        )
        _write_object(item, node, graph, index)
    for key, concrete in export.traces.items():
        saved = described.concrete_functions[graph.function(concrete).name]
        saved.bound_inputs.extend(export.bound[key])
        structures.encode(concrete.trace.signature, saved.canonicalized_input_signature)
        structures.encode(concrete.trace.results, saved.output_signature)
    graph.write(meta, served)
    meta.meta_info_def.tags.append(names.SERVING)
    meta.meta_info_def.tensorflow_version = _namespaces.VERSION
    assets = {
        f"{names.ASSETS_DIRECTORY}/{name}": files.read(path) for name, path in graph.assets.values()
    }
    with saving.writing(folder, meta, assets) as prefix:
        checkpoints.write(export.objects, prefix)
