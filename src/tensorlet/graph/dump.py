"""A body as text, with one line for each node."""

from tensorlet.graph.body import Body
from tensorlet.graph.operation import Output

_SHOWN_ELEMENTS = 4


def dump(body: Body) -> str:
    names = {x: f"%{number}" for number, x in enumerate(body.inputs)}
    lines = [f"  take {', '.join(f'{names[x]}: {x.spec}' for x in body.inputs)}".rstrip()]

    def name_of(x: Output) -> str:
        if x in names:
            return names[x]
        value = x.op.attrs["value"]
        is_short = value.size <= _SHOWN_ELEMENTS and not value.dtype.hasobject
        return str(value.tolist()) if is_short else f"constant {x.spec}"

    for op in body.nodes_with_targets_first:
        if op.type != "Const":
            names |= {y: f"%{number}" for number, y in enumerate(op.outputs, len(names))}
            results = ", ".join(f"{names[y]}: {y.spec}" for y in op.outputs)
            call = f"{op.type}({', '.join(map(name_of, op.inputs))})"
            lines.append(f"  {results} = {call}" if results else f"  {call}")
    return "\n".join([*lines, f"  return {', '.join(map(name_of, body.outputs))}".rstrip()])
