"""Finds a function's source, and makes the function that the rewritten source stands for."""

import ast
import functools
import inspect
import itertools
import linecache
import sys
import types
from collections.abc import Callable
from typing import Any

from tensorlet.compat._autograph import rewriting

_LIBRARIES = sys.stdlib_module_names | {
    *("keras", "keras_tensorlet", "tensorlet"),
    *("absl", "matplotlib", "numpy", "pandas", "PIL", "scipy", "tqdm"),
}
"""Their functions never branch on a tensor, so they run as they are."""


def do_not_convert(func: Callable[..., Any] | None = None) -> Any:
    if func is None:
        return do_not_convert

    @functools.wraps(func, updated=())
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        return func(*args, **kwargs)

    return wrapper


def converted(func: Any) -> Any:
    """A callable like `func`, whose `if`, `for` and `while` also work on a graph's tensors."""
    if isinstance(func, types.MethodType):
        return types.MethodType(converted(func.__func__), func.__self__)
    if isinstance(func, functools.partial):
        return functools.partial(converted(func.func), *func.args, **func.keywords)
    if not isinstance(func, types.FunctionType):
        call = inspect.getattr_static(type(func), "__call__", None)
        is_method = isinstance(call, types.FunctionType)
        return types.MethodType(converted(call), func) if is_method else func
    if func.__globals__.get("__name__", "").partition(".")[0] in _LIBRARIES:
        return func
    original = func.__code__
    source = "".join(linecache.getlines(original.co_filename, func.__globals__))
    if (code := _converted_code(original, original.co_filename, source)) is None:
        return func
    from tensorlet.compat._autograph import statements

    cells = dict(zip(original.co_freevars, func.__closure__ or ()))
    cells[rewriting.RUNTIME] = types.CellType(statements)
    closure = tuple(cells[name] for name in code.co_freevars)
    result = types.FunctionType(code, func.__globals__, func.__name__, func.__defaults__, closure)
    result.__kwdefaults__ = func.__kwdefaults__
    return result


@functools.lru_cache(16)
def _definitions(source: str) -> list[Any]:
    try:
        nodes = ast.walk(ast.parse(source))
    except SyntaxError:
        return []
    return [node for node in nodes if isinstance(node, ast.FunctionDef | ast.Lambda)]


def _defines(node: Any, code: types.CodeType) -> bool:
    first_line = min(item.lineno for item in (node, *getattr(node, "decorator_list", ())))
    if first_line != code.co_firstlineno or getattr(node, "name", "<lambda>") != code.co_name:
        return False
    parameters = [item.arg for item in (*node.args.posonlyargs, *node.args.args)]
    if parameters != list(code.co_varnames[: code.co_argcount]):
        return False
    # One line may hold several lambdas.
    spans = {(line, start, stop) for line, _, start, stop in code.co_positions()}
    return not isinstance(node, ast.Lambda) or any(
        (item.lineno, item.col_offset, item.end_col_offset) in spans
        for item in ast.walk(node.body)
        if isinstance(item, ast.expr)
    )


@functools.lru_cache(1024)
def _converted_code(code: types.CodeType, filename: str, source: str) -> types.CodeType | None:
    found = [node for node in _definitions(source) if _defines(node, code)]
    if not found or (function := rewriting.rewritten(found[-1])) is None:
        return None
    # The function around it makes its free variables free again, and the class mangles its names.
    scopes = code.co_qualname.split(".")
    classes = [a for a, b in itertools.pairwise(scopes) if "<locals>" not in (a, b) and a[0] != "<"]
    free = {rewriting.RUNTIME, *code.co_freevars}
    module: Any = ast.parse(f"class {(classes or ['_'])[-1]}:\n def outer({', '.join(free)}): pass")
    module.body[0].body[0].body = [function]
    compiled = compile(module, filename, "exec", dont_inherit=True)
    for _ in range(3):
        compiled = [x for x in compiled.co_consts if isinstance(x, types.CodeType)][-1]
    if not free.issuperset(compiled.co_freevars):
        return None
    return compiled.replace(co_name=code.co_name, co_qualname=code.co_qualname)
