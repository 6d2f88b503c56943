"""Write the opcodes of each given Python, for reading the bytecode in Keras files.

Usage: build_opcode_table.py PYTHON...  with one interpreter of each version from 3.6 on.
"""

import subprocess
import sys
from pathlib import Path

TABLE = Path(__file__).parents[1] / "src/tensorlet/formats/keras/opcodes.tsv"

# This runs in the other interpreter. Each entry is NAME:number:words of inline cache.
_LISTING = """
import opcode, sys
caches = getattr(opcode, "_inline_cache_entries", [0] * 256)
def entry(name, number):
    words = caches[number] if isinstance(caches, list) else caches.get(name, 0)
    return "%s:%d:%d" % (name, number, words)
stored = sorted(x for x in opcode.opmap.items() if x[1] < 256 and "INSTRUMENTED" not in x[0])
print("%d.%d\\t" % sys.version_info[:2] + " ".join(entry(*x) for x in stored))
"""

if __name__ == "__main__":
    rows = [subprocess.check_output([python, "-c", _LISTING], text=True) for python in sys.argv[1:]]
    rows.sort(key=lambda row: [int(number) for number in row.partition("\t")[0].split(".")])
    TABLE.write_text("".join(rows), "ascii")
