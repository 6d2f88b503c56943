"""Race tensorlet's bfloat16 and int8 against those of ONNX Runtime and OpenVINO.

    PEER_PYTHON precision.py FOLDER --ours PYTHON [--threads N] [NAME ...]

FOLDER is as for race.py. ONNX Runtime's own tools make the 8-bit models. The static one is
calibrated on the very input that it is then judged on, which favours it. An error is the largest
difference from TensorFlow's result, as a share of the largest output.
"""

import argparse
import sys
from pathlib import Path

import numpy as np
import race
from onnxruntime import InferenceSession, quantization

ROUNDS = 2


class OneSample(quantization.CalibrationDataReader):
    def __init__(self, path: Path) -> None:
        name = InferenceSession(f"{path}.onnx").get_inputs()[0].name
        self._feeds = iter([{name: np.load(f"{path}.input.npy")}])

    def get_next(self) -> dict | None:
        return next(self._feeds, None)


def quantize(path: Path) -> None:
    source, dynamic, static = (Path(f"{path}{kind}.onnx") for kind in ("", ".dynamic", ".static"))
    if source.exists() and not static.exists():
        options = {"per_channel": True, "op_types_to_quantize": ["MatMul", "Gemm"]}
        quantization.quantize_dynamic(source, dynamic, **options)
        options["op_types_to_quantize"] = None if "resnet" in path.name else ["MatMul", "Gemm"]
        unsigned = quantization.QuantType.QUInt8
        quantization.quantize_static(
            source, static, OneSample(path), activation_type=unsigned, **options
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--ours", required=True, help="a Python that has tensorlet installed")
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_intermixed_args()
    models = args.folder / "models"
    names = args.names or sorted(p.name.removesuffix(".input.npy") for p in models.glob("*.npy"))
    engines = [name for name in race.ENGINES if " " in name]
    print("| Model |", " | ".join(engines), "|\n|---|" + "---:|" * len(engines))
    for path in (models / name for name in names):
        if path.name != "gpt2_generate":  # ONNX Runtime cannot run its conversion.
            quantize(path)
        expected = np.array(race.measure(sys.executable, "tensorflow", path, args.threads)["y"])
        runs: dict[str, list] = {engine: [] for engine in engines}
        for engine in engines * ROUNDS:
            python = args.ours if engine.startswith("tensorlet") else sys.executable
            runs[engine].append(race.measure(python, engine, path, args.threads))
        cells = [
            f"{min(run['ms'] for run in own):.3g} ms, "
            f"{np.abs(own[0]['y'] - expected).max() / np.abs(expected).max():.1%}"
            if all(own)
            else ""
            for own in runs.values()
        ]
        print(f"| {path.name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
