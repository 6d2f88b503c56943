"""Compiles a small subset of Python to LLVM IR, so that the shim needs no C compiler.

Every value is a signed 64-bit word. Annotations and casts such as `Tensor(x)` tell which record or
array a word points to. The statements are assignment, `if`, `while`, `for` over a `range` and
`return`. Bytes are the address of a C string, and a function's name is its address.
"""

import ast
import ctypes
import inspect
from collections.abc import Callable, Sequence
from functools import cache
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from llvmlite import ir

from tensorlet.capi.shim import memory
from tensorlet.capi.shim.memory import Address, Namespace, Pointer, Record
from tensorlet.core.errors import InternalError

I64, I32, I8 = ir.IntType(64), ir.IntType(32), ir.IntType(8)
PYTHON_TABLE = "python_table"

_FOREIGN = ir.FunctionType(I64, [], var_arg=True)
"""On Linux, words are passed alike whether or not a function is variadic."""
_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.FloorDiv: "sdiv",
    ast.BitAnd: "and_",
    ast.BitOr: "or_",
    ast.LShift: "shl",
    ast.RShift: "lshr",
}
_COMPARISONS = {
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
}


class Value(NamedTuple):
    word: Any
    kind: Any = int


class Unit:
    """An LLVM module, to which functions are added as they are first named."""

    def __init__(self) -> None:
        self.module = ir.Module(context=ir.Context())
        self.python_names: list[str] = []
        """Of the slots in `PYTHON_TABLE`."""
        self._functions: dict[Callable[..., Any], Any] = {}
        self._texts: dict[bytes, Any] = {}

    def function(self, source: Callable[..., Any]) -> Any:
        if source not in self._functions:
            signature = ir.FunctionType(I64, [I64] * source.__code__.co_argcount)
            name = f"{source.__module__}.{source.__name__}"
            function = self._functions[source] = ir.Function(self.module, signature, name)
            function.linkage = "internal"
            _FunctionCompiler(self, source, function).compile()
        return self._functions[source]

    def text(self, content: bytes) -> Any:
        if content not in self._texts:
            value = ir.Constant(ir.ArrayType(I8, len(content) + 1), bytearray(content + b"\0"))
            text = ir.GlobalVariable(self.module, value.type, f"text.{len(self._texts)}")
            text.initializer, text.linkage, text.global_constant = value, "private", True
            self._texts[content] = text.ptrtoint(I64)
        return self._texts[content]

    def variable(self, name: str, size: int = 0) -> Any:
        """A global's address. Without a size, something else defines it."""
        if name not in self.module.globals:
            variable = ir.GlobalVariable(self.module, ir.ArrayType(I8, size), name)
            if size:
                variable.initializer = ir.Constant(variable.value_type, None)
                variable.linkage, variable.align = "internal", 16
        return self.module.globals[name].ptrtoint(I64)

    def define(self, name: str, words: Sequence[Any]) -> None:
        """Gives its content to a global that has been named without a size."""
        variable = self.module.globals[name]
        variable.value_type = ir.ArrayType(I64, len(words))
        variable.initializer = ir.Constant(variable.value_type, words)
        variable.linkage = "internal"


@cache
def _definitions(module: ModuleType) -> dict[str, ast.FunctionDef]:
    body = ast.parse(inspect.getsource(module)).body
    return {node.name: node for node in body if isinstance(node, ast.FunctionDef)}


