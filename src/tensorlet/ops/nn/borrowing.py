"""For ops that are made of other ops."""

from typing import Any

from tensorlet.core import registry
from tensorlet.core.registry import Op


def rules_of(op_type: str, **attrs: Any) -> Op:
    """The rules of another op, with these attrs (in their inner form) and its defaults."""
    rules, signature = registry.find_rules(op_type), registry.signature_of(op_type)
    assert rules is not None
    return rules(signature, {name: attr.default for name, attr in signature.attrs.items()} | attrs)
