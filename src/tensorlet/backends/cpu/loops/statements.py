"""Walks a loop's syntax tree, and emits what Python would do."""

import ast
import builtins
import inspect
import operator
from collections.abc import Callable, Sequence
from functools import cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from tensorlet.backends.cpu.codegen.emitter import Emitter, Variable
from tensorlet.backends.cpu.codegen.values import Pointer, at_least
from tensorlet.backends.cpu.loops.functions import FUNCTIONS, converted, shape_of
from tensorlet.backends.cpu.loops.operands import (
    Block,
    Code,
    Kind,
    Number,
    Row,
    dtype_of,
    is_emitted,
    kind_of,
)
from tensorlet.core import dtypes
from tensorlet.core.errors import InternalError
from tensorlet.executable.frames import ARRAY_DATA, ARRAY_DIMS
from tensorlet.executable.loops import HEADER, ArrayKind

_ARRAY_FLAGS, _WRITABLE = 8, 0x400
"""A word of NumPy's `PyArrayObject`, and a bit of it."""
_OPERATORS: dict[Any, Callable[..., Any]] = {
    getattr(ast, node): getattr(operator, name)
    for node, name in (
        *(("Add", "add"), ("Sub", "sub"), ("Mult", "mul"), ("Div", "truediv"), ("Pow", "pow")),
        *(("FloorDiv", "floordiv"), ("Mod", "mod"), ("LShift", "lshift"), ("RShift", "rshift")),
        *(("BitAnd", "and_"), ("BitOr", "or_"), ("BitXor", "xor"), ("Invert", "invert")),
        *(("Lt", "lt"), ("LtE", "le"), ("Gt", "gt"), ("GtE", "ge"), ("Eq", "eq"), ("NotEq", "ne")),
        *(("USub", "neg"), ("Not", "not_"), ("Is", "is_"), ("IsNot", "is_not")),
    )
}


def emit_loop(k: Emitter, function: Callable[..., Any], kinds: Sequence[Any]) -> None:
    code = Code(k)
    arguments = [_argument(code, len(HEADER) + at, kind) for at, kind in enumerate(kinds)]
    result = _Inlined(code, function, arguments).run()
    k.arguments[HEADER.index("result")] = code.integer(0 if result is None else result)
    k.builder.branch(code.end)
    k.builder.position_at_end(code.end)


def _argument(code: Code, place: int, kind: Any) -> Any:
    word = code.k.arguments[place]
    if kind is int or kind is float:
        return Number(word.bitcast(dtype_of(kind)), kind)
    if not isinstance(kind, ArrayKind):
        return kind
    array = Pointer.at(word, dtypes.int64)
    lengths: list[Any] = [Pointer.at(array[ARRAY_DIMS], dtypes.int64)[i] for i in range(kind.rank)]
    if kind.width is not None:
        lengths[-1] = kind.width
    start = Pointer.at(array[ARRAY_DATA], dtypes.of_numpy(np.dtype(kind.dtype)))
    return code.value_of(Block(start, lengths, (array[_ARRAY_FLAGS] & _WRITABLE).differs(0)))


@cache
def _syntax_of(function: Callable[..., Any]) -> Any:
    return ast.parse(inspect.getsource(function)).body[0]


class _Local(NamedTuple):
    variable: Variable
    kind: Kind


