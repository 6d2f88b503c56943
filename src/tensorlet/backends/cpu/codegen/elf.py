"""Reads object code, which is ELF on every system, and links a kernel's.

A kernel is one function and its constants, and calls nothing by name. So linking it means laying
its sections end to end and filling in the distances between them. LLVM's own linker maps each
section apart, and aborts the process when two land further apart than an instruction can reach.
"""

import struct
from typing import NamedTuple

from tensorlet.core.errors import InternalError

SHT_PROGBITS, SHT_SYMTAB, SHT_RELA = 1, 2, 4
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR = 1, 2, 4
GLOBAL_FUNCTION = 0x12

# The two architectures number their relocations apart.
R_X86_64_PC32, R_X86_64_PLT32, R_X86_64_PC64 = 2, 4, 24
R_AARCH64_PREL64, R_AARCH64_PREL32, R_AARCH64_ADR_PREL_PG_HI21 = 260, 261, 275
R_AARCH64_JUMP26, R_AARCH64_CALL26, R_AARCH64_LDST64_ABS_LO12_NC = 282, 283, 286
_AARCH64_LO12_SHIFTS = {277: 0, 278: 0, 284: 1, 285: 2, 286: 3, 299: 4}
"""ADD, and the loads of 1 to 16 bytes, which count their offset in those units."""

_HEADER = struct.Struct("<18xH20xQ12xHH")  # machine; place and number of sections; their names
_SECTION = struct.Struct("<IIQ8xQQIIQ8x")  # name, type, flags, place, size, link, info, alignment
_SYMBOL = struct.Struct("<IBxHQQ")  # name, binding and type, section, offset, size
_RELOCATION = struct.Struct("<QIIq")  # offset, type, symbol, addend
_WORD = struct.Struct("<I")


class Section(NamedTuple):
    name: str
    kind: int
    flags: int
    alignment: int
    size: int
    content: bytes


class Symbol(NamedTuple):
    name: str
    info: int
    section: int
    offset: int
    size: int


class Relocation(NamedTuple):
    section: int
    offset: int
    kind: int
    symbol: Symbol
    addend: int


class Relocatable(NamedTuple):
    machine: int
    sections: dict[int, Section]
    """Those that are loaded, by number."""
    symbols: list[Symbol]
    relocations: list[Relocation]


def parse(code: bytes) -> Relocatable:
    machine, first, count, section_names = _HEADER.unpack_from(code)
    headers = list(_SECTION.iter_unpack(code[first : first + count * _SECTION.size]))

    def string(table: int, offset: int) -> str:
        start = headers[table][3] + offset
        return code[start : code.index(0, start)].decode()

    sections: dict[int, Section] = {}
    symbols: list[Symbol] = []
    tables: list[tuple[int, bytes]] = []
    for number, (name, kind, flags, place, size, linked, patched, alignment) in enumerate(headers):
        content = code[place : place + size]
        if flags & SHF_ALLOC:
            title = string(section_names, name)
            sections[number] = Section(title, kind, flags, max(alignment, 1), size, content)
        elif kind == SHT_SYMTAB:
            symbols = [
                Symbol(string(linked, at), *rest) for at, *rest in _SYMBOL.iter_unpack(content)
            ]
        elif kind == SHT_RELA:
            tables.append((patched, content))
    relocations = [
        Relocation(patched, offset, kind, symbols[symbol], addend)
        for patched, content in tables
        if patched in sections
        for offset, kind, symbol, addend in _RELOCATION.iter_unpack(content)
    ]
    return Relocatable(machine, sections, symbols, relocations)


def link(code: bytes) -> tuple[bytearray, int]:
    """Code that runs from the start of any page, and where its entry lies in it."""
    kernel = parse(code)
    image = bytearray()
    starts: dict[int, int] = {}
    for number, section in kernel.sections.items():
        if section.kind != SHT_PROGBITS or section.flags & SHF_WRITE:
            raise InternalError("a kernel has a section that is neither code nor constants")
        image += bytes(-len(image) % section.alignment)
        starts[number] = len(image)
        image += section.content

    for patched, offset, kind, symbol, addend in kernel.relocations:
        if symbol.section not in starts:
            raise InternalError(f"a kernel calls the library function {symbol.name!r}")
        target = starts[symbol.section] + symbol.offset + addend
        relocate(image, kind, starts[patched] + offset, target)
    (entry,) = [starts[s.section] + s.offset for s in kernel.symbols if s.info == GLOBAL_FUNCTION]
    return image, entry


def relocate(image: bytearray, kind: int, offset: int, target: int, base: int = 0) -> None:
    """Makes the word at `offset` refer to the address `target`, if `image` lies at `base`."""
    distance = target - base - offset
    (word,) = _WORD.unpack_from(image, offset)
    if kind in (R_X86_64_PC64, R_AARCH64_PREL64):
        return struct.pack_into("<q", image, offset, distance)
    if kind in (R_X86_64_PC32, R_X86_64_PLT32, R_AARCH64_PREL32):
        word = _field(distance, 32)
    elif kind in (R_AARCH64_JUMP26, R_AARCH64_CALL26):
        word |= _field(distance >> 2, 26)
    elif kind == R_AARCH64_ADR_PREL_PG_HI21:
        pages = _field((target >> 12) - ((base + offset) >> 12), 21)
        word |= (pages & 3) << 29 | pages >> 2 << 5
    elif kind in _AARCH64_LO12_SHIFTS:
        word |= (target & 0xFFF) >> _AARCH64_LO12_SHIFTS[kind] << 10
    else:
        raise InternalError(f"the code has a relocation of the unknown type {kind}")
    return _WORD.pack_into(image, offset, word)


def _field(value: int, bits: int) -> int:
    if not -(1 << bits - 1) <= value < 1 << bits - 1:
        raise InternalError("the code refers to something further away than it can reach")
    return value & (1 << bits) - 1
