"""Elementwise arithmetic on views, and its translation into a kernel's formula and arguments."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.backends.cpu.kernels.formula import Access, Formula, Term
from tensorlet.backends.cpu.views import Blocks, View
from tensorlet.core import dtypes
from tensorlet.core.dataclasses import dataclass
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError

_COMPARISONS = frozenset({"less", "less_equal", "equal", "not_equal"})


@dataclass(frozen=True, eq=False)
class Expression:
    """See `Term`; here the arguments are expressions, and a load's detail is its View."""

    function: str
    dtype: DType
    arguments: tuple["Expression", ...] = ()
    detail: Any = None

    @property
    def number(self) -> Any:
        """The value of a constant."""
        return np.frombuffer(self.detail, self.dtype.dtype)[0]

    def apply(self, function: str, *others: Any) -> "Expression":
        """`function(self, *others)`, where numbers take on this dtype."""
        rest = [x if isinstance(x, Expression) else literal(x, self.dtype) for x in others]
        dtype = dtypes.bool if function in _COMPARISONS else (self, *rest)[-1].dtype
        return Expression(function, dtype, (self, *rest))

    def cast(self, dtype: DType) -> "Expression":
        return self if dtype is self.dtype else Expression("cast", dtype, (self,))

    def clamp(self, low: Any, high: Any) -> "Expression":
        return self.apply("at_least", low).apply("at_most", high)

    def __add__(self, other: Any) -> "Expression":
        return self.apply("add", other)

    def __sub__(self, other: Any) -> "Expression":
        return self.apply("subtract", other)

    def __mul__(self, other: Any) -> "Expression":
        return self.apply("multiply", other)

    def __truediv__(self, other: Any) -> "Expression":
        return self.apply("divide", other)

    def walk(self) -> list["Expression"]:
        """Every part, each after its arguments."""
        found: dict[Expression, None] = {}
        pending = [self]
        while pending:
            missing = next((x for x in pending[-1].arguments if x not in found), None)
            if missing is None:
                found[pending.pop()] = None
            else:
                pending.append(missing)
        return list(found)

    def rewritten(self, change: Callable[["Expression"], "Expression"]) -> "Expression":
        """Rebuilds it from the leaves up, passing each part through `change`."""
        new: dict[Expression, Expression] = {}
        for part in self.walk():
            arguments = tuple(new[argument] for argument in part.arguments)
            new[part] = change(replace(part, arguments=arguments) if arguments else part)
        return new[self]

    def with_views(self, change: Callable[[View], View]) -> "Expression":
        return self.rewritten(lambda x: load(change(x.detail)) if x.function == "load" else x)


def literal(number: Any, dtype: DType) -> Expression:
    try:
        return Expression("constant", dtype, detail=np.asarray(number, dtype.dtype).tobytes())
    except OverflowError:
        raise InvalidArgumentError(f"an attr is {number}, which is no {dtype.name}") from None


def load(view: View) -> Expression:
    return Expression("load", view.dtype, detail=view)


def anchor(dtype: DType = dtypes.float32) -> Expression:
    """The result of the kernel that an expression is fused into."""
    return Expression("anchor", dtype)


def flatten(expression: Expression) -> tuple[tuple[Term, ...], list[Any]]:
    """The terms, without repeats, and the views or other operands that they load."""
    places: dict[Expression, int] = {}
    terms: dict[Term, int] = {}
    views: dict[View, int] = {}
    for part in expression.walk():
        detail = part.detail
        if part.function == "load":
            detail = views.setdefault(detail, len(views))
        term = Term(part.function, part.dtype, tuple(places[x] for x in part.arguments), detail)
        places[part] = terms.setdefault(term, len(terms))
    return tuple(terms), list(views)


UNCHANGED = Formula(flatten(anchor())[0], ())


def matrix_access(view: View) -> Access:
    """How a kernel reads an operand whose last axes are rows and columns."""
    columns, (row_stride, stride) = view.shape[-1], view.strides[-2:]
    is_same_in_rows = row_stride == 0
    if columns == 1 or stride == 1:
        return "column" if is_same_in_rows else "vector"
    if stride == 0:
        return "scalar" if is_same_in_rows else "row"
    return "strided"


@dataclass(frozen=True)
class Epilogue:
    """What becomes of a kernel's matrix of results: a formula, its operands, and where it goes."""

    formula: Formula
    out: View
    operands: Sequence[View]
    bias: View | None = None
    """What the kernel's sums start from. All these views end in rows and columns."""

    def map(self, change: Callable[[View], View]) -> "Epilogue":
        bias = None if self.bias is None else change(self.bias)
        return Epilogue(self.formula, change(self.out), list(map(change, self.operands)), bias)

    def split(self, axis: int, blocks: Blocks) -> "Epilogue":
        return self.map(lambda view: view.split(axis, blocks))

    def pick(self, axis: int, index: int) -> "Epilogue":
        return self.map(lambda view: view.pick(axis, index))

    def arguments(self) -> dict[str, Any]:
        found: dict[str, Any] = {"out": self.out, "out_stride": self.out.strides[-2]}
        for index, view in enumerate(self.operands):
            found[f"operand{index}"], found[f"operand{index}_stride"] = view, view.strides[-2]
        return found | {"bias": self.bias}
