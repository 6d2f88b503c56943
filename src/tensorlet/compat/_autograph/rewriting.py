"""Rewrites a function's syntax tree so that its control flow calls `statements`.

Each block becomes a nested function that shares the outer one's variables:

    if x > 0:            def ag__1():
        y = x                nonlocal y
                             y = x
                         ag__.if_(x > 0, ag__1, ag__2, ag__.State(lambda: y, ...))

Before that, `break`, `continue` and `return` become flags that guard the statements after them.
"""

import ast
import copy
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

RUNTIME = "ag__"
FLAG = "ag__jumped"
RETURNED, RESULT = f"{FLAG}_out", "ag__result"

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda, ast.ClassDef)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_LOOPS = (ast.For, ast.While)
_TIED_TO_ITS_FRAME = (ast.Yield, ast.YieldFrom, ast.Await, ast.NamedExpr)


def _within(nodes: Iterable[ast.AST], borders: tuple[type, ...] = _SCOPES) -> Iterator[Any]:
    """The nodes and their descendants, without what is inside a border."""
    for node in nodes:
        yield node
        if not isinstance(node, borders):
            yield from _within(ast.iter_child_nodes(node), borders)


def _code(template: str, like: ast.AST, **parts: Any) -> Any:
    """The statements of `template`, with nodes or lists of statements in place of some names."""

    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> Any:
            return parts.get(node.id, node)

        def visit_Expr(self, node: ast.Expr) -> Any:
            part = parts.get(getattr(node.value, "id", ""))
            return part or [ast.Pass()] if isinstance(part, list) else self.generic_visit(node)

    tree = ast.parse(template)
    for node in ast.walk(tree):
        ast.copy_location(node, like)
    return Filler().visit(tree).body


class _Jumps:
    """Replaces the jumps of one function by flags."""

    def __init__(self) -> None:
        self._numbers = itertools.count()

    def block(self, statements: list[Any], broke: str = "", continued: str = "") -> list[Any]:
        result: list[Any] = []
        for index, statement in enumerate(statements):
            may_jump = self._may_jump(statement)
            result += self._statement(statement, broke, continued)
            if may_jump and (rest := self.block(statements[index + 1 :], broke, continued)):
                return result + self._unless([RETURNED, continued], rest)
            if may_jump:
                break
        return result

    def _may_jump(self, statement: Any) -> bool:
        outside_loops = statement.orelse if isinstance(statement, _LOOPS) else [statement]
        return any(isinstance(node, ast.Return) for node in _within([statement])) or any(
            isinstance(node, ast.Break | ast.Continue)
            for node in _within(outside_loops, _SCOPES + _LOOPS)
        )

    def _unless(self, flags: list[str], statements: list[Any]) -> list[Any]:
        template = f"if not ({' or '.join(filter(None, flags))}): BODY"
        return statements and _code(template, statements[0], BODY=statements)

    def _statement(self, node: Any, broke: str, continued: str) -> list[Any]:
        match node:
            case ast.Return(value):
                value = value or ast.Constant(None)
                return _code(f"{RESULT} = VALUE; {RETURNED} = True", node, VALUE=value)
            case ast.Break():
                return _code(f"{broke} = {continued} = True", node)
            case ast.Continue():
                return _code(f"{continued} = True", node)
            case ast.For() | ast.While():
                return self._loop(node, broke, continued)
            case _ if isinstance(node, _SCOPES):
                return [node]
        for part in node, *getattr(node, "handlers", ()), *getattr(node, "cases", ()):
            for field in "body", "orelse", "finalbody":
                if statements := getattr(part, field, None):
                    setattr(part, field, self.block(statements, broke, continued))
        if isinstance(node, ast.Try):
            node.orelse = self._unless([RETURNED, continued], node.orelse)
        return [node]

    def _loop(self, node: Any, outer_broke: str, outer_continued: str) -> list[Any]:
        otherwise, node.orelse = self.block(node.orelse, outer_broke, outer_continued), []
        if not any(map(self._may_jump, node.body)):
            node.body = self.block(node.body)
            return [node, *otherwise]
        broke, continued = (f"{FLAG}{next(self._numbers)}" for _ in range(2))
        node.body = _code(f"{continued} = False", node) + self.block(node.body, broke, continued)
        node.proceeds = _code(f"not ({RETURNED} or {broke})", node)[0].value
        start = _code(f"{broke} = False", node)
        return [*start, node, *self._unless([RETURNED, broke], otherwise)]


