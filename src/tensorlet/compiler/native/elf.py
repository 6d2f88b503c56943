"""Loads a kernel's object code without LLVM, on x86-64 Linux.

A kernel is one function and its constants, and calls nothing by name. So linking it means laying
its sections end to end and filling in the distances between them.
"""

import ctypes
import mmap
import struct
import sys
from functools import cache
from typing import Any

_IDENTITY = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_HEADER = struct.Struct("<16xHH20xQ12xH")  # type, machine, place and number of the sections
_SECTION = struct.Struct("<4xIQ8xQQIIQ8x")  # type, flags, place, size, link, info, alignment
_SYMBOL = struct.Struct("<4xBxHQ8x")  # binding and type, section, offset
_RELOCATION = struct.Struct("<QIIq")  # offset, type, symbol, addend

_ET_REL, _EM_X86_64 = 1, 62
_SHT_PROGBITS, _SHT_SYMTAB, _SHT_RELA = 1, 2, 4
_SHF_WRITE, _SHF_ALLOC = 1, 2
_GLOBAL_FUNCTION = 0x12
_R_X86_64_PC32 = 2


def link(code: bytes) -> tuple[Any, int] | None:
    """What keeps the code loaded, and the address of its entry; None if it takes LLVM."""
    laid_out = lay_out(code) if sys.platform == "linux" else None
    if laid_out is None:
        return None
    image, entry = laid_out
    try:
        memory = mmap.mmap(-1, len(image), flags=mmap.MAP_PRIVATE)
    except OSError as error:
        raise MemoryError(f"there is no room for compiled code: {error.strerror}") from None
    memory.write(image)
    address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
    if _mprotect()(address, len(image), mmap.PROT_READ | mmap.PROT_EXEC):
        return None
    return memory, address + entry


def lay_out(code: bytes) -> tuple[bytearray, int] | None:
    """Code that runs from the start of any page, and where its entry lies in it."""
    if not code.startswith(_IDENTITY):
        return None
    file_type, machine, first, count = _HEADER.unpack_from(code)
    if (file_type, machine) != (_ET_REL, _EM_X86_64):
        return None
    sections = list(_SECTION.iter_unpack(code[first : first + count * _SECTION.size]))

    image = bytearray()
    starts: dict[int, int] = {}
    symbols: list[tuple[Any, ...]] = []
    relocations: list[tuple[int, bytes]] = []
    for number, (kind, flags, place, size, _, patched, alignment) in enumerate(sections):
        content = code[place : place + size]
        if flags & _SHF_ALLOC:
            if kind != _SHT_PROGBITS or flags & _SHF_WRITE:
                return None
            image += bytes(-len(image) % max(alignment, 1))
            starts[number] = len(image)
            image += content
        elif kind == _SHT_SYMTAB:
            symbols = list(_SYMBOL.iter_unpack(content))
        elif kind == _SHT_RELA:
            relocations.append((patched, content))

    places = [starts[section] + at if section in starts else None for _, section, at in symbols]
    for patched, content in relocations:
        for offset, kind, symbol, addend in _RELOCATION.iter_unpack(content):
            if kind != _R_X86_64_PC32 or places[symbol] is None or patched not in starts:
                return None
            at = starts[patched] + offset
            struct.pack_into("<i", image, at, places[symbol] + addend - at)
    entries = [at for at, (info, *_) in zip(places, symbols) if info == _GLOBAL_FUNCTION]
    return (image, entries[0]) if len(entries) == 1 and entries[0] is not None else None


@cache
def _mprotect() -> Any:
    function = ctypes.CDLL(None).mprotect
    function.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
    return function
