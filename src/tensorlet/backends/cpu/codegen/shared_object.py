"""A static linker that makes a Linux shared object of position-independent object code.

References between the parts are bound here, so nothing in the host can interpose them. Whatever no
part defines is imported through the global offset table (GOT) when the library loads. Imports name
no version, so a library loads with any glibc, and gets the oldest version of each function.
Unwinding tables are dropped, and thread-local variables are refused.
"""

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from tensorlet.backends.cpu.codegen import elf, elf_output
from tensorlet.backends.cpu.codegen.elf_output import Export, Output
from tensorlet.core.errors import InternalError

_SHF_TLS = 0x400
_SHN_ABS = 0xFFF1
_STB_LOCAL, _STB_WEAK = 0, 2
_GLOBAL_OBJECT = 0x11

_BRANCHES = {elf.R_X86_64_PLT32, elf.R_AARCH64_JUMP26, elf.R_AARCH64_CALL26}
_THROUGH_GOT = {
    9: elf.R_X86_64_PC32,  # GOTPCREL
    41: elf.R_X86_64_PC32,  # GOTPCRELX
    42: elf.R_X86_64_PC32,  # REX_GOTPCRELX
    311: elf.R_AARCH64_ADR_PREL_PG_HI21,  # ADR_GOT_PAGE
    312: elf.R_AARCH64_LDST64_ABS_LO12_NC,  # LD64_GOT_LO12_NC
}
"""Relocations that mean a symbol's slot in the GOT, and how each reaches that slot."""


class Blob(NamedTuple):
    """Read-only bytes, which code names as an external symbol. `content` is any flat buffer."""

    content: Any
    alignment: int = 64
    executable: bool = False


class _Machine(NamedTuple):
    page: int
    absolute: int
    relative: int
    stub: bytes
    """Jumps to the address in a slot of the GOT."""
    stub_relocations: tuple[tuple[int, int, int], ...]


_MACHINES = {
    62: _Machine(1 << 12, 1, 8, bytes.fromhex("ff2500000000cccc"), ((2, elf.R_X86_64_PC32, -4),)),
    183: _Machine(
        1 << 16,
        257,
        1027,
        struct.pack("<3I", 0x90000010, 0xF9400211, 0xD61F0220),  # adrp x16; ldr x17; br x17
        ((0, elf.R_AARCH64_ADR_PREL_PG_HI21, 0), (4, elf.R_AARCH64_LDST64_ABS_LO12_NC, 0)),
    ),
}


class _Place(NamedTuple):
    """An address, before the sections have theirs."""

    section: str
    offset: int


_Target = _Place | str
"""A place in the library, or the name of an import."""


def link(
    objects: Sequence[bytes],
    *,
    soname: str,
    exports: Iterable[str],
    blobs: Mapping[str, Blob] | None = None,
    needed: Sequence[str] = ("libc.so.6",),
    versions: Sequence[str] = (),
    stays_loaded: bool = False,
) -> list[Any]:
    """The library's file, as buffers to write one after another. Large blobs are not copied.

    Every export has each of `versions`; a program that is linked now asks for the first.
    With `stays_loaded`, `dlclose` leaves the library in memory.
    """
    parsed = [elf.parse(code) for code in objects]
    numbers = {part.machine for part in parsed}
    if len(numbers) != 1 or not numbers <= _MACHINES.keys():
        raise InternalError("a library is made of code for either x86-64 or AArch64")
    linker = _Linker(*numbers)
    starts = [linker.add_object(part) for part in parsed]
    for name, blob in (blobs or {}).items():
        linker.add_blob(name, blob)
    for part, placed in zip(parsed, starts):
        linker.add_relocations(part, placed)

    output = linker.output
    for name in exports:
        if name not in linker.defined:
            raise InternalError(f"the library does not define its export {name!r}")
        place, info, size = linker.defined[name]
        output.exports.append(Export(name, info, *place, size))
    output.lay_out(soname, needed, versions, stays_loaded)
    linker.patch()
    return output.buffers()


