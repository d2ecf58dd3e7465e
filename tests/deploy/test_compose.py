"""deploy/compose.yaml, as Compose reads it. No container is started."""

import json
import os
from pathlib import Path
from typing import Any

import pytest
import yaml
from programs import DEPLOY, opserve, run, running_server, without_gpu

PROFILES = ["nvidia", "dri", "cpu"]


def services(*flags: str, **variables: str) -> dict[str, Any]:
    command = ["docker-compose", f"--file={DEPLOY}/compose.yaml", *flags, "config", "--format=json"]
    environment = {"PATH": os.environ["PATH"], "DOCKER_HOST": "unix:///nonexistent", **variables}
    return json.loads(run(*command, env=environment))["services"]


def mounted(service: dict[str, Any], folder: str) -> Any:
    """The one file that the container sees there."""
    (source,) = (v["source"] for v in service["volumes"] if v["target"].startswith(folder))
    return yaml.safe_load(Path(source).read_text())


def test_the_default_is_nvidia() -> None:
    assert services() == services("--profile=nvidia")


def test_the_render_group_reaches_the_container() -> None:
    assert services("--profile=dri", RENDER_GID="993")["opserve-dri"]["group_add"] == ["993"]


@pytest.mark.parametrize("profile", PROFILES)
def test_a_profile_is_one_monitored_server_on_loopback(profile: str) -> None:
    found = services(f"--profile={profile}")
    assert set(found) == {f"opserve-{profile}", "prometheus", "grafana"}
    assert {port["host_ip"] for each in found.values() for port in each["ports"]} == {"127.0.0.1"}

    (job,) = mounted(found["prometheus"], "/etc/prometheus/prometheus.yml")["scrape_configs"]
    (alias,) = found[f"opserve-{profile}"]["networks"]["default"]["aliases"]
    assert job["static_configs"] == [{"targets": [f"{alias}:8002"]}]


@pytest.mark.parametrize("profile", PROFILES)
def test_the_server_takes_the_command(profile: str) -> None:
    command = services(f"--profile={profile}")[f"opserve-{profile}"]["command"]
    assert ("--require-gpu" in command) == (profile != "cpu")
    with running_server(*without_gpu(command)) as server:
        assert opserve(server.address, "call", "relu", "x=[-1, 2]") == {"y": [0, 2]}


def test_the_monitoring_files_find_each_other() -> None:
    prometheus, grafana = map(services().__getitem__, ["prometheus", "grafana"])
    config = mounted(prometheus, "/etc/prometheus/prometheus.yml")
    assert mounted(prometheus, f"/etc/prometheus/{config['rule_files'][0]}")["groups"]

    (source,) = mounted(grafana, "/etc/grafana/provisioning/datasources/")["datasources"]
    assert source["url"] == f"http://prometheus:{prometheus['ports'][0]['target']}"
    assert source["jsonData"]["timeInterval"] == config["global"]["scrape_interval"]

    (provider,) = mounted(grafana, "/etc/grafana/provisioning/dashboards/")["providers"]
    home = mounted(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert mounted(grafana, provider["options"]["path"]) == home
