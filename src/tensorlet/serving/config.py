"""What to serve, and within which limits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tensorlet.core.errors import Error, InvalidArgumentError
from tensorlet.formats import files, text_proto
from tensorlet.serving import messages


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    rest_port: int | None = None
    grpc_port: int | None = None
    """None leaves a protocol out, and 0 takes any free port."""
    max_body: int = 64 << 20
    max_queue: int = 512
    """How many requests may be arriving, waiting or running."""
    timeout: float = 30.0
    max_batch: int = 1
    """How many rows of different requests may run together."""
    batch_wait: float = 0.001
    version_poll: float = 1.0
    config_poll: float = 0.0
    """The seconds between looks at the version folders and at the configuration; 0 for never."""
    keeps_state: bool = False
    """Whether a request sees what earlier ones have written, as it always does in a SavedModel."""
    allows_reload: bool = False
    allows_early_labels: bool = False
    allows_any_origin: bool = False
    has_grpc_health: bool = False
    metrics_paths: Sequence[str] = ("/metrics", "/monitoring/prometheus/metrics")
    load_options: Mapping[str, Any] = field(default_factory=dict)
    """Those of `tl.load`."""
    inputs: Sequence[str] = ()
    outputs: Sequence[str] = ()
    """Tensors to serve in place of a model's signatures."""


@dataclass(frozen=True)
class ModelConfig:
    name: str
    path: Path
    """A model, or a folder of numbered versions."""
    latest: int | None = 1
    """How many of the highest versions to serve; None for all."""
    specific: frozenset[int] | None = None
    """The only versions to consider."""
    labels: Mapping[str, int] = field(default_factory=dict)
    asks_for_logs: bool = False

    def __post_init__(self) -> None:
        if not self.name:
            raise InvalidArgumentError("a model needs a name")


def _read(kind: Any, path: Path) -> Any:
    data = files.read(path)
    try:
        return text_proto.parse(kind, data)
    except Error as error:
        raise error.within(path) from None


def with_batching_file(settings: Settings, path: Path) -> Settings:
    """The other fields of a BatchingParameters tune queues, and change no reply."""
    if settings.max_batch == 1:
        raise InvalidArgumentError("--batching_parameters_file needs --enable_batching")
    given = _read(messages.BatchingParameters, path)
    if given.HasField("max_batch_size"):
        settings = replace(settings, max_batch=given.max_batch_size.value)
    if given.HasField("batch_timeout_micros"):
        settings = replace(settings, batch_wait=given.batch_timeout_micros.value / 1e6)
    if settings.max_batch < 1 or settings.batch_wait < 0:
        raise InvalidArgumentError(
            f"{path}: the batch size must be positive, and the wait not negative"
        )
    return settings


def with_monitoring_file(settings: Settings, path: Path) -> Settings:
    given = _read(messages.MonitoringConfig, path).prometheus_config
    if not (given.enable and given.path):
        return settings
    if not re.fullmatch(r"/[^{}]*", given.path):
        raise InvalidArgumentError(f"{path}: {given.path!r} is not a path such as /metrics")
    return replace(settings, metrics_paths=(*settings.metrics_paths, given.path))


def read_config_file(path: Path) -> list[ModelConfig]:
    """The models of a ModelServerConfig in text format."""
    config = _read(messages.ModelServerConfig, path)
    try:
        return models_in(config)
    except Error as error:
        raise error.within(path) from None


def models_in(config: Any) -> list[ModelConfig]:
    """The list may be empty, but not missing, as it is from a file that is being rewritten."""
    if not config.HasField("model_config_list"):
        raise InvalidArgumentError("it has no model_config_list")
    models = [_model_config(item) for item in config.model_config_list.config]
    names = [model.name for model in models]
    if repeated := [name for name in names if names.count(name) > 1]:
        raise InvalidArgumentError(f"it lists the model {repeated[0]!r} more than once")
    return models


def _model_config(item: Any) -> ModelConfig:
    if not item.base_path:
        raise InvalidArgumentError(f"the model {item.name!r} has no base_path")
    if item.model_platform not in ("", "tensorflow"):
        raise InvalidArgumentError(
            f"the model_platform of {item.name!r} must be 'tensorflow', not {item.model_platform!r}"
        )
    policy = item.model_version_policy
    choice = policy.WhichOneof("policy_choice")
    if choice == "specific" and not policy.specific.versions:
        raise InvalidArgumentError(f"the version policy of {item.name!r} lists no versions")
    return ModelConfig(
        item.name,
        files.as_path(item.base_path),
        latest=None if choice in ("all", "specific") else policy.latest.num_versions or 1,
        specific=frozenset(policy.specific.versions) or None,
        labels=dict(item.version_labels),
        asks_for_logs=item.HasField("logging_config"),
    )