class _Linker:
    def __init__(self, machine: int) -> None:
        self.machine = _MACHINES[machine]
        self.output = Output(machine, self.machine.page)
        self.defined: dict[str, tuple[_Place, int, int]] = {}
        self._slots: dict[_Target, _Place] = {}
        self._stubs: dict[str, _Place] = {}
        self._patches: list[tuple[_Place, int, _Place, int]] = []

    def add_object(self, part: elf.Relocatable) -> dict[int, _Place]:
        starts = {}
        for number, section in part.sections.items():
            if section.name != ".eh_frame" and not section.name.startswith(".note"):
                name = _output_section(section)
                content = section.size if name == ".bss" else section.content
                starts[number] = self._append(name, content, section.alignment)
        for symbol in part.symbols:
            if symbol.info >> 4 == _STB_LOCAL or not symbol.section:
                continue
            if symbol.section >= _SHN_ABS:
                raise InternalError(f"the symbol {symbol.name!r} lies in no section")
            place = _after(starts[symbol.section], symbol.offset)
            self._define(symbol.name, place, symbol.info, symbol.size)
        return starts

    def add_blob(self, name: str, blob: Blob) -> None:
        content = memoryview(blob.content)
        content = content.cast("B") if content.nbytes else memoryview(b"")
        place = self._append(".text" if blob.executable else ".lrodata", content, blob.alignment)
        info = elf.GLOBAL_FUNCTION if blob.executable else _GLOBAL_OBJECT
        self._define(name, place, info, content.nbytes)

    def add_relocations(self, part: elf.Relocatable, starts: dict[int, _Place]) -> None:
        for section, offset, kind, symbol, addend in part.relocations:
            if section not in starts:
                continue
            place, target = _after(starts[section], offset), self._resolve(symbol, starts)
            if kind == self.machine.absolute:
                self._point(place, target, addend)
            elif kind in _THROUGH_GOT:
                self._patches.append((place, _THROUGH_GOT[kind], self._slot(target), addend))
            elif isinstance(target, _Place):
                self._patches.append((place, kind, target, addend))
            elif kind in _BRANCHES:
                self._patches.append((place, kind, self._stub(target), addend))
            else:
                raise InternalError(f"the code takes {target!r} for local, but nothing defines it")

    def patch(self) -> None:
        sections = self.output.sections
        for place, kind, target, addend in self._patches:
            home = sections[place.section]
            address = sections[target.section].address + target.offset + addend
            elf.relocate(home.content, kind, place.offset, address, home.address)

    def _append(self, section: str, content: Any, alignment: int) -> _Place:
        return _Place(section, self.output.append(section, content, alignment))

    def _define(self, name: str, place: _Place, info: int, size: int) -> None:
        if name in self.defined:
            if info >> 4 == _STB_WEAK:
                return
            if self.defined[name][1] >> 4 != _STB_WEAK:
                raise InternalError(f"the library defines {name!r} twice")
        self.defined[name] = place, info, size

    def _resolve(self, symbol: elf.Symbol, starts: dict[int, _Place]) -> _Target:
        if symbol.info >> 4 == _STB_LOCAL:
            return _after(starts[symbol.section], symbol.offset)
        if symbol.name in self.defined:
            return self.defined[symbol.name][0]
        imports = self.output.imports
        imports[symbol.name] = imports.get(symbol.name, True) and symbol.info >> 4 == _STB_WEAK
        return symbol.name

    def _point(self, place: _Place, target: _Target, addend: int) -> None:
        """Has the loader write an address at `place`."""
        if place.section not in elf_output.WRITABLE:
            raise InternalError("the code is not position-independent")
        if isinstance(target, _Place):
            pointer = elf_output.Pointer(*place, self.machine.relative, *_after(target, addend))
        else:
            pointer = elf_output.Pointer(*place, self.machine.absolute, target, addend)
        self.output.pointers.append(pointer)

    def _slot(self, target: _Target) -> _Place:
        if target not in self._slots:
            self._slots[target] = self._append(".got", bytes(8), 8)
            self._point(self._slots[target], target, 0)
        return self._slots[target]

    def _stub(self, name: str) -> _Place:
        if name not in self._stubs:
            stub = self._stubs[name] = self._append(".text", self.machine.stub, 4)
            for offset, kind, addend in self.machine.stub_relocations:
                self._patches.append((_after(stub, offset), kind, self._slot(name), addend))
        return self._stubs[name]


def _after(place: _Place, distance: int) -> _Place:
    return _Place(place.section, place.offset + distance)


def _output_section(section: elf.Section) -> str:
    if section.flags & _SHF_TLS:
        raise InternalError("the code has thread-local variables")
    if section.flags & elf.SHF_EXECINSTR:
        return ".text"
    if section.kind == elf_output.SHT_NOBITS:
        return ".bss"
    if section.name.startswith((".init_array", ".ctors")):
        return ".init_array"
    if section.name.startswith((".fini_array", ".dtors")):
        return ".fini_array"
    if section.name.startswith(".data.rel.ro"):
        return ".data.rel.ro"
    return ".data" if section.flags & elf.SHF_WRITE else ".rodata"
