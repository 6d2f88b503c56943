"""Counts of the server's work, in Prometheus's text format."""

import threading
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate

Labels = tuple[str, ...]

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})
_MICROSECONDS = [10 * 1.8**power for power in range(32)]


class Histogram:
    def __init__(self, name: str, labels: Labels, bounds: Sequence[float]) -> None:
        self._name = name
        self._labels = labels
        self._bounds = bounds
        self._counts: dict[Labels, list[int]] = defaultdict(lambda: [0] * (len(bounds) + 1))
        self._sums: dict[Labels, float] = defaultdict(float)

    def observe(self, value: float, *labels: str) -> None:
        self._counts[labels][bisect_left(self._bounds, value)] += 1
        self._sums[labels] += value

    def lines(self) -> Iterator[str]:
        yield f"# TYPE {self._name} histogram"
        bounds = [*(f"{bound:g}" for bound in self._bounds), "+Inf"]
        for key, counts in self._counts.items():
            labels = dict(zip(self._labels, key))
            for bound, count in zip(bounds, accumulate(counts)):
                yield _sample(f"{self._name}_bucket", labels | {"le": bound}, count)
            yield _sample(f"{self._name}_sum", labels, self._sums[key])
            yield _sample(f"{self._name}_count", labels, sum(counts))


class Metrics:
    """The names that start with a colon are TensorFlow Serving's, so its dashboards find them."""

    def __init__(self) -> None:
        self.requests: Counter[tuple[str, str]] = Counter()
        self.microseconds = Histogram(
            ":tensorflow:serving:request_latency",
            ("model_name", "API", "entrypoint"),
            _MICROSECONDS,
        )
        self._run_microseconds = Histogram(
            ":tensorflow:serving:runtime_latency", ("model_name", "API", "runtime"), _MICROSECONDS
        )
        self._lock = threading.Lock()
        """For those, which the workers write. Only the event loop touches the rest."""
        self.batch_rows = Histogram(
            "tensorlet_batch_rows", ("model_name",), [2**power for power in range(11)]
        )

    def observe_run(self, model: str, api: str, seconds: float) -> None:
        with self._lock:
            self._run_microseconds.observe(seconds * 1e6, model, api, "TF1")

    def page(self, queue_length: int, versions: Iterable[tuple[str, int]]) -> str:
        lines = ["# TYPE :tensorflow:serving:request_count counter"]
        for (model, status), count in self.requests.items():
            labels = {"model_name": model, "status": status}
            lines.append(_sample(":tensorflow:serving:request_count", labels, count))
        lines += [*self.microseconds.lines(), *self.batch_rows.lines()]
        with self._lock:
            lines += self._run_microseconds.lines()
        lines += ["# TYPE tensorlet_queue_length gauge", f"tensorlet_queue_length {queue_length}"]
        lines.append("# TYPE tensorlet_version_available gauge")
        for model, version in versions:
            labels = {"model_name": model, "version": str(version)}
            lines.append(_sample("tensorlet_version_available", labels, 1))
        return "\n".join(lines) + "\n"


def _sample(name: str, labels: Mapping[str, str], value: float) -> str:
    pairs = ",".join(f'{key}="{text.translate(_ESCAPES)}"' for key, text in labels.items())
    return f"{name}{{{pairs}}} {value}"
