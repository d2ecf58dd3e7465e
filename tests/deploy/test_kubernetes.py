"""The chart and the KServe files: an API server takes them, and opserved takes their arguments."""

import base64
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest
import yaml
from cluster import Cluster, running_cluster
from programs import DEPLOY, ROOT, CommandError, opserve, running_server, without_gpu

CHART = DEPLOY / "chart"
TOKENS = {"tls": {"secret": "identity"}, "tokenSecret": "tokens"}
MUTUAL = {"tls": {"secret": "identity", "clientCaSecret": "callers"}}
EVERYTHING = {
    **TOKENS,
    **MUTUAL,
    "image": {"repository": "opserve-mesa", "tag": "1", "pullSecrets": ["pull"]},
    "gpu": {"resource": "amd.com/gpu", "count": 2},
    "autoscaling": {"enabled": True, "queueMilliseconds": 0.5},
    "maxUnavailable": "25%",
    "graceSeconds": 60,
    "maxConnectionAge": 0,
    "pipelines": {"best": "softmax\n| argmax"},
    "extraArgs": ["--max-request-bytes=64MiB"],
    "service": {"type": "LoadBalancer", "annotations": {"a": "b"}},
    "monitoring": {
        "serviceMonitor": True,
        "alerts": (DEPLOY / "monitoring/alerts.yaml").read_text(),
        "labels": {"release": "prometheus"},
    },
    "supplementalGroups": [993],
    "podAnnotations": {"a": "b"},
    "nodeSelector": {"pool": "gpu"},
    "tolerations": [{"key": "amd.com/gpu", "operator": "Exists"}],
}
RELEASES: dict[str, dict[str, Any]] = {
    "tokens": TOKENS,
    "mutual": MUTUAL,
    "cpu": {"insecure": True, "gpu": {"count": 0}},
    "everything": EVERYTHING,
}


def helm(cluster: Cluster, *words: str, values: dict[str, Any]) -> str:
    values = {"image": {"repository": "opserve"}} | values
    return cluster.run("helm", *words, CHART, "--values=-", stdin=json.dumps(values))


def render(cluster: Cluster, values: dict[str, Any], name: str = "a") -> list[dict[str, Any]]:
    return list(filter(None, yaml.safe_load_all(helm(cluster, "template", name, values=values))))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """With the Secrets that the manual tells how to make, and with each release installed."""
    with running_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        token = cluster.folder / "token"
        token.write_text("sesame\n")
        for words in (
            ["tls", "identity", f"--cert={cluster.certificate}", f"--key={cluster.key}"],
            ["generic", "callers", f"--from-file=ca.crt={cluster.certificate}"],
            ["generic", "tokens", f"--from-file=tokens={token}"],
        ):
            cluster.run("kubectl", "create", "secret", *words)
        for name, values in RELEASES.items():
            helm(cluster, "install", name, values=values)
        yield cluster


def pod_of(cluster: Cluster, release: str) -> dict[str, Any]:
    return cluster.get("deployment", f"opserve-{release}")["spec"]["template"]


def mount_files(cluster: Cluster, pod: dict[str, Any], folder: Path) -> list[str]:
    """Fills `folder` as the kubelet would the volume, and gives the arguments that read it."""
    (container,) = pod["containers"]
    arguments = container["args"]
    for volume, mount in zip(pod["volumes"], container["volumeMounts"], strict=True):
        for source in volume.get("projected", {}).get("sources", []):
            ((kind, reference),) = source.items()
            data = cluster.get(kind, reference["name"])["data"]
            for item in reference["items"]:
                text = data[item["key"]]
                content = base64.b64decode(text) if kind == "secret" else text.encode()
                (folder / item["path"]).write_bytes(content)
            arguments = [each.replace(mount["mountPath"], str(folder)) for each in arguments]
    return arguments


def port_of(flag: str, arguments: list[str]) -> int:
    (address,) = (each for each in arguments if each.startswith(f"{flag}=0.0.0.0:"))
    return int(address.rpartition(":")[2])


@pytest.mark.parametrize("release", RELEASES)
def test_the_chart_has_no_unknown_field(cluster: Cluster, release: str) -> None:
    helm(cluster, "lint", "--strict", values=RELEASES[release])
    # As text, so that a repeated key shows too. The name is the longest that Helm allows.
    manifests = helm(cluster, "template", "1" * 53, values=RELEASES[release])
    check = ["kubectl", "create", "--dry-run=server", "--validate=strict", "--filename=-"]
    assert "deployment.apps/" in cluster.run(*check, stdin=manifests)


@pytest.mark.parametrize("release", RELEASES)
def test_a_pod_serves_those_that_it_should(cluster: Cluster, release: str, tmp_path: Path) -> None:
    values, pod = RELEASES[release], pod_of(cluster, release)["spec"]
    cluster.admit_pod(release, pod)
    (container,) = pod["containers"]
    arguments = mount_files(cluster, pod, tmp_path)
    ports = {port["name"]: port["containerPort"] for port in container["ports"]}
    assert ports["grpc"] == port_of("--listen", arguments)

    credentials = []
    if "tls" in values:
        credentials.append([f"--tls-ca={cluster.certificate}"])
    if "clientCaSecret" in values.get("tls", {}):
        credentials.append([f"--tls-cert={cluster.certificate}", f"--tls-key={cluster.key}"])
    if "tokenSecret" in values:
        credentials.append([f"--token-file={cluster.folder}/token"])

    with running_server(*without_gpu(arguments)) as server:
        for kind in ("startupProbe", "readinessProbe", "livenessProbe"):
            probe = container[kind]["httpGet"]
            assert ports[probe["port"]] == port_of("--metrics-listen", arguments)
            assert server.page(probe["path"])

        def call(groups: list[list[str]]) -> Any:
            model = "best" if "pipelines" in values else "argmax"
            flags = [flag for group in groups for flag in group]
            return opserve(server.address, *flags, "call", model, "x=[[1, 3, 2]]")

        assert call(credentials) == {"indices": [1]}
        for missing in credentials:
            with pytest.raises(CommandError, match=r"UNAVAILABLE|UNAUTHENTICATED"):
                call([group for group in credentials if group != missing])


