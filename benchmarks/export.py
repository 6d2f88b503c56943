"""Time exported MobileNetV2 libraries beside LiteRT and tensorlet, each in a fresh process.

    python benchmarks/export.py FOLDER [--threads N] [--rounds N] [NAME ...]

FOLDER is the one given to setup_peers.sh, and `cc` builds the program that calls the library.
Engines take turns within each round. Per engine: the time from process start to the first result
(the lowest round, so files are in the page cache) with its ratio to LiteRT's, the steady time (the
lowest of the rounds' medians) and peak memory. The libraries must give tensorlet's bits.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

MODELS = ["mobilenet_v2.tflite", "mobilenet_v2_int8.tflite"]
RUNS = 51

C_PROGRAM = r"""
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include "net.h"

static double now(void) {
  struct timespec t;
  clock_gettime(CLOCK_MONOTONIC, &t);
  return t.tv_sec + 1e-9 * t.tv_nsec;
}

int main(void) {
  static char input[INPUT_BYTES];
  net_tensor x = {input, DTYPE, RANK, {SHAPE}}, y;
  net_context *context;
  if (!fread(input, sizeof input, 1, fopen("x.raw", "rb"))) return 1;
  if (net_create(&context, THREADS, NULL)) return 1;
  for (int run = 0; run <= RUNS; run++) {
    if (net_run(context, 0, &x, &y)) return 1;
    printf("%.9f\n", now());
  }
  fwrite(y.data, OUTPUT_BYTES, 1, fopen("y.raw", "wb"));
  FILE *status = fopen("/proc/self/status", "r");
  for (int letter; (letter = getc(status)) != EOF;) putchar(letter);
}
"""

# These import only what a user's script would, since imports are most of a start.
PYTHON_PROGRAM = """
import time
import numpy as np
x = np.load({path!r} + ".input.npy")
{set_up}
times = []
for _ in range({runs} + 1):
    y = run()
    times.append(time.monotonic())
y.tofile("y.raw")
print(*times, open("/proc/self/status").read(), sep="\\n")
"""
SET_UPS = {
    "LiteRT": """
from ai_edge_litert.interpreter import Interpreter
lite = Interpreter({path!r}, num_threads={threads})
lite.allocate_tensors()
source, result = lite.get_input_details()[0]["index"], lite.get_output_details()[0]["index"]
def run():
    lite.set_tensor(source, x)
    lite.invoke()
    return lite.get_tensor(result)
""",
    "tensorlet": """
import tensorlet as tl
model = tl.load({path!r}, threads={threads})
run = lambda: next(iter(model.run({{{key!r}: x}}).values()))
""",
    "library from Python": """
import net
context = net.Context({threads})
run = lambda: next(iter(context.run({{{key!r}: x}}).values()))
""",
}


def build(path: Path, threads: int, peers: Path, folder: Path) -> dict[str, list]:
    """The command of each engine."""
    import tensorlet as tl

    x, model = np.load(f"{path}.input.npy"), tl.load(path, threads=threads)
    (key,) = model.inputs
    (y,) = model.run({key: x}).values()
    shape = ",".join(map(str, x.shape))
    options = ["--library", folder, "--name", "net", "--threads", str(threads), "--shape", shape]
    subprocess.run([sys.executable, "-m", "tensorlet", "compile", path, *options], check=True)
    x.tofile(folder / "x.raw")
    (folder / "main.c").write_text(C_PROGRAM)
    constants = {
        "INPUT_BYTES": x.nbytes,
        "OUTPUT_BYTES": y.nbytes,
        "DTYPE": f"NET_{x.dtype.name.upper()}",
        "RANK": x.ndim,
        "SHAPE": shape,
        "THREADS": threads,
        "RUNS": RUNS,
    }
    defines = [f"-D{name}={value}" for name, value in constants.items()]
    command = ["cc", "-O2", *defines, "main.c", "-L.", "-lnet", "-Wl,-rpath,$ORIGIN"]
    subprocess.run(command, cwd=folder, check=True)
    commands = {}
    for engine, set_up in SET_UPS.items():
        set_up = set_up.format(path=str(path), threads=threads, key=key)
        script = PYTHON_PROGRAM.format(path=str(path), set_up=set_up, runs=RUNS)
        commands[engine] = [sys.executable if engine == "tensorlet" else peers, "-c", script]
    return commands | {"library from C": ["./a.out"]}


def measure(command: list, folder: Path) -> tuple[float, float, float]:
    """Milliseconds to the first result and of a steady run, and megabytes."""
    settings, start = os.environ | {"OPENBLAS_NUM_THREADS": "1"}, time.monotonic()
    done = subprocess.run(command, cwd=folder, env=settings, capture_output=True, check=True)
    times = 1000 * (np.array(done.stdout.split()[: RUNS + 1], float) - start)
    peak = int(done.stdout.split(b"VmHWM:")[1].split()[0]) / 1024
    return times[0], np.median(np.diff(times)), peak


def race(path: Path, args: argparse.Namespace, folder: Path) -> None:
    commands = build(path, args.threads, args.folder.absolute() / "venv/bin/python", folder)
    rounds, results = {engine: [] for engine in commands}, {}
    for _ in range(args.rounds):
        for engine, command in commands.items():
            rounds[engine].append(measure(command, folder))
            results[engine] = (folder / "y.raw").read_bytes()
    assert results["library from C"] == results["library from Python"] == results["tensorlet"]
    sizes = [x.stat().st_size / 1e6 for x in (path, folder / "libnet.so")]
    print("{}: {:.1f} MB, and its library {:.1f} MB".format(path.name, *sizes))
    best = {engine: np.min(figures, axis=0) for engine, figures in rounds.items()}
    for engine, (first, steady, peak) in best.items():
        ratio = first / best["LiteRT"][0]
        print(f"  {engine:20} first {first:6.1f} ms ({ratio:.2f}) {steady:8.2f} ms {peak:5.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=MODELS)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_intermixed_args()
    for name in args.names:
        with tempfile.TemporaryDirectory() as folder:
            race((args.folder / "models" / name).absolute(), args, Path(folder))


if __name__ == "__main__":
    main()
