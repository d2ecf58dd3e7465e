"""A Kubernetes API server with etcd, on loopback. It has no nodes, so no pod runs."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from programs import Word, eventually, free_address, run, running

# The projects that own these kinds are not installed, so their stand-ins accept any fields.
CUSTOM_KINDS = {
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "ServingRuntime": "serving.kserve.io/v1alpha1",
    "InferenceService": "serving.kserve.io/v1beta1",
}


@dataclass
class Cluster:
    folder: Path

    @property
    def certificate(self) -> Path:
        """For 127.0.0.1. It signs itself, so it also serves as an authority and for a client."""
        return self.folder / "tls.crt"

    @property
    def key(self) -> Path:
        return self.folder / "tls.key"

    def run(self, *command: Word, stdin: str = "") -> str:
        """Nothing of the user's own configuration, and so of their clusters, is in reach."""
        home = str(self.folder)
        environment = {"PATH": os.environ["PATH"], "HOME": home, "KUBECONFIG": f"{home}/kubeconfig"}
        return run(*command, stdin=stdin, env=environment)

    def create(self, *objects: dict[str, Any]) -> None:
        items = json.dumps({"apiVersion": "v1", "kind": "List", "items": objects})
        self.run("kubectl", "create", "--validate=strict", "--filename=-", stdin=items)

    def get(self, *words: str) -> Any:
        return json.loads(self.run("kubectl", "get", *words, "--output=json"))

    def admit_pod(self, name: str, spec: dict[str, Any]) -> None:
        """Fails unless it meets the `restricted` Pod Security Standard."""
        self.create({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})


def definition_of(kind: str, api_version: str) -> dict[str, Any]:
    group, version = api_version.split("/")
    plural = f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def write_credentials(cluster: Cluster, address: str) -> None:
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    run("openssl", *request.split(), "-keyout", cluster.key, "-out", cluster.certificate)
    token = secrets.token_hex()
    (cluster.folder / "users").write_text(f"{token},admin,admin,system:masters\n")
    server = {"server": f"https://{address}", "certificate-authority": str(cluster.certificate)}
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (cluster.folder / "kubeconfig").write_text(json.dumps(config))


@contextmanager
def running_cluster(folder: Path) -> Iterator[Cluster]:
    cluster = Cluster(folder)
    address, etcd, peer = free_address(), f"http://{free_address()}", f"http://{free_address()}"
    write_credentials(cluster, address)
    with (
        running(
            "etcd",
            f"--data-dir={folder}/etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        ),
        running(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            f"--secure-port={address.partition(':')[2]}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--tls-cert-file={cluster.certificate}",
            f"--tls-private-key-file={cluster.key}",
            f"--token-auth-file={folder}/users",
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            f"--service-account-key-file={cluster.key}",
            f"--service-account-signing-key-file={cluster.key}",
        ),
    ):
        eventually(lambda: cluster.run("kubectl", "get", "--raw=/readyz"))
        policy = "pod-security.kubernetes.io/enforce=restricted"
        eventually(lambda: cluster.run("kubectl", "label", "namespace", "default", policy))
        cluster.run("kubectl", "create", "serviceaccount", "default")
        cluster.create(*(definition_of(*item) for item in CUSTOM_KINDS.items()))
        eventually(lambda: cluster.get(",".join(CUSTOM_KINDS)))
        yield cluster