def _assigned(statements: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in _within(statements, _SCOPES + _COMPREHENSIONS):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(name := getattr(node, "name", None) or getattr(node, "rest", None), str):
            names.add(name)
    return names


def _reads(nodes: Iterable[ast.AST]) -> list[str]:
    found = []
    for node in _within(nodes, ()):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
            found.append(node.id)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            found.append(node.target.id)
    return found


def _set_before_use(statements: list[Any]) -> set[str]:
    """The names whose values from before these statements are sure not to be read in them."""
    read: set[str] = set()
    fresh: set[str] = set()
    for statement in statements:
        if isinstance(statement, ast.With):
            read.update(_reads(statement.items))
            fresh |= (_assigned(statement.items) | _set_before_use(statement.body)) - read
        read.update(_reads([statement]))
        if isinstance(statement, ast.Assign):
            fresh |= _assigned([statement]) - read
    return fresh


def _is_fixed_path(node: Any, assigned: set[str]) -> bool:
    """Whether this is like `a.b["c"]`, and means one place throughout a block."""
    if isinstance(node, ast.Subscript) and not _is_fixed_path(node.slice, assigned):
        return False
    if isinstance(node, ast.Attribute | ast.Subscript):
        return _is_fixed_path(node.value, assigned)
    return isinstance(node, ast.Constant) or (
        isinstance(node, ast.Name) and node.id not in assigned
    )


class _Blocks(ast.NodeTransformer):
    """Turns the blocks and the logic of one function, which has no jumps left, into calls."""

    def __init__(self, function: Any, global_names: set[str], outer_names: set[str]) -> None:
        self._globals = global_names
        self._reads = _reads([function]) + list(global_names | outer_names)
        parameters = [*function.args.posonlyargs, *function.args.args]
        self._self = parameters[0].arg if parameters else None
        self._numbers = itertools.count()

    def block(self, statements: list[Any]) -> list[Any]:
        return self.generic_visit(ast.Module(statements, [])).body  # type: ignore[attr-defined]

    def _function(self, statements: list[Any], like: Any, parameter: str = "") -> tuple[str, Any]:
        name, assigned = f"{RUNTIME}{next(self._numbers)}", _assigned(statements)
        lines = [f"def {name}({parameter}):"]
        lines += [
            f" {'global' if x in self._globals else 'nonlocal'} {x}" for x in sorted(assigned)
        ]
        return name, _code("\n".join([*lines, " BODY"]), like, BODY=self.block(statements))

    def _state(self, node: Any, statements: list[Any]) -> str:
        """The source of a `State` for what these statements, which are all in `node`, assign."""
        assigned, inner_reads = _assigned(statements), _reads([node])
        live = {name for name in assigned if self._reads.count(name) > inner_reads.count(name)}
        if isinstance(node, _LOOPS):
            assigned_here = assigned - (_set_before_use(statements) - live)
        else:
            assigned_here = assigned
        places = [f"(globals, 'item', {name!r})" for name in sorted(assigned & self._globals)]
        for item in _within(statements):
            is_target = isinstance(getattr(item, "ctx", None), ast.Store)
            is_path = isinstance(item, ast.Attribute | ast.Subscript)
            if is_target and is_path and _is_fixed_path(item, assigned):
                is_item = isinstance(item, ast.Subscript)
                key = ast.unparse(item.slice) if is_item else repr(item.attr)
                kind = "item" if is_item else "attr"
                places.append(f"(lambda: {ast.unparse(item.value)}, {kind!r}, {key})")
        names = "".join(f"{name}, " for name in sorted(assigned_here - self._globals))
        places_text = ", ".join(dict.fromkeys(places))
        return f"lambda: {RUNTIME}.State(lambda: ({names}), {sorted(live)}, [{places_text}])"

    def visit_If(self, node: ast.If) -> Any:
        state = self._state(node, node.body + node.orelse)
        (then, first), (otherwise, second) = (
            self._function(x, node) for x in (node.body, node.orelse)
        )
        call = f"{RUNTIME}.if_(TEST, {then}, {otherwise}, {state})"
        return first + second + _code(call, node, TEST=self.visit(node.test))

    def visit_While(self, node: Any) -> Any:
        state = self._state(node, node.body)
        name, definition = self._function(node.body, node)
        test = (
            ast.BoolOp(ast.And(), [node.proceeds, node.test])
            if hasattr(node, "proceeds")
            else node.test
        )
        call = f"{RUNTIME}.while_(lambda: TEST, {name}, {state})"
        return definition + _code(call, node, TEST=self.visit(ast.copy_location(test, node)))

    def visit_For(self, node: Any) -> Any:
        body = _code(f"TARGET = {RUNTIME}item", node, TARGET=node.target) + node.body
        state = self._state(node, body)
        name, definition = self._function(body, node, f"{RUNTIME}item")
        test = self.visit(getattr(node, "proceeds", ast.Constant(True)))
        call = f"{RUNTIME}.for_(ITEMS, lambda: TEST, {name}, {state})"
        return definition + _code(call, node, ITEMS=self.visit(node.iter), TEST=test)

    def _expression(self, template: str, like: Any, **parts: Any) -> Any:
        visited = {name: self.visit(part) for name, part in parts.items()}
        return _code(f"{RUNTIME}.{template}", like, **visited)[0].value

    def visit_BoolOp(self, node: ast.BoolOp) -> Any:
        first, *rest = node.values
        other = rest[0] if len(rest) == 1 else ast.copy_location(ast.BoolOp(node.op, rest), node)
        name = "and_" if isinstance(node.op, ast.And) else "or_"
        return self._expression(f"{name}(A, lambda: B)", node, A=first, B=other)

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        if isinstance(node.op, ast.Not):
            return self._expression("not_(A)", node, A=node.operand)
        return self.generic_visit(node)

    def visit_IfExp(self, node: ast.IfExp) -> Any:
        parts = {"TEST": node.test, "A": node.body, "B": node.orelse}
        return self._expression("choose(TEST, lambda: A, lambda: B)", node, **parts)

    def visit_Assert(self, node: ast.Assert) -> Any:
        node.test = self._expression("asserted(TEST)", node, TEST=node.test)
        return node

    def visit_Call(self, node: ast.Call) -> Any:
        if getattr(node.func, "id", "") == "super" and not node.args and self._self:
            return _code(f"super(__class__, {self._self})", node)[0].value
        function, node.func = node.func, ast.Constant(None)
        self.generic_visit(node)
        node.func = self._expression("converted(F)", node, F=function)
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> Any:
        # A shared variable cannot have an annotation.
        if node.value is None:
            return ast.Pass()
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value), node))

    def visit_Global(self, node: Any) -> Any:
        return ast.Pass()

    def visit_FunctionDef(self, node: Any) -> Any:
        return node  # It is converted when it is called.

    visit_Nonlocal = visit_Global
    visit_Lambda = visit_ClassDef = visit_AsyncFunctionDef = visit_FunctionDef


