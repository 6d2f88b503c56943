"""Compiles the schemas into the one descriptor set that `tensorlet.core.proto` reads.

Needs grpcio-tools: `python scripts/build_protos.py`.
"""

import sys
from importlib.resources import files
from pathlib import Path

from grpc_tools import protoc

CORE = Path(__file__).parents[1] / "src/tensorlet/core"


def build(target: Path) -> int:
    schemas = CORE / "schemas"
    return protoc.main(
        [
            "protoc",
            f"--proto_path={schemas}",
            f"--proto_path={files('grpc_tools') / '_proto'}",
            "--include_imports",
            f"--descriptor_set_out={target}",
            *sorted(path.name for path in schemas.glob("*.proto")),
        ]
    )


if __name__ == "__main__":
    sys.exit(build(CORE / "schemas.pb"))
