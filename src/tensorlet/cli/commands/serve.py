"""`tensorlet serve`"""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from tensorlet.cli import options, terminal
from tensorlet.core.errors import InvalidValueError
from tensorlet.core.extras import require_extra

_REST_PORT = 8501
_GRPC_PORT = 8500
_SWITCHES = {
    "--enable_batching=true": ["--batch"],
    "--enable_batching=1": ["--batch"],
    "--enable_batching=false": [],
    "--enable_batching=0": [],
}


class Command(TyperCommand):
    """Takes a switch with a value, as TensorFlow Serving does."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelled = [new for old in args for new in _SWITCHES.get(old.lower(), [old])]
        return super().parse_args(ctx, spelled)


def _port(name: str, description: str) -> Any:
    return typer.Option(name, min=0, max=65535, metavar="PORT", help=description)


def _number(*names: str, least: float, unit: str, description: str) -> Any:
    return typer.Option(*names, min=least, max=10**9, metavar=unit, help=description)


def serve(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[MODEL]", help="A model, or a folder of numbered versions."),
    ] = None,
    *,
    name: Annotated[
        str | None,
        typer.Option("--name", metavar="NAME", help="The name in URLs; by default the file's."),
    ] = None,
    port: Annotated[
        int | None,
        _port("--port", "For REST; 8501 by default. Beside TensorFlow Serving's flags, for gRPC."),
    ] = None,
    grpc_port: Annotated[int | None, _port("--grpc-port", "For gRPC; by default none.")] = None,
    host: Annotated[
        str, typer.Option("--host", metavar="ADDRESS", help="0.0.0.0 opens it to other machines.")
    ] = "127.0.0.1",
    outputs: options.Outputs = None,
    inputs: options.InnerInputs = None,
    keep_state: options.KeepState = False,
    batch: Annotated[
        bool, typer.Option("--batch", "--enable_batching", help="Batch concurrent requests.")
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
    model_name: Annotated[
        str | None, typer.Option("--model_name", metavar="NAME", help="Like --name.")
    ] = None,
    model_base_path: Annotated[
        Path | None, typer.Option("--model_base_path", metavar="FOLDER", help="Like MODEL.")
    ] = None,
    rest_api_port: Annotated[int | None, _port("--rest_api_port", "For REST.")] = None,
    config_file: Annotated[
        Path | None,
        typer.Option("--model_config_file", metavar="FILE", help="Several models to serve."),
    ] = None,
    config_poll: Annotated[
        float,
        _number(
            "--model_config_file_poll_wait_seconds",
            least=0,
            unit="S",
            description="The time between readings of that file; 0 for once.",
        ),
    ] = 0,
    timeout_ms: Annotated[
        int | None,
        _number("--rest_api_timeout_in_ms", least=1, unit="MS", description="Like --timeout."),
    ] = None,
    loading: options.Loading,
) -> None:
    """Serve models to the clients of TensorFlow Serving, over REST and gRPC.

    \b
    Examples:
      tensorlet serve model.tflite --name digits --port 8501
      tensorlet serve versions/ --name digits --port 8501 --grpc-port 8500 --batch
      tensorlet serve --model_name=digits --model_base_path=/models/digits --rest_api_port=8501
    """
    require_extra("serve", "starlette", "uvicorn", "grpc", "orjson")
    from tensorlet.serving import server
    from tensorlet.serving.config import ModelConfig, Settings, read_config_file

    if path and (model_base_path or config_file):
        raise InvalidValueError("give only one of MODEL, --model_base_path and --model_config_file")
    rest_port: int | None
    if (model_name, model_base_path, rest_api_port, config_file) == (None,) * 4:
        rest_port = _REST_PORT if port is None else port
    else:
        # TensorFlow Serving takes 0 for none, and lets servers that serve REST share 8500.
        rest_port = rest_api_port or None
        if grpc_port is None and port is not None:
            grpc_port = port or None
        elif grpc_port is None and (not rest_port or server.is_free(host, _GRPC_PORT)):
            grpc_port = _GRPC_PORT
        elif grpc_port is None:
            terminal.note(f"warning: port {_GRPC_PORT} is taken, so there is no gRPC; see --port")
    if rest_port == grpc_port != 0:
        raise InvalidValueError("REST and gRPC need a port each, and at least one must have one")

    def read_models() -> list[ModelConfig]:
        if config_file:
            return read_config_file(config_file)
        if model_base_path:
            return [ModelConfig(model_name or name or "default", model_base_path)]
        if path:
            return [ModelConfig(model_name or name or path.resolve().stem, path)]
        raise InvalidValueError("give a MODEL, --model_base_path or --model_config_file")

    settings = Settings(
        host=host,
        rest_port=rest_port,
        grpc_port=grpc_port,
        max_body=max_body,
        max_queue=max_queue,
        timeout=timeout_ms / 1000 if timeout_ms else timeout,
        max_batch=max_batch if batch else 1,
        batch_wait=batch_wait / 1000,
        version_poll=poll,
        config_poll=config_poll,
        keeps_state=keep_state,
        inputs=inputs or (),
        outputs=outputs or (),
        load_options=loading.keywords(),
    )
    logging.basicConfig(format="%(asctime)s %(message)s", handlers=[_Notes()])
    logging.getLogger("tensorlet").setLevel(logging.INFO)
    server.run(read_models, settings)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        terminal.note(self.format(record))
