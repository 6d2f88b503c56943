"""Records models of an add-on library, with its results, for the tests that run without it.

    python -m scripts.record_add_on_results text       needs tensorflow-text and sentencepiece
    python -m scripts.record_add_on_results forests    needs tensorflow-decision-forests
    python -m scripts.record_add_on_results addons     needs tensorflow-addons
    python -m scripts.record_add_on_results datasets   needs only TensorFlow

Each library needs its own release of TensorFlow, and none needs tensorlet. For a wider comparison,
record `--large --runs 300 --to FOLDER`, and run the tests with ADD_ON_RECORDINGS=FOLDER.
"""

import argparse
import importlib
import json
import tempfile
import zipfile
from pathlib import Path

import numpy as np


def to_json(array):
    items = array.ravel().tolist()
    items = [x.decode("latin-1") for x in items] if array.dtype.hasobject else items
    return {"dtype": array.dtype.name, "shape": array.shape, "items": items}


def record(signature, count):
    rng = np.random.default_rng(0)
    return [
        [{name: to_json(x) for name, x in part.items()} for part in (inputs, signature.run(inputs))]
        for inputs in (signature.make_inputs(rng) for _ in range(count))
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("library", choices=["text", "forests", "addons", "datasets"])
    parser.add_argument("--large", action="store_true", help="models too large to commit")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--to", type=Path, default=Path(__file__).parents[1] / "tests" / "data")
    options = parser.parse_args()
    models = importlib.import_module(f"scripts.add_ons.{options.library}_models").MODELS
    with tempfile.TemporaryDirectory() as scratch:
        folder, runs = Path(scratch), {}
        for name, make in models.items():
            signatures = make(folder / name, not options.large)
            runs[name] = {key: record(x, options.runs) for key, x in signatures.items()}
        (folder / "runs.json").write_text(json.dumps(runs, separators=(",", ":")))
        with zipfile.ZipFile(options.to / f"{options.library}.zip", "w") as archive:
            for path in sorted(x for x in folder.rglob("*") if x.is_file()):
                entry = zipfile.ZipInfo(path.relative_to(folder).as_posix())
                archive.writestr(entry, path.read_bytes(), zipfile.ZIP_LZMA)


if __name__ == "__main__":
    main()
