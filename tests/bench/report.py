"""Results as a table, a summary and a chart."""

import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


@dataclass
class Result:
    family: str
    name: str
    backend: str
    time_us: float
    host_us: float
    copy_us: float
    peers_us: dict[str, float]
    targets: dict[str, float]
    error: str  # Empty if the results are right.
    peak_bytes: int = 0  # If it was measured.

    @property
    def best_peer(self) -> str:
        return min(self.peers_us, key=lambda name: self.peers_us[name])

    def speed_over(self, what: str) -> float:
        """Over "copy", a peer by name, or "peer" for the fastest."""
        times = self.peers_us | {"copy": self.copy_us, "peer": self.peers_us[self.best_peer]}
        return times[what] / self.time_us

    @property
    def share_of_target(self) -> float:
        timed = {"copy", "peer", *self.peers_us} & self.targets.keys()
        return min((self.speed_over(what) / self.targets[what] for what in timed), default=1)


def describe_target(r: Result, what: str) -> str:
    aim = r.targets[what]
    if what in r.peers_us:
        return f"{aim:g}× {what} (is {r.speed_over(what):.0f}×)"
    return {"copy": f"{aim:.0%} of copy", "peer": f"{aim:g}×"}.get(what, f"{what} not run")


def print_table(results: list[Result]) -> None:
    print("| Case | Back end | µs | Host, µs | Of copy | Best peer, µs | × peer | Target |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    for r in sorted(results, key=lambda r: (not r.error, r.share_of_target)):
        aims = [describe_target(r, what) for what in r.targets]
        aims += ["missed"] * (r.share_of_target < 1) + [f"WRONG: {r.error}"] * bool(r.error)
        cells = [
            r.name.replace("|", "\\|"),
            r.backend,
            f"{r.time_us:,.1f}",
            f"{r.host_us:,.0f}",
            f"{r.speed_over('copy'):.0%}",
            f"{r.peers_us[r.best_peer]:,.1f} {r.best_peer}",
            f"{r.speed_over('peer'):.2f}",
            ", ".join(aims),
        ]
        print(f"| {' | '.join(cells)} |")


def by_backend_and_family(results: list[Result]) -> dict[tuple[str, str], list[Result]]:
    groups = defaultdict(list)
    for r in results:
        groups[r.backend, r.family].append(r)
    return groups


def print_summary(results: list[Result]) -> None:
    groups = dict(sorted(by_backend_and_family(results).items()))
    for backend in dict.fromkeys(r.backend for r in results):
        own = [r for r in results if r.backend == backend]
        groups[backend, "all in FP32"] = [r for r in own if "FP32" in r.name or r.family == "nms"]
        groups[backend, "all"] = own
    print(
        "\n| Back end | Family | Cases | Geometric mean, × peer | Lowest |\n|---|---|--:|--:|--:|"
    )
    for (backend, family), group in groups.items():
        if ratios := [r.speed_over("peer") for r in group]:
            mean, name = statistics.geometric_mean(ratios), family.replace("|", "\\|")
            print(f"| {backend} | {name} | {len(ratios)} | {mean:.2f} | {min(ratios):.2f} |")


def print_growth(results: list[Result]) -> None:
    print("\n| Back end | Ten times the input | × time | The best peer's | A copy's | × memory |")
    print("|---|---|--:|--:|--:|--:|")
    for (backend, family), (small, large) in by_backend_and_family(results).items():
        peer = large.peers_us[large.best_peer] / small.peers_us[small.best_peer]
        name = family.replace("|", "\\|")
        ours, copy = large.time_us / small.time_us, large.copy_us / small.copy_us
        memory = f"{large.peak_bytes / small.peak_bytes:.1f}" if small.peak_bytes else ""
        print(f"| {backend} | {name} | {ours:.1f} | {peer:.1f} | {copy:.1f} | {memory} |")


def draw_chart(results: list[Result], device: str, path: Path) -> None:
    results = sorted(results, key=lambda r: r.speed_over("peer"))
    ratios = [r.speed_over("peer") for r in results]
    at_limit = [r.speed_over("copy") >= 0.9 and "copy" in r.targets for r in results]
    figure = Figure(figsize=(9.5, 0.9 + 0.26 * len(results)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(
        [r.name for r in results],
        ratios,
        color=["#9db4c9" if limited else "#1f6fb2" for limited in at_limit],
        log=True,
    )
    labels = [
        f"{ratio:.3g}×" + (f", {r.speed_over('copy'):.0%} of a copy" if limited else "")
        for r, ratio, limited in zip(results, ratios, at_limit, strict=True)
    ]
    axes.bar_label(bars, labels, padding=3, fontsize=8)
    axes.axvline(1, color="black", linewidth=0.6)
    axes.set_xlim(0.5, 2 * max(ratios))
    axes.margins(y=0.01)
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(f"Kernel speed over the fastest peer, on {device}", fontsize=10)
    with rc_context({"svg.fonttype": "none"}):  # Text stays text, in a far smaller file.
        figure.savefig(path)
