"""The plain graph of a SavedModel, which runs its objects' functions in a session."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tensorlet.autodiff.calls import apply_function
from tensorlet.compat._objects import checkpoints, tracking
from tensorlet.core import dispatch, dtypes
from tensorlet.core.dispatch import raw
from tensorlet.eager.tensor import Tensor
from tensorlet.eager.variable import Variable
from tensorlet.formats import saved_model_names as names
from tensorlet.formats.tensor_proto import encode_shape
from tensorlet.graph.exporting import with_callees
from tensorlet.graph.function import Function
from tensorlet.graph.graph import Graph
from tensorlet.graph.tracing import fresh_name
from tensorlet.models.graph_files import OBJECT_GRAPH_KEY
from tensorlet.models.objects import kinds, structures
from tensorlet.models.objects.composites import CompositeSpec
from tensorlet.models.objects.functions import ConcreteFunction
from tensorlet.models.objects.structures import TensorSpec
from tensorlet.models.saving import require_tensorflow_ops
from tensorlet.models.signature_defs import INIT_SIGNATURE


def _node_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_./]", "_", text.removesuffix(":0")).lstrip("_/") or "unnamed"


class ServingGraph:
    def __init__(self, objects: tracking.ObjectList, bound: Mapping[int, Sequence[int]]) -> None:
        """`bound` has, by the id of each concrete function, the objects that it captures."""
        self.objects = objects
        self.assets: dict[int, tuple[str, Path]] = {}
        """The name in the folder and the present path, by the number of the object."""
        self._bound = bound
        self._graph = Graph()
        self._functions: dict[int, Function] = {}
        self._tensors: dict[int, Any] = {}
        self._asset_feeds: dict[int, Any] = {}
        self._setup: list[Any] = []
        with self._graph.as_default():
            for index, item in enumerate(objects.objects):
                if isinstance(item, kinds.Asset):
                    self._add_asset(index, Path(os.fsdecode(item.asset_path.array.item())))

    def function(self, concrete: ConcreteFunction) -> Function:
        if id(concrete) not in self._functions:
            stem = re.sub(r"[^A-Za-z0-9_]", "_", concrete.name)
            function = Function(fresh_name(f"__inference_{stem}"), concrete.trace.body)
            self._functions[id(concrete)] = function
        return self._functions[id(concrete)]

    def tensor(self, index: int) -> Any:
        """What a function is given for an object that it captures."""
        if index not in self._tensors:
            item = self.objects.objects[index]
            with self._graph.as_default():
                if isinstance(item, Variable):
                    self._tensors[index] = self._variable(item.name, item.dtype, item.shape)
                elif isinstance(item, Tensor):
                    self._tensors[index] = self._graph.constant(item.array, item.dtype)
                else:
                    self._tensors[index] = self._run_step(index, "_create_resource").outputs[0]
        return self._tensors[index]

    def _variable(self, name: str, dtype: Any, shape: Any) -> Any:
        name = self._graph.unique_name(_node_name(name))
        return raw.VarHandleOp(dtype=dtype, shape=shape, shared_name=name, name=name)

    def _add_asset(self, index: int, path: Path) -> None:
        """A loader feeds the path only to the init op, so a variable keeps it for later runs."""
        name, taken = path.name, dict(self.assets.values())
        while taken.get(name, path) != path:
            name = f"{name}_"
        self.assets[index] = name, path
        feed = self._graph.placeholder(dtypes.string, (), name="asset_path_initializer")
        handle = self._variable("asset_path", dtypes.string, ())
        self._setup.append(raw.AssignVariableOp(handle, feed))
        self._asset_feeds[index] = feed
        self._tensors[index] = raw.ReadVariableOp(handle, dtype=dtypes.string)

    def _call(
        self, concrete: ConcreteFunction, arguments: list[Any], fed: Mapping[int, Any]
    ) -> Any:
        captured = [fed[n] if n in fed else self.tensor(n) for n in self._bound[id(concrete)]]
        return apply_function(self.function(concrete), arguments + captured)

    def _run_step(self, index: int, step: str) -> Any:
        function = self.objects.objects[self.objects.edges[index][step]]
        return self._call(function.concrete_functions[0], [], self._asset_feeds)

    def write(self, meta: Any, signatures: Mapping[str, ConcreteFunction]) -> None:
        """Fills in a MetaGraphDef."""
        with dispatch.isolated(self._graph):
            for key, concrete in signatures.items():
                self._add_signature(key, concrete, meta.signature_def[key])
            for index, edges in enumerate(self.objects.edges):
                if "_create_resource" in edges and "_initialize" in edges:
                    self._setup.append(self._run_step(index, "_initialize"))
            init = self._graph.add_operation("NoOp", control_inputs=self._setup)
            self._add_saver(meta.saver_def)
        meta.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE].name = init.name
        meta.collection_def[names.MAIN_OP_KEY].node_list.value.append(init.name)
        for index, (name, _) in self.assets.items():
            meta.asset_file_def.add(filename=name).tensor_info.name = self._asset_feeds[index].name
        meta.graph_def.CopyFrom(self._graph.as_graph_def())
        library = meta.graph_def.library
        library.Clear()
        library.function.extend(map(_with_shapes, with_callees(self._functions.values())))
        require_tensorflow_ops(meta.graph_def)

    def _add_signature(self, key: str, concrete: ConcreteFunction, definition: Any) -> None:
        definition.method_name = names.PREDICT_METHOD_NAME
        specs = dict(sorted(concrete.structured_input_signature[1].items()))
        inputs = [
            self._graph.placeholder(spec.dtype, spec.shape, name=_node_name(f"{key}_{name}"))
            for name, spec in specs.items()
        ]
        outputs = self._call(concrete, inputs, {}).outputs
        for infos, declared, tensors in (
            (definition.inputs, specs, iter(inputs)),
            (definition.outputs, concrete.structured_outputs, iter(outputs)),
        ):
            for name, spec in sorted(declared.items()):
                _write_info(spec, tensors, infos[name])

    def _add_saver(self, saver: Any) -> None:
        filename = self._graph.constant(b"model", name="saver_filename")
        keys, values, states = [], [], []
        for index, item in enumerate(self.objects.objects):
            if (state := tracking.state_of(item)) is None:
                continue
            if (table := tracking.mutable_table(item)) is not None:
                state = tracking.table_state(self.tensor(index), table)
            else:
                state = _variable_state(state, self.tensor(index), item.dtype)
            keys += [self.objects.key(index, state) + suffix for suffix in state.suffixes]
            values += state.read()
            states.append(state)
        assignments = []
        if keys:
            types = [x.dtype for x in values]
            restored = iter(raw.RestoreV2(filename, keys, [""] * len(keys), dtypes=types))
            assignments = [x.write(*[next(restored) for _ in x.suffixes]) for x in states]
        keys.append(OBJECT_GRAPH_KEY)
        values.append(self._graph.constant(checkpoints.describe(self.objects)))
        save = raw.SaveV2(filename, keys, [""] * len(keys), values)
        saved = self._graph.add_operation("Identity", [filename], control_inputs=[save])
        restore = self._graph.add_operation("NoOp", name="restore_all", control_inputs=assignments)
        saver.filename_tensor_name, saver.save_tensor_name = filename.name, saved.outputs[0].name
        saver.restore_op_name, saver.version = restore.name, saver.V2


def _variable_state(state: tracking.State, handle: Any, dtype: Any) -> tracking.State:
    return state._replace(
        read=lambda: [raw.ReadVariableOp(handle, dtype=dtype)],
        write=lambda value: raw.AssignVariableOp(handle, value),
    )


def _write_info(spec: Any, tensors: Any, info: Any) -> None:
    if isinstance(spec, CompositeSpec):
        structures.encode_type(spec, info.composite_tensor.type_spec)
        for part in spec.component_specs:
            _write_info(
                TensorSpec(part.shape, part.dtype), tensors, info.composite_tensor.components.add()
            )
    else:
        info.name, info.dtype = next(tensors).name, spec.dtype.enum
        encode_shape(spec.shape.dims, info.tensor_shape)


def _with_shapes(function: Function) -> Any:
    """Its FunctionDef, with what TensorFlow needs to know shapes and to take gradients."""
    definition = function.definition
    if "_input_shapes" not in definition.attr:
        shapes = definition.attr["_input_shapes"].list.shape
        for argument, x in zip(definition.signature.input_arg, function.body.inputs):
            encode_shape(x.spec.shape, shapes.add())
            for held in x.spec.handle or () if x.dtype is dtypes.resource else ():
                encode_shape(held.shape, argument.handle_data.add(dtype=held.dtype.enum).shape)
    return definition