@pytest.mark.parametrize(
    ("release", "gpus"),
    [("tokens", {"nvidia.com/gpu": "1"}), ("everything", {"amd.com/gpu": "2"}), ("cpu", {})],
)
def test_gpus_are_asked_for_and_required(
    cluster: Cluster, release: str, gpus: dict[str, str]
) -> None:
    (container,) = pod_of(cluster, release)["spec"]["containers"]
    assert container["resources"]["limits"] == {"cpu": "4", "memory": "4Gi", **gpus}
    assert ("--require-gpu" in container["args"]) == bool(gpus)


def test_a_stop_outlasts_the_drain_and_the_grace_period(cluster: Cluster) -> None:
    pod = pod_of(cluster, "everything")["spec"]
    (container,) = pod["containers"]
    assert "--grace-period=60s" in container["args"]
    drain = container["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pod["terminationGracePeriodSeconds"] > drain + 60


def test_the_objects_find_each_other(cluster: Cluster) -> None:
    name = "opserve-everything"
    monitor = cluster.get("servicemonitor", name)["spec"]
    headless = cluster.get("service", f"{name}-headless")
    assert headless["spec"]["clusterIP"] == "None"
    assert monitor["selector"]["matchLabels"].items() <= headless["metadata"]["labels"].items()
    assert monitor["endpoints"][0]["port"] in {port["name"] for port in headless["spec"]["ports"]}
    assert headless["metadata"]["labels"][monitor["jobLabel"]] == "opserve"

    for selector in (
        headless["spec"]["selector"],
        cluster.get("service", name)["spec"]["selector"],
        cluster.get("poddisruptionbudget", name)["spec"]["selector"]["matchLabels"],
    ):
        assert selector.items() <= pod_of(cluster, "everything")["metadata"]["labels"].items()
        assert not selector.items() <= pod_of(cluster, "cpu")["metadata"]["labels"].items()

    autoscaler = cluster.get("horizontalpodautoscaler", name)["spec"]
    adapter = yaml.safe_load((DEPLOY / "monitoring/prometheus-adapter.yaml").read_text())
    assert autoscaler["scaleTargetRef"]["name"] == name
    assert autoscaler["metrics"][0]["pods"] == {
        "metric": {"name": adapter["rules"]["custom"][0]["name"]["as"]},
        "target": {"type": "AverageValue", "averageValue": "500m"},
    }
    alerts = yaml.safe_load((DEPLOY / "monitoring/alerts.yaml").read_text())
    assert cluster.get("prometheusrule", name)["spec"] == alerts


def test_an_upgrade_of_the_pipelines_replaces_the_pods(cluster: Cluster) -> None:
    pods = []
    for chain in ("relu", "sigmoid"):
        helm(cluster, "upgrade", "--install", "later", values=TOKENS | {"pipelines": {"a": chain}})
        pods.append(pod_of(cluster, "later"))
    assert pods[0] != pods[1]


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({}, "insecure=true"),
        ({"tls": {"secret": "identity"}}, "insecure=true"),
        ({"tokenSecret": "tokens", "insecure": True}, "need tls.secret"),
        ({"tls": {"clientCaSecret": "callers"}}, "need tls.secret"),
        ({"insecure": "false"}, "boolean"),
        ({"insecure": True, "tokenSecrets": "tokens"}, "tokenSecrets"),
        ({"insecure": True, "image": {}}, "image.repository"),
        ({"insecure": True, "maxConnectionAge": 60}, "maxConnectionAge"),
    ],
)
def test_unsafe_or_wrong_values_are_refused(
    cluster: Cluster, values: dict[str, Any], cause: str
) -> None:
    with pytest.raises(CommandError, match=re.escape(cause)):
        render(cluster, values)


def test_the_chart_has_the_version_of_the_project() -> None:
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]
    assert f"project(opserve VERSION {version} " in (ROOT / "CMakeLists.txt").read_text()


def test_kserve(cluster: Cluster) -> None:
    cluster.run("kubectl", "create", f"--filename={DEPLOY}/kserve")
    runtime = cluster.get("servingruntime", "opserve")["spec"]
    model = cluster.get("inferenceservice", "opserve")["spec"]["predictor"]["model"]
    assert model.pop("modelFormat")["name"] == runtime["supportedModelFormats"][0]["name"]
    assert model.pop("protocolVersion") in runtime["protocolVersions"]

    (container,) = runtime["containers"]
    cluster.admit_pod("kserve", {"containers": [container | model], "volumes": runtime["volumes"]})
    probe = container["readinessProbe"]["httpGet"]
    assert probe["port"] == port_of("--metrics-listen", container["args"])
    assert container["ports"][0]["containerPort"] == port_of("--listen", container["args"])
    with running_server(*container["args"]) as server:
        assert server.page(probe["path"])
        assert opserve(server.address, "call", "relu", "x=[-1, 2]") == {"y": [0, 2]}
