"""The flags of `tensorflow_model_server`, and the variables of its Docker image."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import click

from tensorlet.cli import terminal
from tensorlet.cli.parameters import Option

if TYPE_CHECKING:
    from tensorlet.serving.config import Settings

GRPC_PORT, REST_PORT = 8500, 8501
_NO_TIMEOUT_SECONDS = 10**6
_WITHOUT_EFFECT = (
    *("--tensorflow_inter_op_parallelism", "--rest_api_num_threads", "--grpc_max_threads"),
    *("--num_load_threads", "--num_unload_threads", "--flush_filesystem_caches"),
    *("--max_num_load_retries", "--load_retry_interval_micros", "--enable_model_warmup"),
    *("--per_process_gpu_memory_fraction", "--xla_cpu_compilation_enabled"),
)
"""They tune machinery that this server lacks, and change no reply."""


class Command(click.Command):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """TensorFlow Serving writes a value after each flag, even after a switch."""
        switches = {name for x in self.params if getattr(x, "is_flag", False) for name in x.opts}
        kept = []
        for argument in args:
            name, _, value = argument.partition("=")
            if name in _WITHOUT_EFFECT:
                terminal.note(f"warning: {name} has no effect here")
            elif name in switches and value.lower() in ("true", "1", "false", "0"):
                kept += [name] * (value.lower() in ("true", "1"))
            else:
                kept.append(argument)
        return super().parse_args(ctx, kept)


def _flag(metavar: str | None, description: str, *names: str, most: int | None = None) -> Any:
    bounds: dict[str, Any] = {} if most is None else {"min": 0, "max": most}
    return Option(*names, metavar=metavar, help=description, **bounds)


@dataclass(frozen=True)
class ServingFlags:
    model_name: Annotated[str | None, _flag("NAME", "Like --name.", "--model_name")] = None
    model_base_path: Annotated[Path | None, _flag("FOLDER", "Like MODEL.", "--model_base_path")] = (
        None
    )
    rest_api_port: Annotated[
        int | None, _flag("PORT", "For REST.", "--rest_api_port", most=65535)
    ] = None
    config_file: Annotated[
        Path | None, _flag("FILE", "Several models to serve.", "--model_config_file")
    ] = None
    config_poll: Annotated[
        float,
        _flag(
            "S",
            "The time between readings of that file; 0 for once.",
            "--model_config_file_poll_wait_seconds",
            most=10**9,
        ),
    ] = 0
    timeout_ms: Annotated[
        int | None,
        _flag("MS", "Like --timeout; 0 for none.", "--rest_api_timeout_in_ms", most=10**9),
    ] = None
    batching_file: Annotated[
        Path | None,
        _flag("FILE", "The size and the wait of batches.", "--batching_parameters_file"),
    ] = None
    monitoring_file: Annotated[
        Path | None, _flag("FILE", "One more path for the metrics.", "--monitoring_config_file")
    ] = None
    parallelism: Annotated[
        int,
        _flag(
            "N",
            "Like --threads.",
            "--tensorflow_intra_op_parallelism",
            "--tensorflow_session_parallelism",
            most=10**6,
        ),
    ] = 0
    saved_model_tags: Annotated[str | None, _flag("A,B", "Like --tags.", "--saved_model_tags")] = (
        None
    )
    allows_early_labels: Annotated[
        bool,
        _flag(
            None,
            "Let a label name a version that is yet to load.",
            "--allow_version_labels_for_unavailable_models",
        ),
    ] = False
    allows_any_origin: Annotated[
        bool, _flag(None, "Let any web page call the REST API.", "--rest_api_enable_cors_support")
    ] = False
    has_grpc_health: Annotated[
        bool, _flag(None, "Answer gRPC's health checks.", "--enable_grpc_healthcheck_service")
    ] = False

    @property
    def are_in_use(self) -> bool:
        """If so, `--port` is for gRPC."""
        given = self.model_name, self.model_base_path, self.rest_api_port, self.config_file
        return given != (None,) * 4

    def with_docker_defaults(self) -> "ServingFlags":
        """What that image's entry point passes, if one of its variables is set."""
        name, base = os.environ.get("MODEL_NAME"), os.environ.get("MODEL_BASE_PATH")
        if not (name or base):
            return self
        return replace(
            self,
            model_name=self.model_name or name or "model",
            model_base_path=self.model_base_path or Path(base or "/models", name or "model"),
            rest_api_port=REST_PORT if self.rest_api_port is None else self.rest_api_port,
        )

    def applied_to(self, settings: "Settings") -> "Settings":
        from tensorlet.serving import config

        loading = {"threads": self.parallelism, "tags": self.saved_model_tags}
        settings = replace(
            settings,
            config_poll=self.config_poll,
            allows_early_labels=self.allows_early_labels,
            allows_any_origin=self.allows_any_origin,
            has_grpc_health=self.has_grpc_health,
            load_options={**settings.load_options, **{k: x for k, x in loading.items() if x}},
        )
        if self.timeout_ms is not None:
            settings = replace(settings, timeout=self.timeout_ms / 1000 or _NO_TIMEOUT_SECONDS)
        if self.batching_file is not None:
            settings = config.with_batching_file(settings, self.batching_file)
        if self.monitoring_file is not None:
            settings = config.with_monitoring_file(settings, self.monitoring_file)
        return settings
