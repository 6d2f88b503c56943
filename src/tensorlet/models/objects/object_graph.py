"""Restores the object graph that TensorFlow 2 saves."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.errors import DataLossError, NotFoundError, UnfedError, UnimplementedError
from tensorlet.core.resources import Cell
from tensorlet.eager.tensor import Tensor
from tensorlet.eager.variable import Variable
from tensorlet.formats import files
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.checkpoints import finding
from tensorlet.formats.meta_graph import MetaGraph
from tensorlet.formats.tensor_proto import decode_dtype, decode_shape
from tensorlet.graph.body import Body
from tensorlet.graph.importing import load_graph
from tensorlet.models import setting_up
from tensorlet.models.graph_files import path_tensor
from tensorlet.models.objects import kinds, stored_state, structures
from tensorlet.models.objects.arguments import Parameters
from tensorlet.models.objects.functions import ConcreteFunction, RestoredFunction, Trace
from tensorlet.runtime.runtime import Runtime

_LISTS = ("trackable_list_wrapper", "trackable_tuple_wrapper")
_LONGEST_LIST = 1 << 20


class ObjectGraph:
    """Makes every object first and links them afterwards, since they may form cycles."""

    def __init__(self, meta: MetaGraph, folder: Path, runtime: Runtime) -> None:
        self._meta = meta
        self._folder = folder
        self._runtime = runtime
        self._saved = meta.parse_objects()
        self._nodes = self._saved.nodes
        parsed = meta.parse_graph()
        op_list = meta.header.meta_info_def.stripped_op_list
        self._graph = load_graph(
            parsed.graph_def,
            constants=parsed.constants,
            op_list=op_list,
            parse_objects=meta.parse_objects,
        )
        self._names = {child.node_id: child.local_name for child in self._references()}
        self.objects = [self._create(index, node) for index, node in enumerate(self._nodes)]
        """By the file's node numbers. The first is the root."""
        if not self.objects or not isinstance(self.objects[0], kinds.RestoredObject):
            raise DataLossError("its object graph has no root")
        for node, parent in zip(self._nodes, self.objects):
            self._link(parent, node.children)
        self._set_up()

    def _references(self) -> list[Any]:
        """The edges, with the one that is nearest to the root last."""
        return [child for node in reversed(self._nodes) for child in node.children]

    def _create(self, index: int, node: Any) -> Any:
        name = self._names.get(index, "")
        match node.WhichOneof("kind"):
            case "variable":
                saved = node.variable
                dtype, shape = decode_dtype(saved.dtype), decode_shape(saved.shape)
                cell = Cell(saved.name or "Variable", dtype, shape)
                return Variable.of_cell(cell, f"{cell.name}:0", saved.trainable)
            case "constant":
                constant = self._graph.operation(node.constant.operation)
                if constant.type != "Const":
                    raise DataLossError(f"the constant {constant.name!r} is a {constant.type}")
                return Tensor(files.detached(constant.attrs["value"]), constant.outputs[0].dtype)
            case "asset":
                assets = self._meta.header.asset_file_def
                asset = _item(assets, node.asset.asset_file_def_index, "asset")
                path = self._folder / names.ASSETS_DIRECTORY / asset.filename
                return kinds.Asset(Tensor(path_tensor(path), dtypes.string))
            case "function":
                return self._function(name, node.function)
            case "bare_concrete_function":
                saved = node.bare_concrete_function
                make_trace = partial(self._trace, saved.concrete_function_name, self._runtime)
                parameters = Parameters.of(saved.function_spec)
                return ConcreteFunction(name, make_trace, parameters, list(saved.argument_keywords))
            case "resource":
                return kinds.Resource()
        return _container(node)

    def _function(self, name: str, saved: Any) -> RestoredFunction:
        parameters = Parameters.of(saved.function_spec)
        traces = [
            ConcreteFunction(name, partial(self._trace, trace, self._runtime), parameters)
            for trace in saved.concrete_functions
        ]
        input_signature = structures.decode(saved.function_spec.input_signature)
        return RestoredFunction(name, traces, parameters, input_signature)

    def _link(self, parent: Any, references: Sequence[Any]) -> None:
        children = {
            ref.local_name: _item(self.objects, ref.node_id, "object") for ref in references
        }
        if isinstance(parent, list):
            _fill_list(parent, children)
        elif isinstance(parent, dict):
            parent.update(children)
        elif isinstance(parent, kinds.Signatures):
            kinds.Signatures.__init__(parent, children)
        elif isinstance(parent, kinds.RestoredObject):
            vars(parent).update(children)

    def _trace(self, name: str, runtime: Runtime) -> Trace:
        saved = self._saved.concrete_functions.get(name)
        if saved is None:
            raise DataLossError(f"the trace {name!r} is missing from the file")
        match structures.decode(saved.canonicalized_input_signature):
            case [tuple() | list() as args, dict() as kwargs]:
                signature = tuple(args), kwargs
            case _:
                raise DataLossError(f"the trace {name!r} does not declare its arguments")
        body = self._body(name)
        results = structures.decode(saved.output_signature)
        captured = [self._captured(index) for index in saved.bound_inputs]
        return Trace(body, runtime, signature, results, captured)

    def _body(self, name: str) -> Body:
        if name not in self._graph.functions:
            raise DataLossError(f"the function {name!r} is missing from the file")
        return self._graph.functions[name].body

    def _captured(self, index: int) -> Tensor:
        captured = _item(self.objects, index, "object")
        for attribute in "handle", "asset_path", "resource_handle":
            if isinstance(tensor := getattr(captured, attribute, captured), Tensor):
                return tensor
        raise UnimplementedError(f"it uses {self._names.get(index)!r}, which was not restored")

    def _set_up(self) -> None:
        resources = [i for i, item in enumerate(self.objects) if isinstance(item, kinds.Resource)]
        for index in resources:
            self._run_step(index, "_create_resource")
        self._restore()
        for index in resources:
            self._run_step(index, "_initialize")

    def _run_step(self, index: int, step: str) -> None:
        """What cannot be set up should stop only the calls that need it."""
        children = {child.local_name: child.node_id for child in self._nodes[index].children}
        if step not in children:
            return
        runtime = setting_up.one_off_runtime(self._runtime)
        try:
            for name in self._nodes[children[step]].function.concrete_functions[:1]:
                if step == "_initialize":
                    self._trace(name, runtime).run([])
                    continue
                if not _is_shared_by_name(self._body(name)):
                    runtime = Runtime(engine="reference", files=runtime.files)
                self.objects[index].resource_handle = self._trace(name, runtime).run([])
        except UnfedError:
            if step == "_initialize":
                raise
            # An object that only runs an initializer has a placeholder for its handle.
        except UnimplementedError as error:
            warnings.warn(f"part of the model is left uninitialised: {error}", stacklevel=2)

    def _restore(self) -> None:
        prefix = self._folder / names.VARIABLES_DIRECTORY / names.VARIABLES_FILENAME
        if not finding.files_of(prefix):
            if any(isinstance(item, Variable) for item in self.objects):
                raise NotFoundError(f"its variables are missing: there is no {prefix}.index")
            return
        checkpoint = finding.open_prefix(prefix)
        checkpoint.contents()  # So that variables are views of a mapping.
        for index, keys in stored_state.stored_attributes(self._nodes, checkpoint).items():
            item = _item(self.objects, index, "object")
            if isinstance(item, Variable):
                stored_state.restore_variable(item.cell, keys, checkpoint)
            elif isinstance(item, kinds.Resource) and "resource_handle" in vars(item):
                stored_state.restore_table(item.resource_handle, keys, checkpoint)


