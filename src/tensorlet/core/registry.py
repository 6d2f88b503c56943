"""The rules of each op, and how they are found."""

import importlib
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from tensorlet.core import catalog
from tensorlet.core.errors import Error, InvalidArgumentError, NotFoundError, suggest
from tensorlet.core.signature import OpSignature
from tensorlet.core.traits import Trait

FAMILIES = "tensorlet.ops"
INDEX_FILE = Path(__file__).parents[1] / "ops" / "index.tsv"
"""Which module holds each op, so that a run imports only the families that it needs."""
NUMPY_FAULTS = (ValueError, IndexError, TypeError, ArithmeticError)
"""How NumPy and Python reject values that a rule did not think to check."""


class Op:
    """The rules of one op; an instance stands for one node.

    A subclass declares the attrs that it reads as annotations, and finds them on `self`. Every
    rule takes one positional parameter per input argument, a list for a list argument. An op with
    one output returns one item; any other op returns a flat list.

    - `infer(*specs)` returns a Shape, or a Spec to pass on values or a handle's contents. It
      accepts unknown ranks and lengths. It is also the op's check: it has passed on the real
      shapes and values before `run` is called, so `run` checks only what `infer` does not read.
    - `run(*arrays)` is the NumPy kernel. It leaves its inputs untouched, and may return views of
      them. Results are cast to the output dtypes; floating-point warnings are off.
    - `gradient(dy, y, *inputs)` is written with ops, and returns a tuple with one item per input
      argument: a tensor, None, or a function of no arguments that is called only if that gradient
      is wanted. With several outputs, `dy` and `y` are flat lists, with zeros for missing `dy`.
    - `decompose(*inputs)` lowers the op to the back ends' primitives, given inputs of static
      shape, or returns None to decline.
    - `assigned(*inputs)` is for an op that changes the variables which are its first inputs. It
      gets their values in their place, and returns the new ones, written with ops, or None to
      decline. Shapes are static. It lets a device keep the variables.
    - `expansion(specs)` is for an op that stands for a Function of other ops. It gets a flat list,
      and returns None while it knows too little. The node then counts as a call of that function.
    - `run_with(compiled, context, *arrays)` is `run` for a large eager call of a stateful op. It
      leaves its arithmetic to `compiled(function, arrays)`, and returns a list or None.
    """

    infer: Callable[..., Any]
    run: Callable[..., Any]
    gradient: Callable[..., Any]
    decompose: Callable[..., Any]
    assigned: Callable[..., Any]
    expansion: Callable[..., Any]
    run_with: Callable[..., Any]

    ignored: ClassVar[tuple[str, ...]] = ()
    """Attrs that cannot change the result. Every other attr must be declared."""
    differentiable: ClassVar[bool] = True
    """False where the gradient is zero by definition, as for `Floor` and `Shape`."""
    widens: ClassVar[bool] = False
    """Whether `run` gets floats narrower than float32 as float32."""
    needs_context: ClassVar[bool] = False
    """Whether `run` gets the KernelContext before its inputs. Such an op is never folded."""
    is_handle: ClassVar[bool] = False
    """Whether the op has no inputs and gives the same resource each time in a session."""
    has_small_result: ClassVar[bool] = False
    """Whether small inputs mean small outputs, though `infer` cannot tell their shapes."""

    def __init__(self, signature: OpSignature, attrs: Mapping[str, Any], node_name: str = ""):
        own = self.__dict__
        for name in signature.attrs:
            own[name] = attrs[name]
        self.op_type = signature.name
        self.node_name = node_name
        try:
            self.__post_init__()
        except Error:
            raise
        except NUMPY_FAULTS as fault:
            raise InvalidArgumentError(f"its attrs are out of range: {fault}") from fault

    def __post_init__(self) -> None:
        """A place to check the attrs, and to work out once what follows from them alone.

        A fault in the attrs alone, here or in `infer`, is reported when the node runs. Only an
        InvalidValueError stops it from being built, for what TensorFlow refuses at that point.
        """


_OpClass = TypeVar("_OpClass", bound=type[Op])

_rules: dict[str, type[Op]] = {}
_traits: dict[str, int] = {}
_own_signatures: dict[str, OpSignature] = {}
user_ops: set[str] = set()
"""Those whose rules the program has supplied."""


def op(*names: str, traits: Trait = Trait.NONE) -> Callable[[_OpClass], _OpClass]:
    """Registers the decorated class as the rules of these catalogued ops."""

    def register(rules: _OpClass) -> _OpClass:
        for name in names:
            assert name not in _rules, f"{name} has two sets of rules"
            _rules[name], _traits[name] = rules, traits.value
        return rules

    return register


def private_op(
    name: str,
    *,
    inputs: Iterable[str] = (),
    outputs: Iterable[str] = (),
    attrs: Iterable[str] = (),
    is_stateful: bool = False,
    traits: Trait = Trait.NONE,
) -> Callable[[_OpClass], _OpClass]:
    """Like `op`, for an op of our own. See `OpSignature.parse` for the notation."""
    _own_signatures[name] = OpSignature.parse(name, inputs, outputs, attrs, is_stateful=is_stateful)
    return op(name, traits=traits)


def replace_op(signature: OpSignature, rules: type[Op]) -> None:
    """Sets the rules of an op that a user supplies."""
    _import_family_of(signature.name)
    _own_signatures[signature.name] = signature
    _rules[signature.name] = rules
    user_ops.add(signature.name)


def find_rules(name: str) -> type[Op] | None:
    if name not in _rules:
        _import_family_of(name)
    return _rules.get(name)


def has_trait(name: str, trait: Trait) -> bool:
    return find_rules(name) is not None and bool(_traits.get(name, 0) & trait.value)


def find_signature(name: str) -> OpSignature | None:
    found = _own_signatures.get(name) or catalog.find(name)
    if found is None:
        _import_family_of(name)
        return _own_signatures.get(name)
    return found


def signature_of(name: str, other_names: Iterable[str] = ()) -> OpSignature:
    found = find_signature(name)
    if found is None:
        hint = suggest(name, [*catalog.names(), *other_names])
        raise NotFoundError(f"there is no op or function {name!r}.{hint}")
    return found


def can_run(name: str) -> bool:
    return hasattr(find_rules(name), "run")


def all_rules() -> Mapping[str, type[Op]]:
    _import_all_families()
    return _rules


def supported_ops() -> list[str]:
    """The names of TensorFlow's ops that tensorlet runs, sorted."""
    return sorted(name for name in all_rules() if name in catalog.names() and can_run(name))


@cache
def _index() -> dict[str, str]:
    return dict(line.split("\t") for line in INDEX_FILE.read_text("utf-8").splitlines())


def _import_family_of(name: str) -> None:
    if name in _index():
        importlib.import_module(f"{FAMILIES}.{_index()[name]}")
    if name not in _rules:
        _import_all_families()


@cache
def _import_all_families() -> None:
    import pkgutil

    for module in pkgutil.walk_packages([str(INDEX_FILE.parent)], f"{FAMILIES}."):
        importlib.import_module(module.name)
