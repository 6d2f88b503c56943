"""Lays the signatures' variants out as a library's data, and links the library."""

from collections.abc import Sequence
from typing import Any

from tensorlet.core.errors import Code
from tensorlet.executable.schema import Compiled, Region
from tensorlet.executable.target import Target
from tensorlet.export.assembler import Assembler, Registers
from tensorlet.export.functions import Functions
from tensorlet.export.image import Image
from tensorlet.export.interface import Interface
from tensorlet.export.programs import Programs, check_input
from tensorlet.export.signatures import Signature
from tensorlet.export.state import State


def link(
    name: str, signatures: Sequence[Signature], targets: Sequence[Target], threads: int
) -> list[Any]:
    """The file, in pieces."""
    image = Image(targets[0].architecture)
    registers: list[Registers] = []
    records = {x: _target_record(image, x, signatures, registers) for x in targets}
    return Functions(
        image,
        records,
        signature_count=len(signatures),
        register_count=max(x.count for x in registers),
        threads=threads,
    ).link(name)


def _target_record(
    image: Image, target: Target, signatures: Sequence[Signature], registers: list[Registers]
) -> int:
    state, records, worker = State(image), [], -1
    for signature in signatures:
        variants, types = signature.variants[target], [x.dtype for x in signature.interface.taken]
        programs = [Programs(image, state, variant, types, feed) for feed, variant in variants]
        registers += [*(x.registers for x in programs), Registers()]
        takes = "; or ".join(signature.descriptions())
        refusal = f"the library was not made for such inputs. It takes {takes}"
        records += [
            _check(Assembler(image, registers[-1]), signature.interface),
            len(programs),
            image.words(word for x in programs for word in (x.prepare, x.run)),
            image.failure(Code.INVALID_ARGUMENT, refusal),
        ]
        for work, _, _ in (step for _, x in variants for step in x.executable.main.steps):
            region = work.region if isinstance(work, Compiled) else None
            if isinstance(region, Region) and region.worker is not None:
                worker = image.kernel(region.worker)
    registers.append(state.registers)
    return image.words([image.text(target.name), worker, *state.programs(), *records])


def _check(a: Assembler, interface: Interface) -> int:
    for index, port in enumerate(interface.taken):
        check_input(a, index, port.key, port.dtype, is_optional=port.has_default)
    return a.finish()
