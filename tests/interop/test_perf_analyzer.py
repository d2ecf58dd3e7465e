"""Triton's load generator. It has to finish and to count calls; how many does not matter."""

import csv
import os
import subprocess

import pytest
import tritonclient.grpc as triton
from conftest import INSTALLED, running_server

FOLDER = INSTALLED / "perf_analyzer"
# Three windows of 0.2 s, with no demand that they agree.
BRIEFLY = ["--measurement-interval=200", "--stability-percentage=1000000"]
SHARED = ["--shared-memory=system", "--output-shared-memory-size=4000"]


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        ("softmax", []),
        ("relu | softmax(beta=2) | top_k(k=5)", ["--async"]),
        ("softmax", ["--streaming", "--async"]),
        ("softmax", SHARED),
        ("sigmoid", ["--streaming", "--async", *SHARED]),
    ],
    ids=["unary", "asynchronous", "streaming", "shared memory", "streaming in shared memory"],
)
def test_perf_analyzer(model, flags, tmp_path):
    report = tmp_path / "report.csv"
    with (
        running_server("cpu", "--allow-shared-memory") as address,
        triton.InferenceServerClient(address) as client,
    ):
        command = [FOLDER / "bin/perf_analyzer", "-i", "grpc", "-u", address, "-m", model]
        command += ["--shape=x:1000", "--concurrency-range=2", "-f", report, *BRIEFLY, *flags]
        environment = os.environ | {"LD_LIBRARY_PATH": str(FOLDER / "nvidia/cuda_runtime/lib")}
        finished = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=120
        )
        assert finished.returncode == 0, finished.stdout + finished.stderr
        totals = client.get_inference_statistics(model).model_stats[0].inference_stats
        assert not client.get_system_shared_memory_status().regions

    assert totals.success.count > 0
    assert totals.fail.count == 0
    (row,) = csv.DictReader(report.read_text().splitlines())
    assert float(row["Inferences/Second"]) > 0
    assert "Server Queue" in row