class _FunctionCompiler:
    def __init__(self, unit: Unit, source: Callable[..., Any], function: Any) -> None:
        self._unit, self._source, self._function = unit, source, function
        self._entry = ir.IRBuilder(function.append_basic_block())
        self._first = function.append_basic_block()
        self._builder = ir.IRBuilder(self._first)
        self._locals: dict[str, Value] = {}

    def compile(self) -> None:
        source = self._source
        node = _definitions(inspect.getmodule(source))[source.__name__]
        for parameter, argument in zip(node.args.args, self._function.args):
            self._bind(parameter.arg, Value(argument, source.__annotations__[parameter.arg]))
        self._statements(node.body[bool(ast.get_docstring(node)) :])
        self._builder.ret(I64(0))
        self._entry.branch(self._first)

    def _bind(self, name: str, value: Value) -> None:
        slot = self._locals[name].word if name in self._locals else self._entry.alloca(I64)
        self._locals[name] = Value(slot, value.kind)
        self._builder.store(value.word, slot)

    def _refuse(self, node: Any) -> InternalError:
        return InternalError(f"{self._source.__name__}: cannot compile `{ast.unparse(node)}`")

    def _statements(self, nodes: Sequence[ast.stmt]) -> None:
        builder = self._builder
        for node in nodes:
            match node:
                case ast.Expr(value):
                    self._value(value)
                case ast.Assign([target], value):
                    self._assign(target, self._value(value))
                case ast.AugAssign(target, operator, value):
                    self._assign(target, self._value(ast.BinOp(target, operator, value)))
                case ast.Return(value):
                    builder.ret(I64(0) if value is None else self._word(value))
                    builder.position_at_end(builder.append_basic_block())
                case ast.If(test, body, otherwise):
                    with builder.if_else(self._truth(test)) as branches:
                        for branch, statements in zip(branches, (body, otherwise)):
                            with branch:
                                self._statements(statements)
                case ast.While(test, body, []):
                    self._loop(test, body)
                case ast.For(
                    ast.Name(name) as index, ast.Call(ast.Name("range"), [stop]), body, []
                ):
                    self._bind(name, Value(I64(0)))
                    step = ast.AugAssign(index, ast.Add(), ast.Constant(1))
                    self._loop(ast.Compare(index, [ast.Lt()], [stop]), [*body, step])
                case _:
                    raise self._refuse(node)

    def _loop(self, test: ast.expr, body: Sequence[ast.stmt]) -> None:
        builder = self._builder
        head = builder.append_basic_block()
        builder.branch(head)
        builder.position_at_end(head)
        with builder.if_then(self._truth(test)):
            self._statements(body)
            builder.branch(head)

    def _assign(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self._bind(target.id, value)
        else:
            pointer, item, _ = self._place(target)
            self._builder.store(self._builder.trunc(value.word, item), pointer)

    def _place(self, node: ast.expr) -> tuple[Any, Any, Any]:
        """The pointer to a field or an item, its LLVM type, and what it points to in turn."""
        builder = self._builder
        if not isinstance(node, ast.Attribute | ast.Subscript):
            raise self._refuse(node)
        base = self._value(node.value)
        if isinstance(node, ast.Attribute) and issubclass(base.kind, Record):
            index, kind = base.kind.FIELDS[node.attr]
            size, offset = memory.WORD, I64(memory.WORD * index)
        elif isinstance(node, ast.Subscript) and issubclass(base.kind, Pointer):
            size, kind = ctypes.sizeof(base.kind.item), int
            offset = builder.mul(self._word(node.slice), I64(size))
        else:
            raise self._refuse(node)
        item = ir.IntType(8 * size)
        return builder.inttoptr(builder.add(base.word, offset), item.as_pointer()), item, kind

    def _word(self, node: ast.expr) -> Any:
        return self._value(node).word

    def _truth(self, node: ast.expr) -> Any:
        return self._builder.icmp_signed("!=", self._word(node), I64(0))

    def _value(self, node: ast.expr) -> Value:
        builder = self._builder
        if (known := self._known(node)) is not None:
            return self._constant(known)
        match node:
            case ast.Name(name):
                return Value(builder.load(self._locals[name].word), self._locals[name].kind)
            case ast.Attribute(owner, name) if self._known(owner) is memory.python:
                return Value(self._python_symbol(name))
            case ast.Attribute(owner, name) if self._known(owner) is memory.libc:
                return Value(self._unit.variable(name))
            case ast.Attribute() | ast.Subscript():
                pointer, item, kind = self._place(node)
                widen = builder.zext if item == I8 else builder.sext
                return Value(widen(builder.load(pointer), I64), kind)
            case ast.BinOp(left, operator, right):
                apply = getattr(builder, _OPERATORS[type(operator)])
                return Value(apply(self._word(left), self._word(right)))
            case ast.Compare(left, [operator], [right]):
                sides = self._word(left), self._word(right)
                truth = builder.icmp_signed(_COMPARISONS[type(operator)], *sides)
                return Value(builder.zext(truth, I64))
            case ast.UnaryOp(ast.Not(), operand):
                return Value(builder.zext(builder.not_(self._truth(operand)), I64))
            case ast.UnaryOp(ast.USub(), operand):
                return Value(builder.neg(self._word(operand)))
            case ast.BoolOp(operator, operands):
                return self._short_circuit(isinstance(operator, ast.And), operands)
            case ast.IfExp(test):
                result = self._entry.alloca(I64)
                with builder.if_else(self._truth(test)) as branches:
                    for branch, side in zip(branches, (node.body, node.orelse)):
                        with branch:
                            builder.store(self._word(side), result)
                return Value(builder.load(result))
            case ast.Call(function, arguments, []):
                return self._call(function, [self._word(argument) for argument in arguments])
        raise self._refuse(node)

    def _short_circuit(self, is_and: bool, operands: Sequence[ast.expr]) -> Value:
        builder, result = self._builder, self._entry.alloca(I64)
        builder.store(self._word(operands[0]), result)
        for operand in operands[1:]:
            goes_on = builder.icmp_signed("!=" if is_and else "==", builder.load(result), I64(0))
            with builder.if_then(goes_on):
                builder.store(self._word(operand), result)
        return Value(builder.load(result))

    def _known(self, node: ast.expr) -> Any:
        """The Python object that a literal, a global or an attribute of a class stands for."""
        match node:
            case ast.Constant(value):
                return value
            case ast.Name(name) if name not in self._locals:
                return self._source.__globals__[name]
            case ast.Attribute(owner, name) if isinstance(self._known(owner), type):
                return getattr(self._known(owner), name)
        return None

    def _constant(self, known: Any) -> Value:
        if isinstance(known, Address) and known.symbol:
            return Value(self._unit.variable(*known.symbol), type(known))
        if isinstance(known, bytes):
            return Value(self._unit.text(known), memory.Bytes)
        if isinstance(known, FunctionType):
            return Value(self._unit.function(known).ptrtoint(I64))
        return Value(I64(int(known)))

    def _python_symbol(self, name: str) -> Any:
        names = self._unit.python_names
        if name not in names:
            names.append(name)
        slot = self._builder.add(self._unit.variable(PYTHON_TABLE), I64(8 * names.index(name)))
        return self._builder.load(self._builder.inttoptr(slot, I64.as_pointer()))

    def _call(self, node: ast.expr, words: list[Any]) -> Value:
        owner = self._known(node.value) if isinstance(node, ast.Attribute) else None
        if isinstance(node, ast.Attribute) and isinstance(owner, Namespace):
            if owner is memory.intrinsic:
                return Value(getattr(self, f"_intrinsic_{node.attr}")(*words))
            return Value(self._intrinsic_call(self._word(node), *words))
        callee = self._known(node)
        if isinstance(callee, type):
            return Value(words[0], callee)
        result = self._builder.call(self._unit.function(callee), words)
        return Value(result, callee.__annotations__["return"])

    def _intrinsic_call(self, function: Any, *words: Any) -> Any:
        return self._builder.call(self._builder.inttoptr(function, _FOREIGN.as_pointer()), words)

    def _intrinsic_call_into(self, result: Any, function: Any, *words: Any) -> Any:
        """Calls a function that returns a large struct, which it puts at `result`."""
        builder = self._builder
        signature = ir.FunctionType(ir.VoidType(), [I8.as_pointer(), *[I64] * len(words)])
        arguments = [builder.inttoptr(result, I8.as_pointer()), *words]
        callee = builder.inttoptr(function, signature.as_pointer())
        builder.call(callee, arguments, arg_attrs={0: ("sret",)})
        return result

    def _intrinsic_int32(self, word: Any) -> Any:
        """A foreign function's `int` result, whose upper half is undefined."""
        return self._builder.sext(self._builder.trunc(word, I32), I64)

    def _intrinsic_stack(self, size: Any) -> Any:
        """The address of a constant number of bytes in this call's frame."""
        space = self._entry.alloca(ir.ArrayType(I8, size.constant))
        space.align = 16
        return self._entry.ptrtoint(space, I64)

    def _intrinsic_atomic_add(self, address: Any, amount: Any) -> Any:
        """Gives the value from before."""
        pointer = self._builder.inttoptr(address, I64.as_pointer())
        return self._builder.atomic_rmw("add", pointer, amount, "acq_rel")
