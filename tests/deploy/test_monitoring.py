"""A real Prometheus, with the shipped configuration, scrapes one loaded server and one idle one."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import pytest
import yaml
from programs import (
    DEPLOY,
    CommandError,
    Server,
    bench,
    eventually,
    free_address,
    get,
    opserve,
    run,
    running,
    running_server,
)

MONITORING = DEPLOY / "monitoring"
DASHBOARD = json.loads((MONITORING / "grafana/opserve.json").read_text())
ALERTS = yaml.safe_load((MONITORING / "alerts.yaml").read_text())["groups"][0]["rules"]


@dataclass
class Prometheus:
    address: str
    busy: Server
    moment: float | None = None  # Of the queries; None is the present.

    def api(self, path: str, **parameters: Any) -> Any:
        return json.loads(get(self.address, f"/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def query(self, query: str, by: str = "") -> dict[str, float]:
        """Each series' value, under its label `by`, or else under all of its labels."""
        found = self.api("query", query=query, time=self.moment or "")["result"]
        return {s["metric"].get(by, str(s["metric"])): float(s["value"][1]) for s in found}

    def catch_up(self) -> None:
        """Moves `moment` past a scrape that shows the busy server at rest, as it is now."""
        answered = self.busy.answered(code=r"\w+")

        def caught_up() -> bool:
            self.moment = self.api("query", query="time()")["result"][0]
            at_rest = "sum(opserve_requests_total) and sum(opserve_inflight_bytes) == 0"
            both_scraped = len(self.query("opserve_inflight_bytes")) == 2
            return both_scraped and answered in self.query(at_rest).values()

        eventually(caught_up)


def write_config(folder: Path, pods: dict[str, Server]) -> Path:
    """The targets have the labels that the Prometheus Operator would give them."""
    config = yaml.safe_load((MONITORING / "prometheus.yaml").read_text())
    config["global"]["scrape_interval"] = "250ms"
    config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
    (job,) = config["scrape_configs"]
    job["static_configs"] = [
        {"targets": [server.metrics], "labels": {"namespace": "default", "pod": pod}}
        for pod, server in pods.items()
    ]
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    return folder / "prometheus.yaml"


def load(server: Server) -> None:
    for backend in ("cpu", "opencl"):
        flags = [f"--backend={backend}", "--shape=64,1000", "--concurrency=16"]
        assert bench(server.address, *flags, seconds=0.3)["errors"] == 0


@pytest.fixture(scope="module")
def prometheus(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Prometheus]:
    folder = tmp_path_factory.mktemp("prometheus")
    address = free_address()
    with (
        running_server("--backend=cpu,opencl") as busy,
        running_server("--backend=cpu") as idle,
        running(
            "prometheus",
            f"--config.file={write_config(folder, {'busy': busy, 'idle': idle})}",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={address}",
        ),
    ):
        prometheus = Prometheus(address, busy)
        load(busy)
        prometheus.catch_up()  # A rate needs two samples.
        load(busy)
        with pytest.raises(CommandError, match="NOT_FOUND"):  # Even a first error must show.
            opserve(busy.address, "call", "sofmax", "x=1")
        prometheus.catch_up()
        yield prometheus


def test_promtool_accepts_the_configuration_and_the_metrics(prometheus: Prometheus) -> None:
    assert f"{len(ALERTS)} rules found" in run(
        "promtool", "check", "config", MONITORING / "prometheus.yaml"
    )
    assert not run("promtool", "check", "metrics", stdin=prometheus.busy.page())


def test_each_alert_fires_when_it_should() -> None:
    cases = Path(__file__).with_name("alerts_test.yaml")
    assert "SUCCESS" in run("promtool", "test", "rules", cases)
    assert set(re.findall(r"alertname: (\w+)", cases.read_text())) == {a["alert"] for a in ALERTS}


def test_the_alerts_name_series_that_exist(prometheus: Prometheus) -> None:
    for alert in ALERTS:
        (name,) = set(re.findall(r'opserve_\w+|up\{job="\w+"\}', alert["expr"]))
        assert prometheus.query(name), alert["alert"]


@pytest.mark.parametrize("panel", DASHBOARD["panels"], ids=lambda panel: panel["title"])
def test_each_panel_has_data(prometheus: Prometheus, panel: dict[str, Any]) -> None:
    variables = {v["name"]: v.get("allValue") for v in DASHBOARD["templating"]["list"]}
    variables["__rate_interval"] = "5m"
    for target in panel["targets"]:
        series = prometheus.query(re.sub(r"\$(\w+)", lambda m: variables[m[1]], target["expr"]))
        assert series, target
        assert all(map(math.isfinite, series.values())), series
        # Software drivers are no GPUs, and the load is over.
        assert any(series.values()) != (panel["title"] in {"GPUs in service", "Bytes in flight"})
        for label in re.findall(r"\{\{(\w+)\}\}", target.get("legendFormat", "")):
            assert all(f"'{label}':" in labels for labels in series)


def test_each_variable_has_values(prometheus: Prometheus) -> None:
    values = {}
    for variable in DASHBOARD["templating"]["list"][1:]:
        ((metric, label),) = re.findall(r"label_values\((\w+), (\w+)\)", variable["query"])
        values[variable["name"]] = prometheus.api(f"label/{label}/values", **{"match[]": metric})
    assert prometheus.busy.metrics in values["instance"]
    assert "softmax" in values["model"]


def test_the_autoscaler_gets_a_queue_time_for_every_pod(prometheus: Prometheus) -> None:
    (rule,) = yaml.safe_load((MONITORING / "prometheus-adapter.yaml").read_text())["rules"][
        "custom"
    ]
    assert set(prometheus.query(rule["seriesQuery"], by="pod")) == {"busy", "idle"}
    query = rule["metricsQuery"].replace("<<.GroupBy>>", "pod")
    query = query.replace("<<.LabelMatchers>>", 'namespace="default",pod=~"busy|idle"')
    milliseconds = prometheus.query(query, by="pod")
    assert milliseconds["idle"] == 0
    assert milliseconds["busy"] > 0