class _Inlined:
    """One call of a function. A name of a number is a variable; any other is bound once."""

    def __init__(self, code: Code, function: Any, arguments: Sequence[Any]) -> None:
        self._code, self._builder, self._function = code, code.k.builder, function
        self._names: dict[Any, Any] = {}
        self._loops: list[tuple[Any, Any]] = []
        """Where `continue` and `break` go."""
        self._exit, self._result_count = None, None
        for parameter, value in zip(_syntax_of(function).args.args, arguments, strict=True):
            if isinstance(value, bool):
                self._names[parameter.arg] = value
            else:
                self._bind(parameter.arg, value)

    def run(self) -> Any:
        *body, last = _syntax_of(self._function).body
        returns_early = any(isinstance(node, ast.Return) for x in body for node in ast.walk(x))
        if isinstance(last, ast.Return) and not returns_early:
            self._statements(body)
            return self._value(last.value)
        self._exit = self._code.new_block()
        self._statements([*body, last])
        self._jump(self._exit)
        self._builder.position_at_end(self._exit)
        if self._result_count is None:
            return self._read("<result>") if "<result>" in self._names else None
        return tuple(self._read(f"<result {index}>") for index in range(self._result_count))

    def _statements(self, nodes: Sequence[Any]) -> None:
        for node in nodes:
            if self._builder.block.is_terminated:
                return
            try:
                getattr(self, f"_on_{type(node).__name__.lower()}")(node)
            except (TypeError, KeyError, AttributeError, ValueError, IndexError) as fault:
                where = f"{self._function.__name__}: `{ast.unparse(node).splitlines()[0]}`"
                raise InternalError(f"cannot compile {where}: {fault}") from fault

    def _nested(self, nodes: Sequence[Any], following: Any) -> None:
        outer = set(self._names)
        self._statements(nodes)
        self._jump(following)
        self._names = {
            name: x for name, x in self._names.items() if name in outer or isinstance(x, _Local)
        }

    def _jump(self, block: Any) -> None:
        if not self._builder.block.is_terminated:
            self._builder.branch(block)

    def _bind(self, name: str, x: Any) -> None:
        known = self._names.get(name)
        if name == "_":
            return
        if not isinstance(x, Number | int | float | np.generic):
            if name in self._names:
                raise TypeError(f"{name} is bound twice")
            self._names[name] = x
        elif known is None:
            variable = self._code.k.variable(self._code.scalar(x, kind_of(x)))
            self._names[name] = _Local(variable, kind_of(x))
        elif known.kind is kind_of(x):
            known.variable.set(self._code.scalar(x, known.kind))
        else:
            raise TypeError(f"{name} changes from {known.kind} to {kind_of(x)}")

    def _read(self, name: str) -> Any:
        if name not in self._names:
            return (vars(builtins) | self._function.__globals__)[name]
        x = self._names[name]
        return Number(x.variable.get(), x.kind) if isinstance(x, _Local) else x

    def _assign(self, target: Any, x: Any) -> None:
        if isinstance(target, ast.Tuple):
            for each, item in zip(target.elts, x, strict=True):
                self._assign(each, item)
        elif isinstance(target, ast.Name):
            self._bind(target.id, x)
        else:
            self._code.store(self._part(self._value(target.value), target.slice), x)

    def _on_assign(self, node: Any) -> None:
        x = self._value(node.value)
        for target in node.targets:
            self._assign(target, x)

    def _on_augassign(self, node: Any) -> None:
        function, target = _OPERATORS[type(node.op)], node.target
        if isinstance(target, ast.Name):
            self._bind(target.id, self._call(function, *map(self._value, (target, node.value))))
        else:
            part = self._part(self._value(target.value), target.slice)
            old = self._code.value_of(part)
            self._code.store(part, self._call(function, old, self._value(node.value)))

    def _on_expr(self, node: Any) -> None:
        self._value(node.value)

    def _on_return(self, node: Any) -> None:
        x = None if node.value is None else self._value(node.value)
        if isinstance(x, Row | Block):
            raise TypeError("only the last statement may return a row")
        if isinstance(x, tuple):
            self._result_count = len(x)  # type: ignore[assignment]
            for index, item in enumerate(x):
                self._bind(f"<result {index}>", item)
        elif x is not None:
            self._bind("<result>", x)
        self._jump(self._exit)

    def _on_continue(self, _: Any) -> None:
        self._jump(self._loops[-1][0])

    def _on_break(self, _: Any) -> None:
        self._jump(self._loops[-1][1])

    def _on_if(self, node: Any) -> None:
        test = self._value(node.test)
        if not is_emitted(test):
            self._statements(node.body if test else node.orelse)
            return
        yes, no, after = self._fork(test)
        for block, body in ((yes, node.body), (no, node.orelse)):
            self._builder.position_at_end(block)
            self._nested(body, after)
        self._builder.position_at_end(after)

    def _fork(self, test: Any) -> list[Any]:
        blocks = [self._code.new_block() for _ in range(3)]
        self._builder.cbranch(self._code.scalar(test, dtypes.bool).ir, *blocks[:2])
        return blocks

    def _on_while(self, node: Any) -> None:
        self._repeat(node, lambda: self._value(node.test), lambda: self._code.charge(1), None)

    def _on_for(self, node: Any) -> None:
        code, bounds = self._code, list(map(self._value, node.iter.args))
        if self._value(node.iter.func) is not range:
            raise TypeError("only a range can be iterated")
        start, stop, step = [*([0] if len(bounds) == 1 else []), *bounds, 1][:3]
        is_falling = not is_emitted(step) and step < 0
        start, stop, step = map(code.integer, (start, stop, step))
        code.require(step < 0 if is_falling else step > 0)
        code.charge(at_least(start - stop if is_falling else stop - start, 1))
        index = code.k.variable(start)
        self._repeat(
            node,
            lambda: Number(index.get() > stop if is_falling else index.get() < stop, dtypes.bool),
            lambda: self._assign(node.target, Number(index.get(), int)),
            lambda: index.set(index.get() + step),
        )

    def _repeat(self, node: Any, test: Any, begin: Any, advance: Any) -> None:
        if node.orelse:
            raise TypeError("a loop cannot have an else")
        head, charges = self._code.new_block(), self._code.charges
        self._jump(head)
        self._builder.position_at_end(head)
        body, after, latch = self._fork(test())
        self._builder.position_at_end(body)
        begin()
        self._loops.append((latch, after))
        self._nested(node.body, latch)
        self._loops.pop()
        self._builder.position_at_end(latch)
        if self._code.charges != charges:
            self._code.pause_if_due()
        if advance is not None:
            advance()
        self._jump(head)
        self._builder.position_at_end(after)

    def _value(self, node: Any) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return self._read(name)
            case ast.Tuple(elts=items):
                return tuple(map(self._value, items))
            case ast.Attribute(value=owner, attr=name):
                return _attribute(self._value(owner), name)
            case ast.Slice(lower=start, upper=stop, step=None):
                return slice(*(x and self._value(x) for x in (start, stop)))
            case ast.Subscript(value=owner, slice=index):
                x = self._value(owner)
                if isinstance(x, Block):
                    return self._code.value_of(self._part(x, index))
                return x[self._value(index)]
            case ast.BinOp(left=a, op=kind, right=b):
                return self._call(_OPERATORS[type(kind)], self._value(a), self._value(b))
            case ast.UnaryOp(op=kind, operand=a):
                return self._call(_OPERATORS[type(kind)], self._value(a))
            case ast.Compare(left=a, ops=[kind], comparators=[b]):
                return self._call(_OPERATORS[type(kind)], self._value(a), self._value(b))
            case ast.Compare(left=a, ops=[kind, *kinds], comparators=[b, *rest]):
                both: Any = [ast.Compare(a, [kind], [b]), ast.Compare(b, kinds, rest)]
                return self._value(ast.BoolOp(ast.And(), both))
            case ast.BoolOp(op=kind, values=[a, *rest]):
                b = ast.BoolOp(kind, rest) if rest[1:] else rest[0]
                is_and = isinstance(kind, ast.And)
                return self._choice(a, *(b, ast.Constant(not is_and))[:: 1 if is_and else -1])
            case ast.IfExp(test=test, body=a, orelse=b):
                return self._choice(test, a, b)
            case ast.Call(func=function, args=arguments, keywords=[]):
                return self._call(self._value(function), *map(self._value, arguments))
        raise TypeError(f"`{ast.unparse(node)}` is not supported")

    def _part(self, block: Block, index: Any) -> Block:
        indices = self._value(index)
        return self._code.part(block, indices if isinstance(indices, tuple) else [indices])

    def _choice(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        test = self._value(condition)
        if not is_emitted(test):
            return self._value(if_true if test else if_false)
        yes, no, after = self._fork(test)
        name = f"<choice {after.label}>"
        for block, node in ((yes, if_true), (no, if_false)):
            self._builder.position_at_end(block)
            self._bind(name, self._value(node))
            self._jump(after)
        self._builder.position_at_end(after)
        return self._read(name)

    def _call(self, function: Any, *arguments: Any) -> Any:
        if function in (operator.is_, operator.is_not) or not is_emitted(*arguments):
            return function(*arguments)
        if isinstance(function, type) and issubclass(function, np.generic):
            return converted(dtypes.of_numpy(np.dtype(function)), self._code, *arguments)
        if isinstance(function, FunctionType) and function not in FUNCTIONS:
            return _Inlined(self._code, function, arguments).run()
        return FUNCTIONS[function](self._code, *arguments)


def _attribute(x: Any, name: str) -> Any:
    if not is_emitted(x):
        return getattr(x, name)
    return {"shape": lambda: shape_of(x), "dtype": lambda: x.kind.dtype, "real": lambda: x}[name]()
