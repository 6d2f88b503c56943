"""Open lengths: integers that a plan computes with, and whose values come when it runs.

A `Length` has the value of one example, so code that was written for `int` runs on it unchanged.
Arithmetic is recorded. Whatever else Python learns of one, by comparing, hashing or converting it,
is recorded as a *guard*. A plan then holds for all lengths that pass its guards. To keep those few,
use `smaller`, `larger` and `choose` where Python would branch.
"""

import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

SHORTEST, LONGEST = 2, 2**31 - 1
"""An axis of length 1 broadcasts, and one of 0 is empty, so those are never open."""

_Operation = Callable[[int, int], int]
_Polynomial = dict[tuple[int, ...], int]
"""The coefficient of each product of atoms. An atom is an open length, a quotient or the like."""


class StaysClosedError(Exception):
    """This plan cannot have open lengths."""


class Open(NamedTuple):
    """In a finished plan: the integer that its `Formulas` leave in this register."""

    register: int


class Formulas(NamedTuple):
    """Straight-line code from the open lengths to every size that depends on them."""

    constants: Sequence[int]
    """They take the first registers, and the open lengths the next."""
    examples: Sequence[int]
    """The lengths that the plan was made for."""
    code: Sequence[tuple[_Operation, int, int]]
    """Each line fills one more register, from two earlier ones."""
    bounds: Sequence[tuple[int, int, int]]
    """Guards: a register, and its least and greatest value. In order, to fail early."""
    exclusions: Sequence[tuple[int, int]]
    """Guards: a register, and a value that it must not have."""

    def evaluate(self, lengths: Sequence[int]) -> list[int] | None:
        """The registers; None if a guard fails."""
        values = [*self.constants, *lengths]
        append, first, done = values.append, len(values), 0
        try:
            for register, low, high in (*self.bounds, (first + len(self.code) - 1, None, None)):
                for operation, left, right in self.code[done : max(register + 1 - first, 0)]:
                    append(operation(values[left], values[right]))
                done = len(values) - first
                if low is not None and not low <= values[register] <= high:  # type: ignore[operator]
                    return None
        except ZeroDivisionError:
            return None
        return None if any(values[at] == value for at, value in self.exclusions) else values


class Length:
    __slots__ = ("example", "high", "low", "made_by", "terms", "trace")

    def __init__(self, trace: "Trace", terms: _Polynomial, example: int, made_by: Any) -> None:
        self.trace, self.terms, self.example, self.made_by = trace, terms, example, made_by
        self.low, self.high = trace.bounds_of(terms)

    # Rules ask `isinstance(dim, int)`. A real subclass would let C code read it with no guard.
    __class__ = int  # type: ignore[assignment]

    def __index__(self) -> int:
        self.trace.require(self, self.example, self.example)
        return self.example

    __int__ = __index__

    def __float__(self) -> float:
        return float(int(self))

    def __hash__(self) -> int:
        return hash(int(self))

    def __bool__(self) -> bool:
        return self != 0

    def __neg__(self) -> Any:
        return _apply(operator.sub, 0, self)

    def __abs__(self) -> Any:
        return larger(self, -self)  # type: ignore[arg-type]

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    def __format__(self, spec: str) -> str:
        return repr(self)

    def __repr__(self) -> str:
        if self.low == self.high:
            return str(self.example)
        names = self.trace.names
        products = (
            "*".join([str(factor)] * (factor != 1 or not atoms) + [names[x] for x in atoms])
            for atoms, factor in self.terms.items()
        )
        return "+".join(products).replace("+-", "-")


def _define_operators() -> None:
    def define(name: str, on_integers: Callable[..., Any] | None, *, is_mirrored: bool) -> None:
        operation = getattr(operator, f"__{name}__")

        def method(self: Length, other: Any) -> Any:
            a, b = (other, self) if is_mirrored else (self, other)
            if on_integers is not None and isinstance(other, int | np.integer):
                return on_integers(operation, a, b)
            if isinstance(other, int | float | np.number):
                return operation(*(int(x) if type(x) is Length else x for x in (a, b)))
            return NotImplemented

        setattr(Length, f"__{'r' * is_mirrored}{name}__", method)

    for is_mirrored in (False, True):
        for name in ("add", "sub", "mul", "floordiv", "mod"):
            define(name, _apply, is_mirrored=is_mirrored)
        for name in ("truediv", "pow", "and", "or", "xor", "lshift", "rshift"):
            define(name, None, is_mirrored=is_mirrored)
    for name in ("eq", "ne", "lt", "le", "gt", "ge"):
        define(name, _compare, is_mirrored=False)


