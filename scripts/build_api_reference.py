"""Write docs/api.md from the docstrings of the public names. Run it after changing one."""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import tensorlet as tl
from tensorlet.compat._namespaces import public_names
from tensorlet.core.properties import cached_property

PAGE = Path(__file__).parents[1] / "docs/api.md"

INTRODUCTION = """# API reference

`scripts/build_api_reference.py` writes this page from the docstrings. All names are given after
`import tensorlet as tl`. [Moving from TensorFlow](from-tensorflow.md) covers `tensorlet.compat`.
"""
# These are too long to list, and their docstrings say what they hold.
UNLISTED = ("compat", "proto", "raw_ops")
NOT_CONSTRUCTED = ("DType", "Function", "Model", "Operation", "Output", "SignatureRunner", "Tensor")
# What the library's own layers call on each other, by class. Users get no promise of these.
INTERNAL = {
    "Context": "add_operation convert interpreter runner_on runtime",
    "Function": "as_lowered body call_rules callees infer instantiate is_same_as use_library",
    "GradientTape": "follows note_access record",
    "Graph": """capture convert insert insert_constant insert_like insert_placeholder own_operation
        signature_of stands_in_for transaction truncate unique_name uses note_uses""",
    "IndexedSlices": "parts",
    "Operation": """blame callee connect disconnect forget_rules function infer_specs predecessors
        rules learn_from has""",
    "Optimizer": "slot step_size update",
    "Output": "numpy with_asserted_shape",
    "Session": "check_open",
    "Symbol": "resolve spec",
    "Variable": "access array of_cell",
}


class Text(str):
    """A default value as it should be shown."""

    def __repr__(self) -> str:
        return str(self)


def parameters(function: Any) -> str:
    """Without annotations, and without anything that varies between runs or Python versions."""
    try:
        signature = inspect.signature(function)
    except ValueError:
        return ""
    shown = []
    for item in signature.parameters.values():
        default = item.default
        if inspect.isfunction(default):
            default = Text(default.__name__)
        elif default is not item.empty and re.search(r"<|mappingproxy", repr(default)):
            default = Text("...")
        if item.name != "self":
            shown.append(item.replace(annotation=item.empty, default=default))
    return str(inspect.Signature(shown))


def prose(value: Any) -> str:
    """The docstring as Markdown, with its `Args:` as a list."""
    text = inspect.cleandoc(value.__doc__ or "")
    if inspect.isclass(value) and text.startswith(f"{value.__name__}("):
        return ""  # Python made it up.
    text, _, arguments = text.partition("Args:\n")
    arguments = re.sub(r"^(\w+):", r"- `\1`:", textwrap.dedent(arguments), flags=re.MULTILINE)
    return (text + re.sub(r"^    ", "  ", arguments, flags=re.MULTILINE)).strip()


def entry(title: str, value: Any) -> str:
    return f"- `{title}`" + (
        f": {textwrap.indent(text, '  ')[2:]}" if (text := prose(value)) else ""
    )


def members(cls: type) -> Iterator[str]:
    """The methods and properties, inherited ones too."""
    found: dict[str, Any] = {}
    for base in cls.__mro__:
        if base.__module__.startswith("tensorlet"):
            found = dict(vars(base)) | found
    hidden = " ".join(INTERNAL.get(base.__name__, "") for base in cls.__mro__).split()
    for name, member in sorted(found.items()):
        member = getattr(member, "__func__", member)
        if name in hidden or (name.startswith("_") and name != "__call__"):
            continue
        if isinstance(member, property | cached_property):
            yield entry(name, member)
        elif inspect.isfunction(member):
            yield entry(name + parameters(member), member)


def section(title: str, module: ModuleType) -> Iterator[str]:
    yield f"## `{title}`\n"
    if module is not tl:
        yield f"{prose(module)}\n"
    if title.removeprefix("tl.") in UNLISTED:
        return
    values = {name: getattr(module, name) for name in sorted(public_names(module))}
    values = {name: x for name, x in values.items() if not isinstance(x, ModuleType)}
    classes = {
        name: x for name, x in values.items() if inspect.isclass(x) and "errors" not in title
    }
    if constants := [f"`{name}`" for name, value in values.items() if not callable(value)]:
        yield textwrap.fill(f"Constants: {', '.join(constants)}.", 100) + "\n"
    for name, value in values.items():
        if callable(value) and name not in classes:
            yield entry(name + ("" if inspect.isclass(value) else parameters(value)), value)
    yield ""
    for name, cls in classes.items():
        is_plain = not issubclass(cls, Exception) and type(cls).__module__ != "enum"
        yield f"### `{title}.{name}`\n"
        yield f"`{name}{parameters(cls)}`\n" if is_plain and name not in NOT_CONSTRUCTED else ""
        yield f"{prose(cls)}\n"
        yield from members(cls) if is_plain else ()
        yield ""


def render() -> str:
    modules = {f"tl.{name}": getattr(tl, name) for name in sorted(tl.__all__)}
    lines = [INTRODUCTION, *section("tl", tl)]
    for title, module in modules.items():
        if isinstance(module, ModuleType):
            lines += section(title, module)
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines)).rstrip() + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), "utf-8")