def _container(node: Any) -> Any:
    identifier = node.user_object.identifier
    if identifier in _LISTS:
        return []
    if identifier == "trackable_dict_wrapper":
        return {}
    if identifier == "signature_map":
        return kinds.Signatures({})
    is_callable = any(child.local_name == "__call__" for child in node.children)
    return kinds.CallableObject() if is_callable else kinds.RestoredObject()


def _fill_list(items: list[Any], children: dict[str, Any]) -> None:
    """Items that could not be saved, such as numbers, leave gaps."""
    by_place = {int(name): child for name, child in children.items() if name.isdecimal()}
    length = max(by_place, default=-1) + 1
    if length > _LONGEST_LIST:
        raise DataLossError(f"a saved list claims to have {length} items")
    items += map(by_place.get, range(length))


def _item(items: Sequence[Any], index: int, what: str) -> Any:
    if not 0 <= index < len(items):
        raise DataLossError(f"it refers to {what} {index}, but has only {len(items)}")
    return items[index]


def _is_shared_by_name(creator: Body) -> bool:
    """Otherwise the resource is private, though its node may have the name of another's."""
    return any(
        op.attrs.get("use_node_name_sharing")
        or (op.attrs.get("shared_name") and op.type != "HashTableV2")
        for op in creator.graph.nodes
    )
