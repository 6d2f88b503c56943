"""`tensorlet serve`"""

import logging
import sys
from pathlib import Path
from typing import Annotated, Any

from tensorlet.cli import options, terminal
from tensorlet.cli.commands.serving_flags import GRPC_PORT, REST_PORT, ServingFlags
from tensorlet.cli.parameters import Option
from tensorlet.core.errors import InvalidValueError
from tensorlet.core.extras import require_extra


def _port(name: str, description: str) -> Any:
    return Option(name, min=0, max=65535, metavar="PORT", help=description)


def _number(*names: str, least: float, unit: str, description: str) -> Any:
    return Option(*names, min=least, max=10**9, metavar=unit, help=description)


def serve(
    path: Annotated[
        Path | None,
        Option(metavar="[MODEL]", help="A model, or a folder of numbered versions."),
    ] = None,
    *,
    name: Annotated[
        str | None,
        Option("--name", metavar="NAME", help="The name in URLs; by default the file's."),
    ] = None,
    port: Annotated[
        int | None,
        _port("--port", "For REST; 8501 by default. Beside TensorFlow Serving's flags, for gRPC."),
    ] = None,
    grpc_port: Annotated[int | None, _port("--grpc-port", "For gRPC; by default none.")] = None,
    host: Annotated[
        str, Option("--host", metavar="ADDRESS", help="0.0.0.0 opens it to other machines.")
    ] = "127.0.0.1",
    outputs: options.Outputs = None,
    inputs: options.InnerInputs = None,
    keep_state: options.KeepState = False,
    batch: Annotated[
        bool, Option("--batch", "--enable_batching", help="Batch concurrent requests.")
    ] = False,
    max_batch: Annotated[
        int, _number("--max-batch", least=2, unit="ROWS", description="The size of a full batch.")
    ] = 32,
    batch_wait: Annotated[
        float,
        _number("--batch-wait", least=0, unit="MS", description="How long a batch may gather."),
    ] = 1,
    max_body: Annotated[
        int, _number("--max-body", least=1, unit="BYTES", description="A larger request gets 413.")
    ] = 64 << 20,
    max_queue: Annotated[
        int, _number("--max-queue", least=1, unit="N", description="Further requests get 503.")
    ] = 512,
    timeout: Annotated[
        float,
        _number("--timeout", least=0.001, unit="S", description="A slower request gets 504."),
    ] = 30,
    poll: Annotated[
        float,
        _number(
            "--poll",
            "--file_system_poll_wait_seconds",
            least=-1,
            unit="S",
            description="The time between looks for new versions; 0 for never.",
        ),
    ] = 1,
    allow_reload: Annotated[
        bool,
        Option(
            "--allow-reload", help="Let gRPC clients replace the set of models, with any files."
        ),
    ] = False,
    flags: ServingFlags,
    loading: options.Loading,
) -> None:
    """Serve models to the clients of TensorFlow Serving, over REST and gRPC.

    \b
    Examples:
      tensorlet serve model.tflite --name digits --port 8501
      tensorlet serve versions/ --name digits --port 8501 --grpc-port 8500 --batch
      tensorlet serve --model_name=digits --model_base_path=/models/digits --rest_api_port=8501
    """
    require_extra(
        "serve", "starlette", "uvicorn", "grpc", "orjson", *["uvloop"] * (sys.platform != "win32")
    )
    from tensorlet.serving import server
    from tensorlet.serving.config import ModelConfig, Settings, read_config_file

    flags = flags if path else flags.with_docker_defaults()
    if path and (flags.model_base_path or flags.config_file):
        raise InvalidValueError("give only one of MODEL, --model_base_path and --model_config_file")
    rest_port: int | None
    if not flags.are_in_use:
        rest_port = REST_PORT if port is None else port
    else:
        # TensorFlow Serving takes 0 for none, and lets servers that serve REST share 8500.
        rest_port = flags.rest_api_port or None
        if grpc_port is None and port is not None:
            grpc_port = port or None
        elif grpc_port is None and (not rest_port or server.is_free(host, GRPC_PORT)):
            grpc_port = GRPC_PORT
        elif grpc_port is None:
            terminal.note(f"warning: port {GRPC_PORT} is taken, so there is no gRPC; see --port")
    if rest_port == grpc_port != 0:
        raise InvalidValueError("REST and gRPC need a port each, and at least one must have one")

    def read_models() -> list[ModelConfig]:
        if flags.config_file:
            return read_config_file(flags.config_file)
        if flags.model_base_path:
            return [ModelConfig(flags.model_name or name or "default", flags.model_base_path)]
        if path:
            return [ModelConfig(flags.model_name or name or path.resolve().stem, path)]
        raise InvalidValueError("give a MODEL, --model_base_path or --model_config_file")

    settings = Settings(
        host=host,
        rest_port=rest_port,
        grpc_port=grpc_port,
        max_body=max_body,
        max_queue=max_queue,
        timeout=timeout,
        max_batch=max_batch if batch else 1,
        batch_wait=batch_wait / 1000,
        version_poll=poll,
        allows_reload=allow_reload,
        keeps_state=keep_state,
        inputs=inputs or (),
        outputs=outputs or (),
        load_options=loading.keywords(),
    )
    logging.basicConfig(format="%(asctime)s %(message)s", handlers=[_Notes()])
    logging.getLogger("tensorlet").setLevel(logging.INFO)
    server.run(read_models, flags.applied_to(settings))


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        terminal.note(self.format(record))
