"""The file format of a shared object: its segments, and the tables that the loader reads."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from tensorlet.backends.cpu.codegen.elf import (
    SHF_ALLOC,
    SHF_EXECINSTR,
    SHF_WRITE,
    SHT_PROGBITS,
    SHT_RELA,
)
from tensorlet.core.errors import InternalError

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SEGMENT = struct.Struct("<IIQQQQQQ")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBxHQQ")
_RELOCATION = struct.Struct("<QIIq")
_VERSION = struct.Struct("<HHHHIIIII")  # a definition, and its one name
_TAG = struct.Struct("<qQ")

SHT_NOBITS = 8
_SHT_STRTAB = 3
_PT_LOAD, _PT_DYNAMIC, _PT_GNU_STACK, _PT_GNU_RELRO = 1, 2, 0x6474E551, 0x6474E552
_X, _W, _R = 1, 2, 4
_DT_NEEDED, _DT_SYMENT, _DT_RELAENT, _DT_SONAME = 1, 11, 9, 14
_DT_FLAGS_1, _DT_VERDEFNUM = 0x6FFFFFFB, 0x6FFFFFFD
_DF_1_NOW, _DF_1_NODELETE = 1, 8
_HIDDEN_VERSION = 0x8000

_RELRO = (".init_array", ".fini_array", ".data.rel.ro", ".got", ".dynamic")
WRITABLE = (*_RELRO, ".data", ".bss")
_SEGMENTS = (
    (_R, (".hash", ".dynsym", ".dynstr", ".gnu.version", ".gnu.version_d", ".rela.dyn", ".rodata")),
    (_R | _X, (".text",)),
    (_R | _W, _RELRO),
    (_R | _W, (".data", ".bss")),
    (_R, (".lrodata",)),  # Last, so that its size puts no distance between code and its data.
)


class _Kind(NamedTuple):
    type: int = SHT_PROGBITS
    entry_size: int = 0
    link: str = ""
    address_tag: int = 0
    size_tag: int = 0


_KINDS = {
    ".hash": _Kind(5, 4, ".dynsym", 4),
    ".dynsym": _Kind(11, _SYMBOL.size, ".dynstr", 6),
    ".dynstr": _Kind(_SHT_STRTAB, 0, "", 5, 10),
    ".gnu.version": _Kind(0x6FFFFFFF, 2, ".dynsym", 0x6FFFFFF0),
    ".gnu.version_d": _Kind(0x6FFFFFFD, 0, ".dynstr", 0x6FFFFFFC),
    ".rela.dyn": _Kind(SHT_RELA, _RELOCATION.size, ".dynsym", 7, 8),
    ".init_array": _Kind(14, 8, "", 25, 27),
    ".fini_array": _Kind(15, 8, "", 26, 28),
    ".dynamic": _Kind(6, _TAG.size, ".dynstr"),
    ".bss": _Kind(SHT_NOBITS),
}


class Export(NamedTuple):
    name: str
    info: int
    section: str
    offset: int
    size: int


class Pointer(NamedTuple):
    """An address that the loader writes: `addend` past `target`, a section or an import."""

    section: str
    offset: int
    kind: int
    target: str
    addend: int


class OutputSection:
    def __init__(self, name: str) -> None:
        self.kind = _KINDS.get(name, _Kind())
        self.content = bytearray()
        self.borrowed: list[Any] = []
        """Buffers that follow `content`."""
        self.size = self.address = self.place = self.flags = self.info = 0
        self.alignment = 8


class Output:
    """A shared object that is being put together: `append`, then `lay_out`, then `buffers`."""

    def __init__(self, machine: int, page: int) -> None:
        self.sections: dict[str, OutputSection] = {}
        self.exports: list[Export] = []
        self.imports: dict[str, bool] = {}
        """Whether each is weak."""
        self.pointers: list[Pointer] = []
        self._machine, self._page = machine, page
        self._segments: list[bytes] = []

    def append(self, name: str, content: Any, alignment: int = 1) -> int:
        """Adds to a section, and gives the offset. The content of `.bss` is its size."""
        if alignment > 4096:
            raise InternalError("the loader aligns nothing to more than a page")
        section = self.sections.get(name) or self.sections.setdefault(name, OutputSection(name))
        section.alignment = max(section.alignment, alignment)
        padding = bytes(-section.size % alignment)
        offset = section.size + len(padding)
        section.size = offset + (content if name == ".bss" else len(content))
        if name == ".lrodata":
            section.borrowed += [padding, content]
        elif name != ".bss":
            section.content += padding + content
        return offset

    def lay_out(
        self, soname: str, needed: Sequence[str], versions: Sequence[str], stays_loaded: bool
    ) -> None:
        """Adds the loader's tables, and gives each section its address."""
        self.append(".dynstr", b"\0")
        exports = [export for export in self.exports for _ in versions or [""]]
        names = [*self.imports, *(export.name for export in exports)]
        strings = {name: self._string(name) for name in dict.fromkeys(names)}
        tags = [(_DT_NEEDED, self._string(name)) for name in needed]
        tags += [(_DT_SONAME, self._string(soname)), (_DT_SYMENT, _SYMBOL.size)]
        tags.append((_DT_FLAGS_1, _DF_1_NOW | _DF_1_NODELETE * stays_loaded))
        if versions:
            self._add_versions(soname, versions)
            tags.append((_DT_VERDEFNUM, 1 + len(versions)))
        if self.pointers:
            self.append(".rela.dyn", bytes(_RELOCATION.size * len(self.pointers)))
            tags.append((_DT_RELAENT, _RELOCATION.size))
        self.append(".hash", _hash_table(names))
        self.append(".dynsym", bytes(_SYMBOL.size * (1 + len(names))))
        self.sections[".dynsym"].info = 1  # the first symbol that is not local
        self.append(".dynamic", bytes(_TAG.size * (len(tags) + len(self._table_tags()) + 1)))

        self._place_sections()
        numbers = {name: number for number, name in enumerate(self.sections, 1)}
        symbols = [
            _SYMBOL.pack(strings[name], 0x20 if weak else 0x10, 0, 0, 0)
            for name, weak in self.imports.items()
        ]
        for name, info, section, offset, size in exports:
            address = self.sections[section].address + offset
            symbols.append(_SYMBOL.pack(strings[name], info, numbers[section], address, size))
        self.sections[".dynsym"].content[_SYMBOL.size :] = b"".join(symbols)
        tags += [*self._table_tags(), (0, 0)]
        self.sections[".dynamic"].content[:] = b"".join(_TAG.pack(*tag) for tag in tags)
        if self.pointers:
            self.sections[".rela.dyn"].content[:] = self._relocations()

    def buffers(self) -> list[Any]:
        body: list[Any] = []
        end = _HEADER.size + _SEGMENT.size * len(self._segments)
        numbers = {"": 0} | {name: number for number, name in enumerate(self.sections, 1)}
        names = b"\0.shstrtab\0"
        headers = [bytes(_SECTION.size)]
        for name, section in self.sections.items():
            kind = section.kind
            where = section.address, section.place, section.size
            rest = numbers[kind.link], section.info, section.alignment, kind.entry_size
            headers.append(_SECTION.pack(len(names), kind.type, section.flags, *where, *rest))
            names += name.encode() + b"\0"
            body.append(bytes(section.place - end))
            body += [section.content, *section.borrowed]
            end = section.place + (0 if kind.type == SHT_NOBITS else section.size)
        headers.append(_SECTION.pack(1, _SHT_STRTAB, 0, 0, end, len(names), 0, 0, 1, 0))
        names += bytes(-(end + len(names)) % 8)
        header = _HEADER.pack(
            *(b"\x7fELF\2\1\1", 3, self._machine, 1, 0, _HEADER.size, end + len(names), 0),
            *(_HEADER.size, _SEGMENT.size, len(self._segments)),
            *(_SECTION.size, len(headers), len(headers) - 1),
        )
        return [header, *self._segments, *body, names, *headers]

    def _string(self, text: str) -> int:
        return self.append(".dynstr", text.encode() + b"\0")

    def _add_versions(self, soname: str, versions: Sequence[str]) -> None:
        for number, name in enumerate([soname, *versions], 1):
            following = _VERSION.size if number <= len(versions) else 0
            fields = 1, number == 1, number, 1, _hash(name), 20, following, self._string(name), 0
            self.append(".gnu.version_d", _VERSION.pack(*fields))
        self.sections[".gnu.version_d"].info = 1 + len(versions)
        each = [2, *(_HIDDEN_VERSION | 2 + later for later in range(1, len(versions)))]
        numbers = [0, *[1] * len(self.imports), *each * len(self.exports)]
        self.append(".gnu.version", struct.pack(f"<{len(numbers)}H", *numbers))

    def _table_tags(self) -> list[tuple[int, int]]:
        tags = [(section.kind.address_tag, section.address) for section in self.sections.values()]
        tags += [(section.kind.size_tag, section.size) for section in self.sections.values()]
        return [tag for tag in tags if tag[0]]

    def _relocations(self) -> bytes:
        numbers = {name: number for number, name in enumerate(self.imports, 1)}
        entries = []
        for section, offset, kind, target, addend in self.pointers:
            if target not in numbers:
                addend += self.sections[target].address
            address = self.sections[section].address + offset
            entries.append(_RELOCATION.pack(address, kind, numbers.get(target, 0), addend))
        return b"".join(entries)

    def _place_sections(self) -> None:
        """Segments touch in the file. In memory, each lies a page further on than the last."""
        groups = [
            (access, {name: self.sections[name] for name in names if name in self.sections})
            for access, names in _SEGMENTS
        ]
        groups = [group for group in groups if any(s.size for s in group[1].values())]
        empty = {name: self.sections[name] for name in self.sections}
        place = _HEADER.size + _SEGMENT.size * (len(groups) + 3)
        start = shift = 0
        for access, sections in groups:
            flags = SHF_ALLOC | SHF_WRITE * bool(access & _W) | SHF_EXECINSTR * bool(access & _X)
            for name, section in sections.items():
                place += -place % section.alignment
                section.place, section.address, section.flags = place, place + shift, flags
                end = section.address + section.size
                place += 0 if name == ".bss" else section.size
                del empty[name]
            limit = end + -end % self._page
            where = start, start + shift, place - start
            if ".dynamic" in sections:
                end = limit  # The loader protects only whole pages.
                self._add_segment(_PT_GNU_RELRO, _R, *where, end - start - shift, 1)
            self._add_segment(_PT_LOAD, access, *where, end - start - shift, self._page)
            start, shift = place, limit - place + place % self._page
        for section in empty.values():
            section.place, section.address, section.alignment = place, end, 1
        dynamic = self.sections[".dynamic"]
        where = dynamic.place, dynamic.address, dynamic.size
        self._add_segment(_PT_DYNAMIC, _R | _W, *where, dynamic.size, 8)
        self._add_segment(_PT_GNU_STACK, _R | _W, 0, 0, 0, 0, 16)
        self.sections = {name: s for _, group in groups for name, s in group.items()} | empty

    def _add_segment(self, kind: int, access: int, place: int, address: int, *sizes: int) -> None:
        self._segments.append(_SEGMENT.pack(kind, access, place, address, address, *sizes))


def _hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ (value & 0xF0000000) >> 24) & 0x0FFFFFFF
    return value


def _hash_table(names: Sequence[str]) -> bytes:
    buckets, chains = [0] * (len(names) | 1), [0] * (1 + len(names))
    for number, name in enumerate(names, 1):
        bucket = _hash(name) % len(buckets)
        chains[number], buckets[bucket] = buckets[bucket], number
    words = [len(buckets), len(chains), *buckets, *chains]
    return struct.pack(f"<{len(words)}I", *words)
