"""Bounds the number of kernels that one plan compiles, however large its graph is.

Each kernel takes LLVM tens of milliseconds. They multiply in two ways: an unrolled quantised model
has other scales at every step, and a long irregular graph fuses into ever new formulas. Both limits
follow from the graph alone, so they give the same bits every time.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tensorlet.backends.cpu.kernels.formula import Formula, Term
from tensorlet.backends.cpu.schedule.fusion import Fused, fuse
from tensorlet.backends.cpu.schedule.steps import Call, Step
from tensorlet.backends.cpu.views import View
from tensorlet.core.spec import Array
from tensorlet.graph.operation import Operation

MAX_VARIANTS = 2
"""How many kernels may differ only in their constants before they read those from memory."""
MAX_FUSED_FORMULAS = 48
"""Beyond these, the groups with the least work run node by node, on kernels that all share."""


class KernelBudget:
    def __init__(self) -> None:
        self._fused: set[Hashable] = set()
        self._variants: dict[Hashable, set[tuple[bytes, ...]]] = defaultdict(set)

    def limit_fusion(self, units: Sequence[Fused | Operation]) -> list[Fused | Operation]:
        groups = {x: _structure(x) for x in units if isinstance(x, Fused) and len(x.nodes) > 1}
        work: Counter[Hashable] = Counter()
        for group, structure in groups.items():
            work[structure] += (group.root.spec.size or 0) * len(group.members)
        is_crowded = len(self._fused.union(work)) > MAX_FUSED_FORMULAS
        for structure, _ in work.most_common() if is_crowded else work.items():
            if len(self._fused) < MAX_FUSED_FORMULAS:
                self._fused.add(structure)
        limited: list[Fused | Operation] = []
        for unit in units:
            if isinstance(unit, Fused) and unit in groups and groups[unit] not in self._fused:
                limited += [single for op in unit.nodes for single in fuse([op], op.outputs)]
            else:
                limited.append(unit)
        return limited

    def share_kernels(self, steps: Sequence[Step], in_memory: Callable[[Array], View]) -> None:
        """Has kernels that differ only in constants read those through an argument."""
        calls = (call for step in steps for group in step.groups for call in group.calls)
        kernels = {call.kernel: None for call in calls if hasattr(call.kernel, "formula")}
        templates = {kernel: _template(kernel) for kernel in kernels}
        for template, constants in templates.values():
            self._variants[template].add(constants)
        shared = {}
        for kernel, (template, constants) in templates.items():
            if len(variants := self._variants[template]) > MAX_VARIANTS:
                varies = [len(set(values)) > 1 for values in zip(*variants)]
                general, table = _with_constants(template, constants, varies)
                shared[kernel] = general, {"constants": in_memory(table)}

        def shared_call(call: Call) -> Call:
            kernel, added = shared.get(call.kernel, (None, {}))
            return call if kernel is None else Call(kernel, {**call.arguments, **added})

        for step in steps if shared else ():
            step.groups = [x._replace(calls=list(map(shared_call, x.calls))) for x in step.groups]


def _structure(group: Fused) -> Hashable:
    places = {op: place for place, op in enumerate(group.nodes)}
    return tuple(
        (op.type, op.outputs[0].dtype, *(places.get(x.op) for x in op.inputs)) for op in places
    )


def _template(kernel: Any) -> tuple[Any, tuple[bytes, ...]]:
    """The kernel with a blank for each use of a constant, and those constants.

    Uses are kept apart, since two constants of one kernel may be equal by chance.
    """
    formula: Formula = kernel.formula
    terms: list[Term] = []
    constants: list[bytes] = []
    places: dict[int, int] = {}

    def place_of(old: int) -> int:
        if old in places:
            return places[old]
        constants.append(formula.terms[old].detail)
        terms.append(formula.terms[old]._replace(detail=None))
        return len(terms) - 1

    for old, term in enumerate(formula.terms):
        if term.function != "constant" or old == len(formula.terms) - 1:
            arguments = tuple(map(place_of, term.arguments))
            terms.append(term._replace(arguments=arguments))
            places[old] = len(terms) - 1
    return replace(kernel, formula=Formula(tuple(terms), formula.operands)), tuple(constants)


def _with_constants(
    template: Any, constants: Sequence[bytes], varies: Sequence[bool]
) -> tuple[Any, Array]:
    """The kernel with the constants that never vary, and the table of the others."""
    formula: Formula = template.formula
    terms, table = list(formula.terms), bytearray()
    blanks = (i for i, term in enumerate(terms) if term.function == "constant" and not term.detail)
    for place, constant, is_argument in zip(list(blanks), constants, varies, strict=True):
        if is_argument:
            terms[place] = Term("argument", terms[place].dtype, detail=len(table))
            table += constant
        else:
            terms[place] = terms[place]._replace(detail=constant)
    kernel = replace(template, formula=Formula(tuple(terms), formula.operands))
    return kernel, np.frombuffer(table, np.uint8)
