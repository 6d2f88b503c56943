"""Every op keeps the contract of `registry.Op`."""

import inspect

import pytest

from tensorlet.core import registry
from tensorlet.core.registry import Op

OWN_OPS = sorted(registry.all_rules())


def declared_attrs(rules):
    return {name for base in rules.__mro__ for name in inspect.get_annotations(base)}


@pytest.mark.parametrize("name", OWN_OPS)
def test_op_keeps_the_contract(name):
    rules, signature = registry.find_rules(name), registry.find_signature(name)
    assert signature is not None, "it is not in the catalogue"
    assert hasattr(rules, "infer"), "it has no shape rule"

    outputs_only = {arg.type_attr or arg.type_list_attr for arg in signature.outputs}
    accounted = declared_attrs(rules) | set(rules.ignored) | signature.inferred_attrs | outputs_only
    assert not set(signature.attrs) - accounted, "these attrs are neither declared nor ignored"
    assert not set(signature.attrs) & declared_attrs(Op), "an attr would hide a rule"

    leading = {"infer": 0, "decompose": 0, "run": int(rules.needs_context), "gradient": 2}
    for rule, count in leading.items():
        if hasattr(rules, rule):
            arguments = [None] * (1 + count + len(signature.inputs))
            inspect.signature(getattr(rules, rule)).bind(*arguments)
