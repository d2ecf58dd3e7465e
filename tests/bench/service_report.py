"""The service benchmark's results, and their tables and chart."""

import math
import operator
import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

AT_LEAST, AT_MOST = "≥", "≤"


@dataclass(frozen=True)
class Target:
    """Bounds a figure of the run `ours`, or its ratio to the best of the runs named in `over`."""

    figure: str
    ours: str
    relation: str
    bound: float
    over: tuple[str, ...] = ()


@dataclass
class Verdict:
    case: str
    target: str
    figure: float | None = None
    other: float | None = None
    ratio: float | None = None
    share_of_target: float = 0  # 1 or more is met.
    outcome: str = "not measured"


@dataclass
class Result:
    case: str
    targets: list[Target]
    rounds: dict[str, list[dict[str, float]]] = field(default_factory=lambda: defaultdict(list))
    errors: dict[str, str] = field(default_factory=dict)

    def medians(self) -> dict[str, dict[str, float]]:
        return {
            run: {name: statistics.median(r[name] for r in rounds) for name in rounds[0]}
            for run, rounds in self.rounds.items()
            if run not in self.errors
        }

    def judge(self, target: Target) -> Verdict:
        others = " and ".join(target.over)
        others = f"the best of {others}" if len(target.over) > 1 else others
        aim = f"{target.relation} {target.bound:g}" + (f"× {others}" if others else "")
        verdict = Verdict(self.case, f"{target.ours}: {target.figure} {aim}")
        medians = self.medians()
        if not {target.ours, *target.over} <= medians.keys():
            return verdict
        best, meets = (max, operator.ge) if target.relation == AT_LEAST else (min, operator.le)
        value = verdict.figure = medians[target.ours][target.figure]
        if target.over:
            verdict.other = best(medians[run][target.figure] for run in target.over)
            value = verdict.ratio = value / verdict.other
        share = max(value / target.bound, 1e-9)
        verdict.share_of_target = share if target.relation == AT_LEAST else 1 / share
        verdict.outcome = "met" if meets(value, target.bound) else "missed"
        return verdict


def verdicts(results: list[Result]) -> list[Verdict]:
    """The worst gap comes first."""
    judged = [result.judge(target) for result in results for target in result.targets]
    return sorted(judged, key=lambda verdict: verdict.share_of_target)


def number(value: float | None) -> str:
    """To three digits, or more before the point."""
    if not value:
        return "" if value is None else "0"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def print_runs(result: Result) -> None:
    print(result.case)
    for run, figures in result.medians().items():
        shown = (f"{number(value)} {name}" for name, value in figures.items() if name != "requests")
        print(f"  {run}: {', '.join(text for text in shown if not text.startswith('0 '))}")
    for run, error in result.errors.items():
        print(f"  {run} FAILED: {error}")


def print_targets(results: list[Result]) -> None:
    print("\n| Case | Target | Figure | Against | Ratio | |\n|---|---|--:|--:|--:|---|")
    for v in verdicts(results):
        cells = [v.case, v.target, number(v.figure), number(v.other), number(v.ratio), v.outcome]
        print(f"| {' | '.join(cells)} |")


def draw_chart(result: Result, title: str, path: Path) -> None:
    """The runs' names read `CURVE, POINT`."""
    curves = defaultdict(list)
    for run, figures in result.medians().items():
        curve, point = run.split(", ")
        curves[curve].append((point, figures["requests/s"], figures["p50 µs"], figures["p99 µs"]))
    figure = Figure(figsize=(8, 4.5), layout="constrained")
    axes = figure.subplots()
    for (curve, points), color in zip(curves.items(), ["#1f6fb2", "#d9822b"], strict=False):
        names, rates, medians, tails = zip(*points, strict=True)
        axes.plot(rates, medians, "o-", color=color, label=f"{curve}, median")
        axes.plot(rates, tails, ".:", color=color, label=f"{curve}, p99")
        for name, place in zip(names, zip(rates, medians, strict=True), strict=True):
            axes.annotate(name, place, (6, -10), textcoords="offset points", size=8, color=color)
    axes.set(xlabel="Requests a second", ylabel="Latency, µs", yscale="log", xlim=(0, None))
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.yaxis.set_minor_formatter("")
    axes.yaxis.set_major_formatter("{x:,.0f}")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=9, title="Numbers are requests in flight")
    figure.suptitle(title, fontsize=10, wrap=True)
    with rc_context({"svg.fonttype": "none"}):
        figure.savefig(path)
