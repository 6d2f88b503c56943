"""Links a kernel's object code, which is ELF on every system.

A kernel is one function and its constants, and calls nothing by name. So linking it means laying
its sections end to end and filling in the distances between them. LLVM's own linker maps each
section apart, and aborts the process when two land further apart than an instruction can reach.
"""

import struct
from typing import Any

from tensorlet.core.errors import InternalError

_HEADER = struct.Struct("<40xQ12xH")  # place and number of the sections
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")  # type, flags, place, size, link, info, alignment
_SYMBOL = struct.Struct("<IBxHQ8x")  # name, binding and type, section, offset
_RELOCATION = struct.Struct("<QIIq")  # offset, type, symbol, addend
_WORD = struct.Struct("<I")

_SHT_PROGBITS, _SHT_SYMTAB, _SHT_RELA = 1, 2, 4
_SHF_WRITE, _SHF_ALLOC = 1, 2
_GLOBAL_FUNCTION = 0x12

# The two architectures number their relocations apart.
_R_X86_64_PC32, _R_AARCH64_PREL32, _R_AARCH64_ADR_PREL_PG_HI21 = 2, 261, 275
_AARCH64_LO12_SHIFTS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}
"""ADD, and the loads of 1 to 16 bytes, which count their offset in those units."""


def link(code: bytes) -> tuple[bytearray, int]:
    """Code that runs from the start of any page, and where its entry lies in it."""
    first, count = _HEADER.unpack_from(code)
    sections = list(_SECTION.iter_unpack(code[first : first + count * _SECTION.size]))

    image = bytearray()
    starts: dict[int, int] = {}
    symbols: list[tuple[Any, ...]] = []
    names = 0
    relocations: list[tuple[int, bytes]] = []
    for number, (kind, flags, place, size, linked, patched, alignment) in enumerate(sections):
        content = code[place : place + size]
        if flags & _SHF_ALLOC:
            if kind != _SHT_PROGBITS or flags & _SHF_WRITE:
                raise InternalError("a kernel has a section that is neither code nor constants")
            image += bytes(-len(image) % max(alignment, 1))
            starts[number] = len(image)
            image += content
        elif kind == _SHT_SYMTAB:
            symbols, names = list(_SYMBOL.iter_unpack(content)), sections[linked][2]
        elif kind == _SHT_RELA:
            relocations.append((patched, content))

    for patched, content in relocations:
        for offset, kind, symbol, addend in _RELOCATION.iter_unpack(content):
            name, _, section, at = symbols[symbol]
            if section not in starts:
                called = code[names + name :].partition(b"\0")[0].decode()
                raise InternalError(f"a kernel calls the library function {called!r}")
            _relocate(image, kind, starts[patched] + offset, starts[section] + at + addend)
    (entry,) = [starts[home] + at for _, info, home, at in symbols if info == _GLOBAL_FUNCTION]
    return image, entry


def _relocate(image: bytearray, kind: int, place: int, target: int) -> None:
    """Makes the word at `place` refer to `target`."""
    (word,) = _WORD.unpack_from(image, place)
    if kind in (_R_X86_64_PC32, _R_AARCH64_PREL32):
        word = (target - place) & 0xFFFFFFFF
    elif kind == _R_AARCH64_ADR_PREL_PG_HI21:
        pages = (target >> 12) - (place >> 12)
        word |= (pages & 3) << 29 | (pages >> 2 & 0x7FFFF) << 5
    elif kind in _AARCH64_LO12_SHIFTS:
        word |= (target & 0xFFF) >> _AARCH64_LO12_SHIFTS[kind] << 10
    else:
        raise InternalError(f"a kernel has a relocation of the unknown type {kind}")
    _WORD.pack_into(image, place, word)
