"""Turn the figures that race.py saved into the performance page's tables and chart.

python benchmarks/report.py ONE_THREAD.json TWO_THREADS.json CHART.svg
"""

import json
import statistics
import sys
from pathlib import Path

from race import ratio

Results = dict[str, dict[str, dict[str, float]]]

PEER_NAMES = {
    "tensorflow": "TensorFlow",
    "litert": "LiteRT",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
}
SERIES = (("one thread", "#2f6fb3"), ("two threads", "#8fb8e0"))


def row(*cells: str) -> str:
    return f"| {' | '.join(cells)} |"


def latency_table(results: Results) -> list[str]:
    lines = [row("Model", "tensorlet", *PEER_NAMES.values(), "Ratio"), "|---|" + "---:|" * 6]
    for name, engines in results.items():
        times = (engines.get(engine) for engine in ("tensorlet", *PEER_NAMES))
        cells = [f"{figures['ms']:.3g}" if figures else "" for figures in times]
        lines.append(row(name, *cells, f"{ratio(engines):.2f}"))
    mean = statistics.geometric_mean(map(ratio, results.values()))
    return [*lines, row("Geometric mean", *[""] * 5, f"**{mean:.2f}**"), ""]


def start_table(results: Results) -> list[str]:
    lines = [row("Model", "tensorlet", *PEER_NAMES.values()), "|---|" + "---:|" * 5]
    for name, engines in results.items():
        found = (engines.get(engine) for engine in ("tensorlet", *PEER_NAMES))
        lines.append(
            row(name, *(f"{x['first']:.2f} s, {x['mb']:.0f} MB" if x else "" for x in found))
        )
    return lines


def chart(runs: list[Results]) -> str:
    left, top, unit, pitch = 190, 56, 380, 40
    height = top + pitch * len(runs[0]) + 24
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 {height}" '
        'font-family="sans-serif" font-size="13">',
        f'<rect width="720" height="{height}" fill="white"/>',
        f'<text x="{left}" y="20">Time as a share of the fastest peer\'s (lower is better)</text>',
    ]
    for series, (results, (label, colour)) in enumerate(zip(runs, SERIES)):
        parts.append(
            f'<rect x="{left + 120 * series}" y="31" width="12" height="12" fill="{colour}"/>'
        )
        parts.append(f'<text x="{left + 120 * series + 17}" y="42">{label}</text>')
        for index, engines in enumerate(results.values()):
            y, share = top + pitch * index + 16 * series, ratio(engines)
            parts.append(
                f'<rect x="{left}" y="{y}" width="{unit * share:.0f}" height="14" fill="{colour}"/>'
            )
            parts.append(f'<text x="{left + unit * share + 5:.0f}" y="{y + 12}">{share:.2f}</text>')
    for index, name in enumerate(runs[0]):
        y = top + pitch * index + 20
        parts.append(f'<text x="{left - 8}" y="{y}" text-anchor="end">{name}</text>')
    parts.append(
        f'<path d="M{left + unit} {top - 4}V{height - 24}" stroke="#555" stroke-dasharray="4"/>'
    )
    parts.append(
        f'<text x="{left + unit}" y="{height - 8}" text-anchor="middle">fastest peer</text>'
    )
    return "\n".join([*parts, "</svg>\n"])


def main(one_thread: Path, two_threads: Path, image: Path) -> None:
    runs = [json.loads(path.read_text()) for path in (one_thread, two_threads)]
    print(*latency_table(runs[0]), *latency_table(runs[1]), *start_table(runs[0]), sep="\n")
    image.write_text(chart(runs))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