def rewritten(original: ast.FunctionDef | ast.Lambda) -> ast.FunctionDef | None:
    """The function without decorators and defaults; None if it cannot be cut into blocks."""
    node: Any = copy.deepcopy(original)
    is_lambda = isinstance(node, ast.Lambda)
    body = _code("return VALUE", node, VALUE=node.body) if is_lambda else node.body
    inner = list(_within(body))
    uses_frame = {"locals", "eval", "exec"} & set(_reads(body))
    if uses_frame or any(isinstance(item, _TIED_TO_ITS_FRAME) for item in inner):
        return None
    global_names, outer_names = (
        {name for item in inner if isinstance(item, kind) for name in item.names}
        for kind in (ast.Global, ast.Nonlocal)
    )
    (function,) = _code(f"def {RUNTIME}function(): pass", node)
    function.args = node.args
    function.args.defaults, function.args.kw_defaults = [], [None] * len(node.args.kwonlyargs)
    body = _Jumps().block(body)
    function.body = _code(
        f"{RETURNED} = False; {RESULT} = None; BODY; return {RESULT}", node, BODY=body
    )
    lines = [f"global {name}" for name in global_names] + [f"nonlocal {x}" for x in outer_names]
    # An annotation makes a name local and leaves it without a value.
    lines += [f"{x}: object" for x in sorted(_assigned(body) - global_names - outer_names)]
    blocks = _Blocks(function, global_names, outer_names)
    function.body = _code("\n".join(lines), node) + blocks.block(function.body)
    return ast.fix_missing_locations(function)