class Trace:
    """The open lengths of one plan that is being made, and all that has been done with them."""

    def __init__(self, examples: Sequence[int]) -> None:
        self.names: list[str] = []
        self._atom_bounds: list[tuple[int, int]] = []
        self._known: dict[Any, Length] = {}
        self._guards: dict[int, tuple[Length, set[int]]] = {}
        """The lengths whose own bounds are guards, with the values that they must not have."""
        self._exported: dict[int, tuple[Length, int]] = {}
        self.lengths: list[Any] = [
            self._atom(f"n{index}", example, (SHORTEST, LONGEST), None)
            for index, example in enumerate(examples)
        ]
        for length in self.lengths:
            self._guards[id(length)] = length, set()

    def bounds_of(self, terms: _Polynomial) -> tuple[int, int]:
        low = high = 0
        for atoms, factor in terms.items():
            bounds = (factor, factor)
            for atom in atoms:
                bounds = _at_corners(operator.mul, bounds, self._atom_bounds[atom])
            low, high = low + bounds[0], high + bounds[1]
        return low, high

    def require(self, x: Length, low: Any, high: Any, *, other_than: int | None = None) -> None:
        if low > x.low or high < x.high or other_than is not None:
            x.low, x.high = max(x.low, low), min(x.high, high)
            excluded = self._guards.setdefault(id(x), (x, set()))[1]
            excluded.update(() if other_than is None else [other_than])

    def result(self, operation: _Operation, a: Any, b: Any) -> Any:
        """Equal polynomials are one object, so the layers of a network share their formulas."""
        example, bounds = operation(example_of(a), example_of(b)), _bounds(operation, a, b)
        terms = _as_polynomial(operation, _terms(a), _terms(b))
        if terms is None:
            key = operation, *(id(x) if type(x) is Length else (x,) for x in (a, b))
            if key not in self._known:
                name = f"{operation.__name__}({a}, {b})" if len(self.names) < 32 else "..."
                self._known[key] = self._atom(name, example, bounds, (operation, a, b))
            return fixed(self._known[key])
        if not terms.keys() - {()}:
            return example
        found = self._interned(terms, example, (operation, a, b))
        found.low, found.high = max(found.low, bounds[0]), min(found.high, bounds[1])
        return fixed(found)

    def _atom(self, name: str, example: int, bounds: tuple[int, int], made_by: Any) -> Length:
        self.names.append(name)
        self._atom_bounds.append(bounds)
        return self._interned({(len(self.names) - 1,): 1}, example, made_by)

    def _interned(self, terms: _Polynomial, example: int, made_by: Any) -> Length:
        key = frozenset(terms.items())
        if key not in self._known:
            self._known[key] = Length(self, terms, example, made_by)
        return self._known[key]

    def export(self, x: Length) -> Open:
        """Exported lengths are counted from the last register backwards."""
        return Open(~self._exported.setdefault(id(x), (x, len(self._exported)))[1])

    def formulas(self) -> Formulas:
        exported = [x for x, _ in reversed(self._exported.values())]
        needed = {id(x) for x in exported} | self._guards.keys()
        made = list({id(x): x for x in self._known.values() if x.made_by}.values())
        for x in reversed(made):
            if id(x) in needed:
                needed.update(id(part) for part in x.made_by[1:] if type(part) is Length)
        made = [x for x in made if id(x) in needed]
        numbers = {0, *(part for x in made for part in x.made_by[1:] if type(part) is not Length)}
        constants = {number: place for place, number in enumerate(numbers)}
        places = {id(x): len(numbers) + place for place, x in enumerate([*self.lengths, *made])}

        def place_of(x: Any) -> int:
            return places[id(x)] if type(x) is Length else constants[x]

        code: list[Any] = [(x.made_by[0], *map(place_of, x.made_by[1:])) for x in made]
        code += [(operator.add, place_of(x), constants[0]) for x in exported]
        guards = self._guards.values()
        return Formulas(
            list(constants),
            [x.example for x in self.lengths],
            code,
            sorted((place_of(x), x.low, x.high) for x, _ in guards),
            [(place_of(x), n) for x, excluded in guards for n in excluded if x.low <= n <= x.high],
        )


def is_open(x: Any) -> bool:
    return type(x) is Length and x.low != x.high


def example_of(x: Any) -> Any:
    """With no guard, so only for choices that are right whichever way they go."""
    return x.example if type(x) is Length else x


def fixed(x: Any) -> Any:
    """A plain integer, if it can have only one value."""
    return x.example if type(x) is Length and x.low == x.high else x


def exported(x: Any) -> Any:
    """As a finished plan holds it: an integer, or `Open`."""
    return x.trace.export(x) if is_open(x) else example_of(x)


def smaller(a: int, b: int) -> int:
    return _apply(min, a, b)


def larger(a: int, b: int) -> int:
    return _apply(max, a, b)


def is_below(a: int, b: int) -> int:
    """1 or 0."""
    return _apply(_below, a, b)


def choose(flag: int, if_one: int, if_zero: int) -> int:
    result: Any = if_zero + flag * (if_one - if_zero)
    if is_open(result):
        lows, highs = zip(*map(_range_of, (if_one, if_zero)))
        result.low, result.high = max(result.low, min(lows)), min(result.high, max(highs))
    return result


def holds_open(value: Any) -> bool:
    """Whether a number, an array or nested lists hold a `Length`, even one that is now fixed."""
    if isinstance(value, np.ndarray):
        return (
            value.dtype.hasobject and value.size <= _MOST_ITEMS and any(map(holds_open, value.flat))
        )
    if isinstance(value, list | tuple):
        return len(value) <= _MOST_ITEMS and any(map(holds_open, value))
    return type(value) is Length


