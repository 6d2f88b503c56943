import subprocess
import sys

import pytest

DENIED = """
import ctypes, sys, warnings
import numpy as np
import tensorlet as tl

PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))):
    sys.exit(77)
graph = tl.Graph()
x = graph.placeholder(tl.float32, [None, 64])
y = tl.reduce_sum(x @ np.ones((64, 64), np.float32))
warnings.simplefilter("always")
for engine in ("auto", "compiled"):
    for rows in (1, 2):
        print(int(tl.Session(graph, engine=engine).run(y, {x: np.ones((rows, 64), np.float32)})))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it asks Linux to deny the memory")
def test_without_executable_memory_numpy_runs_after_one_warning():
    done = subprocess.run([sys.executable, "-c", DENIED], capture_output=True, text=True)
    if done.returncode == 77:
        pytest.skip("this kernel cannot deny it")
    assert done.stdout.split() == ["4096", "8192"] * 2, done.stderr
    assert done.stderr.count("kernels: the system denies") == done.stderr.count("Warning") == 1
