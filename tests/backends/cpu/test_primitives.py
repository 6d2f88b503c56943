import subprocess
import sys

SCRIPT = """
import importlib, pkgutil
from tensorlet.backends.cpu import lowering, primitives

def registered():
    return {*primitives.ELEMENTWISE, *primitives.ANCHORS, *primitives.OTHERS}

at_once = registered()
for module in pkgutil.walk_packages(lowering.__path__, f"{lowering.__name__}."):
    importlib.import_module(module.name)
prefixes = tuple(prefix for group in primitives.DEFERRED.values() for prefix in group)
assert registered() > at_once
print(*(name for name in registered() - at_once if not name.startswith(prefixes)))
"""


def test_every_primitive_is_registered_at_once_or_deferred():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, []), done.stderr