def key_of(numbers: Iterable[Any]) -> tuple[Any, ...]:
    """Hashable with no guard. Equal keys stand for equal numbers, at all lengths."""
    return tuple([(x.trace, id(x)) if is_open(x) else example_of(x) for x in numbers])


def array_of(items: Any, dtype: np.dtype[Any] | type) -> np.ndarray[Any, Any]:
    """Like `np.array` for integers. If any is open, the array holds objects."""
    if not holds_open(items):
        return np.array(items, dtype)
    array, limits = np.array(items, object), np.iinfo(dtype)
    if not all(limits.min <= item <= limits.max for item in array.flat):
        return np.array(items, np.int64).astype(dtype)
    return array


def with_examples(value: Any) -> np.ndarray[Any, Any]:
    """An int64 array for a value that `holds_open`."""
    array = np.array(value, object)
    return np.array(list(map(example_of, array.flat)), np.int64).reshape(array.shape)


_MOST_ITEMS = 128


def _below(a: int, b: int) -> int:
    return int(a < b)


def _plain(x: Any) -> Any:
    return fixed(x) if type(x) is Length else int(x)


def _apply(operation: _Operation, a: Any, b: Any) -> Any:
    if type(a) is not Length and type(b) is not Length:
        return operation(a, b)
    a, b = _plain(a), _plain(b)
    if type(a) is not Length and type(b) is not Length:
        return operation(a, b)
    if operation in (min, max, _below):
        low, high = _range_of(a - b)
        if operation is _below and (high < 0 or low >= 0):
            return int(high < 0)
        if operation is not _below and (high <= 0 or low >= 0):
            return a if (high <= 0) == (operation is min) else b
    return (a if type(a) is Length else b).trace.result(operation, a, b)


def _compare(operation: Callable[[int, int], bool], a: Any, b: Any) -> bool:
    x, bound = (_plain(a - b), 0) if is_open(b) else (_plain(a), int(example_of(b)))
    answer = operation(example_of(x), bound)
    if type(x) is not Length or not x.low <= bound <= x.high:
        return answer
    if x.example == bound and operation in (operator.eq, operator.ne):
        int(x)
    elif operation in (operator.eq, operator.ne):
        x.trace.require(x, x.low, x.high, other_than=bound)
    else:
        last_below = bound - (operation in (operator.lt, operator.ge))
        side = (-math.inf, last_below) if x.example <= last_below else (last_below + 1, math.inf)
        x.trace.require(x, *side)
    return answer


def _terms(x: Any) -> _Polynomial:
    return x.terms if type(x) is Length else {(): x} if x else {}


def _range_of(x: Any) -> tuple[int, int]:
    return (x.low, x.high) if type(x) is Length else (x, x)


def _at_corners(operation: _Operation, a: Iterable[int], b: Iterable[int]) -> tuple[int, int]:
    results = list(itertools.starmap(operation, itertools.product(a, b)))
    return min(results), max(results)


def _bounds(operation: _Operation, a: Any, b: Any) -> tuple[int, int]:
    if operation in (operator.floordiv, operator.mod):
        low, high = _range_of(b) if b > 0 else (_range_of(b)[0], -1)
        if operation is operator.mod:
            return (0, high - 1) if low > 0 else (low + 1, 0)
        return _at_corners(operation, _range_of(a), (low, high))
    return _at_corners(operation, _range_of(a), _range_of(b))


def _as_polynomial(operation: _Operation, a: _Polynomial, b: _Polynomial) -> _Polynomial | None:
    """None if the result is a new atom."""
    pairs: Iterable[tuple[tuple[int, ...], int]]
    if operation is operator.add:
        pairs = [*a.items(), *b.items()]
    elif operation is operator.sub:
        pairs = [*a.items(), *((atoms, -factor) for atoms, factor in b.items())]
    elif operation is operator.mul:
        pairs = [(tuple(sorted(x + y)), a[x] * b[y]) for x in a for y in b]
    elif operation in (operator.floordiv, operator.mod) and len(b) == 1:
        return _divided(a, *next(iter(b.items())), is_remainder=operation is operator.mod)
    else:
        return None
    total: _Polynomial = {}
    for atoms, factor in pairs:
        total[atoms] = total.get(atoms, 0) + factor
    return {atoms: factor for atoms, factor in total.items() if factor}


def _divided(
    terms: _Polynomial, by_atoms: tuple[int, ...], by_factor: int, *, is_remainder: bool
) -> _Polynomial | None:
    """If every term is a multiple of the divisor, but for a constant beside a constant divisor."""
    quotient, remainder = {}, 0
    for atoms, factor in terms.items():
        left = list(atoms)
        for atom in by_atoms:
            if atom not in left:
                return None
            left.remove(atom)
        if factor % by_factor and atoms:
            return None
        quotient[tuple(left)], remainder = factor // by_factor, remainder + factor % by_factor
    result = {(): remainder} if is_remainder else quotient
    return {atoms: factor for atoms, factor in result.items() if factor}


_define_operators()
