"""Record the bytecode that each given Python makes of the test functions for Lambda layers.

Usage: python -m scripts.record_lambda_bytecode PYTHON...
"""

import json
import lzma
import subprocess
import sys

from tests.support.lambdas import RECORDED, REFUSED, TRANSLATED

# This runs in the other interpreter.
_DUMPING = """
import base64, json, marshal, sys
def dumped(source):
    names = {}
    exec(source, names)
    f = names["f"]
    closure = f.__closure__ and [cell.cell_contents for cell in f.__closure__]
    return base64.encodebytes(marshal.dumps(f.__code__)).decode(), f.__defaults__, closure
functions = {source: dumped(source) for source in json.load(sys.stdin)}
json.dump({"%d.%d" % sys.version_info[:2]: functions}, sys.stdout)
"""

if __name__ == "__main__":
    sources = json.dumps([*TRANSLATED.values(), *REFUSED.values()]).encode()
    recorded = {}
    for python in sys.argv[1:]:
        recorded |= json.loads(subprocess.check_output([python, "-c", _DUMPING], input=sources))
    RECORDED.write_bytes(lzma.compress(json.dumps(recorded, sort_keys=True).encode()))
