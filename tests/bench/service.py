"""Measures the service as a caller sees it, beside an echo server and Triton, with one client.

The runs of a case take turns, round after round, and each figure is the median of the rounds. Each
server's answer to each kind of request is checked once, against NumPy or torchvision.
"""

import argparse
import dataclasses
import json
import os
import platform
import re
import signal
import sys
import tempfile
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import service_report
from service_cases import CURVE, Case, Suite
from service_report import Result
from service_rig import Rig

BUILD = Path(__file__).parents[2] / "build"
CORES = len(os.sched_getaffinity(0))


def run_once(case: Case, run: str, result: Result) -> None:
    try:
        figures = case.runs[run]()
        result.rounds[run].append(figures)
    except Exception as error:  # The other runs still count.
        result.errors[run] = str(error)[:1000] or repr(error)


def measure(case: Case, rounds: int) -> Result:
    result = Result(case.name, case.targets)
    order = deque(case.runs)
    for _ in range(rounds):
        with ThreadPoolExecutor(len(case.runs)) as pool:
            for run in [run for run in order if run not in result.errors]:
                if case.stagger is None:
                    run_once(case, run, result)
                else:
                    pool.submit(run_once, case, run, result)
                    time.sleep(case.stagger)
        order.rotate()  # So that no run always comes first.
    return result


def describe_setting(rig: Rig) -> dict[str, str]:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    options = rig.options
    return {
        "machine": f"{CORES} cores of {processor[1] if processor else platform.machine()}",
        "system": platform.platform(),
        **rig.versions,
        **{name: version(name) for name in ("numpy", "onnxruntime", "torch", "torchvision")},
        "runs": f"{options.rounds} of {options.seconds:g} s, {options.connections} connections",
        "extra flags": options.server_flags or "none",
    }


def write_json(results: list[Result], setting: dict[str, str], path: Path) -> None:
    cases = {
        r.case: {"medians": r.medians(), "rounds": r.rounds, "errors": r.errors} for r in results
    }
    targets = [dataclasses.asdict(verdict) for verdict in service_report.verdicts(results)]
    everything = {"setting": setting, "targets": targets, "cases": cases}
    path.write_text(json.dumps(everything, indent=1, ensure_ascii=False))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--backend", default="none", help="the GPU back end, such as opencl, or none")
    add("--only", default="", metavar="REGEX", help="for the cases' names")
    add("--seconds", type=float, default=2, help="of each run, after a third as long to warm up")
    add("--rounds", type=int, default=3, help="runs of each kind")
    add("--connections", type=int, default=max(2, CORES // 2), help="of a busy client")
    add("--bin", type=Path, default=BUILD / "bin", help="holds opserved, opserve and echo_server")
    add("--server-flags", default="", metavar="FLAGS", help="as --server-flags='--a=1 --b=2'")
    add("--triton", type=Path, default=BUILD / "triton", help="holds the packages of triton.txt")
    add("--triton-instances", type=int, default=max(2, CORES // 2), help="of each model")
    add("--json", type=Path, help="writes every figure here, after each case")
    add("--chart", type=Path, help="draws the batching curve here")
    options = parser.parse_args()
    options.gpu = "" if options.backend == "none" else options.backend
    if options.chart and not options.gpu:
        parser.error("--chart needs a --backend")
    return options


def run_cases(rig: Rig, results: list[Result]) -> None:
    options = rig.options
    for case in Suite(rig).cases():
        if not re.search(options.only, case.name):
            continue
        results.append(result := measure(case, options.rounds))
        service_report.print_runs(result)
        sys.stdout.flush()
        if options.json:
            write_json(results, describe_setting(rig), options.json)
        if options.chart and case.name == CURVE and result.medians():
            device = rig.versions["devices"].rpartition(f"{options.gpu}: ")[2].rpartition(" (")[0]
            title = f"Streamed softmax rows of mixed lengths, on {device}"
            service_report.draw_chart(result, title, options.chart)


def main() -> None:
    options = parse_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results: list[Result] = []
    with tempfile.TemporaryDirectory() as scratch, closing(Rig(options, Path(scratch))) as rig:
        try:
            run_cases(rig, results)
        except KeyboardInterrupt:
            print("Interrupted: these are the cases so far.")
        service_report.print_targets(results)
        setting = describe_setting(rig)
        print("", *(f"{name}: {value}" for name, value in setting.items()), sep="\n", flush=True)
    sys.exit(any(result.errors for result in results))


if __name__ == "__main__":
    main()
