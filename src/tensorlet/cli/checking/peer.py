"""Runs a model on TensorFlow or LiteRT, in another Python."""

import json
import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from tensorlet.cli.checking import peer_script
from tensorlet.core.errors import NotFoundError, UnavailableError
from tensorlet.formats.sniffing import Kind
from tensorlet.inputs.opened import Entry, Feed
from tensorlet.inputs.ports import Port

_TIMEOUT = 900


@dataclass(frozen=True)
class PeerRun:
    runtime: str
    results: dict[str, Any]
    seconds: float | None


class Peer:
    def __init__(self, python: Path) -> None:
        """`python` is an interpreter, or the folder of its environment."""
        candidates = (python, python / "bin/python", python / "Scripts/python.exe")
        found = next(filter(None, (shutil.which(path) for path in candidates)), None)
        if found is None:
            raise NotFoundError(f"--against takes a Python interpreter, which {python} is not")
        self._python = found

    def run(self, entry: Entry, feed: Feed, inner: Mapping[str, Port] | None = None) -> PeerRun:
        """The outputs, or else those of the `inner` tensors that it can give."""
        outputs = entry.outputs if inner is None else inner
        job = _job(entry, [entry.port(key) for key in feed], list(outputs.values()))
        job["is_inner"] = inner is not None
        with tempfile.TemporaryDirectory(prefix="tensorlet-") as name:
            folder = Path(name)
            (folder / "job.json").write_text(json.dumps(job), "utf-8")
            peer_script.save_arrays(folder / "inputs.npz", entry.prepared(feed)[1])
            reply = self._start(folder)
            arrays = iter(peer_script.load_arrays(folder / "outputs.npz"))
        results = {}
        for key, port in outputs.items():
            parts = tuple(islice(arrays, len(port.tensors)))
            if all(part is not None for part in parts):
                results[key] = parts[0] if port.layout == "dense" else parts
        return PeerRun(reply["runtime"], results, reply["seconds"])

    def _start(self, folder: Path) -> dict[str, Any]:
        command = [self._python, peer_script.__file__, str(folder)]
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=_TIMEOUT,
                env={"TF_CPP_MIN_LOG_LEVEL": "2", "CUDA_VISIBLE_DEVICES": "", **os.environ},
            )
        except subprocess.TimeoutExpired:
            raise UnavailableError(f"{self._python} took more than {_TIMEOUT} s") from None
        if not (folder / "reply.json").is_file():
            last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise UnavailableError(
                f"{self._python} ended with status {done.returncode}: {last_words}"
            )
        reply = json.loads((folder / "reply.json").read_text("utf-8"))
        if "error" in reply:
            raise UnavailableError(f"{self._python} cannot run it: {reply['error']}")
        return reply


def _job(entry: Entry, inputs: list[Port], outputs: list[Port]) -> dict[str, Any]:
    opened = entry.opened
    source, meta_graph = opened.origin.source, opened.loaded.meta_graph
    if opened.origin.kind is Kind.TFJS:
        raise UnavailableError("no Python runtime opens a TensorFlow.js model")
    job = {
        "format": opened.model.format,
        "path": str(source.path),
        "weights": source.weights and str(source.weights),
        "tags": meta_graph and list(meta_graph.header.meta_info_def.tags),
        "signature": entry.signature,
        "threads": opened.model.session.runtime.threads,
    }
    for side, ports in ("inputs", inputs), ("outputs", outputs):
        job[side] = [
            {"key": port.key, "tensor": tensor.name, "place": port.lite_place}
            for port in ports
            for tensor in port.tensors
        ]
    if opened.keras is not None:
        job |= {"keras_inputs": opened.keras.inputs, "keras_outputs": opened.keras.outputs}
    return job
