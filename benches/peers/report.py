"""Markdown tables of what compare.py measured."""

import statistics
from collections.abc import Iterable
from typing import Any

from engines import BATCHES, ON_PHOTOS, PEERS, VARIANTS

# For an engine: `kind`, `is_right`, `median_ms`, `first_answer_ms` and `megabytes`.
Result = dict[str, Any]
# By case, and then by engine.
Results = dict[str, dict[str, Result]]


def cell(runs: dict[str, Result], engine: str, key: str) -> str:
    if engine not in runs:
        return "-"
    value = runs[engine][key]
    return f"{value:,.{0 if value >= 100 else 1}f}{'' if runs[engine]['is_right'] else ' (wrong)'}"


def table(title: str, results: Results, key: str, ours: str, others: Iterable[str], ratio: str) -> list[str]:
    """`ratio` titles the least figure of the `others` that answered rightly, over that of `ours`."""
    rows = {name: runs for name, runs in results.items() if ours in runs}
    rivals = [engine for engine in others if any(engine in runs for runs in rows.values())]
    if not rivals:
        return []
    titles = {"remx": "remx", **PEERS, **VARIANTS, **ON_PHOTOS} | {
        k: f"Batch {n}" for k, n in BATCHES.items()
    }
    engines, ratios = [ours, *rivals], []
    lines = ["", f"| {title} | {' | '.join(titles[engine] for engine in engines)} | {ratio} |"]
    lines.append(f"|---{'|--:' * (len(engines) + 1)}|")
    for name, runs in rows.items():
        figures = [runs[engine][key] for engine in rivals if engine in runs and runs[engine]["is_right"]]
        lead = [min(figures) / runs[ours][key]] if figures and runs[ours]["is_right"] else []
        cells = [cell(runs, engine, key) for engine in engines]
        lines.append(f"| {name} | {' | '.join(cells)} | {f'{lead[0]:.2f}' if lead else '-'} |")
        ratios += lead
    if len(ratios) > 1:
        lines.append(f"| Geometric mean {'| ' * len(engines)}| {statistics.geometric_mean(ratios):.2f} |")
    return lines


def tables(results: Results) -> str:
    lines = []
    for kind in ("MXNet", "ONNX", "ONNX, int8"):
        alike = {name: runs for name, runs in results.items() if runs.get("remx", {}).get("kind") == kind}
        lines += table(f"{kind}, ms", alike, "median_ms", "remx", PEERS, "Fastest peer over remx")
    for engine, title in VARIANTS.items():
        lines += table(f"{title}, ms", results, "median_ms", engine, ["remx"], f"Default over {title}")
    lines += table(
        "A sample, ms", results, "median_ms", "remx-batch8", ["remx-batch1"], "Batch 1 over batch 8"
    )
    lines += table(
        "JPEG to detections, ms", results, "median_ms", "remx-jpeg", ["ultralytics"], "Peer over remx"
    )
    runtimes = ["onnxruntime", "onnxruntime-java"]
    lines += table("Peak memory, MiB", results, "megabytes", "remx", runtimes, "Least peer over remx")
    lines += table(
        "Open and first answer, ms", results, "first_answer_ms", "remx", PEERS, "Fastest peer over remx"
    )
    return "\n".join(lines)
