"""Operators that call subgraphs, and those that keep state in variables and tables."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core import dtypes
from tensorlet.core.dispatch import raw
from tensorlet.graph.function import Function
from tensorlet.graph.operation import Operation
from tensorlet.models.tflite.node import Node, Value, required, rule, variable_name, working_dtype


def _call(
    node: Node, op_type: str, inputs: Sequence[Any], functions: Sequence[Function], **attrs: Any
) -> Any:
    is_stateful = any(function.signature.is_stateful for function in functions)
    stateless, stateful = _CALL_TYPES[op_type]
    op = node.scope.graph.add_operation(stateful if is_stateful else stateless, inputs, attrs)
    if is_stateful:
        node.scope.effects.add(op, None)
    return op.outputs


_CALL_TYPES = {
    "If": ("StatelessIf", "If"),
    "Case": ("StatelessCase", "Case"),
    "While": ("StatelessWhile", "While"),
    "Call": ("PartitionedCall", "StatefulPartitionedCall"),
}


def _arguments(values: Sequence[Value | None]) -> list[Value]:
    return required(values) if values else []


@rule("IF")
def branch(node: Node, condition: Value, *arguments: Value | None) -> Any:
    then, otherwise = map(node.scope.translation.function, node.options.values())
    inputs = [condition.scalar(), _arguments(arguments)]
    attrs = {"then_branch": then, "else_branch": otherwise, "Tout": then.output_dtypes}
    return _call(node, "If", inputs, [then, otherwise], **attrs)


@rule("STABLEHLO_CASE")
def case(node: Node, choice: Value, *arguments: Value | None) -> Any:
    branches = list(map(node.scope.translation.function, node.options["branch_subgraphs"]))
    inputs = [choice.scalar(), _arguments(arguments)]
    return _call(node, "Case", inputs, branches, branches=branches, Tout=branches[0].output_dtypes)


@rule("WHILE", "STABLEHLO_WHILE")
def loop(node: Node, *initial: Value | None) -> Any:
    cond = node.scope.translation.function(node.options["cond_subgraph"], is_condition=True)
    body = node.scope.translation.function(node.options["body_subgraph"])
    return _call(node, "While", [_arguments(initial)], [cond, body], cond=cond, body=body)


@rule("STABLEHLO_COMPOSITE")
def composite(node: Node, *arguments: Value | None) -> Any:
    function = node.scope.translation.function(node.options["decomposition_subgraph"])
    inputs = [_arguments(arguments)]
    return _call(node, "Call", inputs, [function], f=function, Tout=function.output_dtypes)


@rule("CALL_ONCE")
def call_once(node: Node) -> None:
    node.scope.translation.run_once(node.options["init_subgraph"])


def _name_resource(node: Node, name: str) -> None:
    node.scope.resource_names.update(dict.fromkeys(node.operator.outputs, name))


def _in_order(node: Node, handle: Value, op: Operation) -> Any:
    node.scope.effects.add(op, node.scope.resource_names.get(handle.index))
    return op.outputs


@rule("VAR_HANDLE")
def var_handle(node: Node) -> Any:
    name = variable_name(node.operator)
    _name_resource(node, name)
    dtype = node.scope.translation.variable_dtypes.get(name, dtypes.float32)
    return raw.VarHandleOp(shared_name=name, dtype=dtype, shape=None)


@rule("READ_VARIABLE")
def read_variable(node: Node, handle: Value) -> Any:
    return _in_order(node, handle, raw.ReadVariableOp(handle, dtype=working_dtype(node.result)).op)


@rule("ASSIGN_VARIABLE")
def assign_variable(node: Node, handle: Value, value: Value) -> Any:
    return _in_order(node, handle, raw.AssignVariableOp(handle, value))


@rule("HASHTABLE")
def hashtable(node: Node) -> Any:
    name = f"hashtable/{node.options['table_id']}"
    _name_resource(node, name)
    return raw.HashTableV2(shared_name=name, **node.attrs("key_dtype", "value_dtype"))


@rule("HASHTABLE_IMPORT")
def hashtable_import(node: Node, table: Value, keys: Value, values: Value) -> Any:
    flat = (raw.Reshape(items, [-1]) for items in (keys, values))
    return _in_order(node, table, raw.LookupTableImportV2(table, *flat))


@rule("HASHTABLE_FIND")
def hashtable_find(node: Node, table: Value, keys: Value, default: Value) -> Any:
    return _in_order(node, table, raw.LookupTableFindV2(table, keys, default.scalar()).op)


@rule("HASHTABLE_SIZE")
def hashtable_size(node: Node, table: Value) -> Any:
    (size,) = _in_order(node, table, raw.LookupTableSizeV2(table).op)
    return raw.Reshape(size, [1])
