"""Three replicas, behind the client's round robin and behind deploy/haproxy.cfg."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from programs import (
    DEPLOY,
    Server,
    bench,
    eventually,
    free_address,
    opserve,
    running,
    running_server,
)


@contextmanager
def running_haproxy(config: str, address: str, folder: Path) -> Iterator[None]:
    (folder / "haproxy.cfg").write_text(config)
    with running("haproxy", "-f", folder / "haproxy.cfg"):
        eventually(lambda: opserve(address, "call", "relu", "x=1"))
        yield


@pytest.fixture
def replicas(request: pytest.FixtureRequest) -> Iterator[list[Server]]:
    flags = ["--backend=cpu", *getattr(request, "param", [])]
    with ExitStack() as stack:
        yield [stack.enter_context(running_server(*flags)) for _ in range(3)]


@pytest.fixture
def client(replicas: list[Server]) -> str:
    return ",".join(replica.address for replica in replicas)


@pytest.fixture
def haproxy(replicas: list[Server], tmp_path: Path) -> Iterator[str]:
    address = free_address()
    addresses = {"127.0.0.1:8001": address}
    for port, replica in zip((8011, 8021, 8031), replicas, strict=True):
        metrics_port = replica.metrics.partition(":")[2]
        addresses[f"127.0.0.1:{port} port {port + 1}"] = f"{replica.address} port {metrics_port}"
    config = (DEPLOY / "haproxy.cfg").read_text()
    for shipped, ours in addresses.items():
        assert shipped in config
        config = config.replace(shipped, ours)
    with running_haproxy(config, address, tmp_path):
        yield address


@pytest.fixture(params=["client", "haproxy"])
def address(request: pytest.FixtureRequest) -> str:
    return request.getfixturevalue(request.param)


def test_the_replicas_share_a_load_evenly(address: str, replicas: list[Server]) -> None:
    # Long enough to dwarf the start, when the first replica to connect gets every call.
    assert bench(address, "--concurrency=16", "--connections=1", seconds=5)["errors"] == 0
    counts = [replica.answered() for replica in replicas]
    print("Answered:", counts)
    assert counts == pytest.approx([sum(counts) / 3] * 3, rel=0.03)


def test_the_others_take_over_from_one_that_stops(address: str, replicas: list[Server]) -> None:
    with ThreadPoolExecutor() as pool:
        load = pool.submit(bench, address, "--concurrency=16")
        eventually(lambda: replicas[0].answered() > 10)
        replicas[0].process.terminate()
        assert replicas[0].process.wait() == 0
        errors = load.result()["errors_by_code"]
    print("Errors:", errors)
    # The proxy cannot retry a call that it has sent, but it must leave the caller able to.
    assert set(errors) <= (set() if "," in address else {"UNAVAILABLE"})
    assert bench(address, "--concurrency=16", seconds=0.3)["errors"] == 0


@pytest.mark.parametrize("flag", ["--stream", "--shape=1024,4096"])
def test_haproxy_carries_streams_and_large_tensors(haproxy: str, flag: str) -> None:
    report = bench(haproxy, "--concurrency=2", flag, seconds=0.3)
    assert report["requests"] > 0
    assert report["errors"] == 0


@pytest.mark.parametrize("replicas", [["--max-connection-age=100ms"]], indirect=True, ids=["aged"])
def test_aged_connections_reach_every_replica(replicas: list[Server], tmp_path: Path) -> None:
    """Behind a balancer of whole connections, such as a Kubernetes Service."""
    address = free_address()
    config = f"listen service\n mode tcp\n bind {address}\n"
    config += "".join(f" server {i} {replica.address}\n" for i, replica in enumerate(replicas))
    with running_haproxy(config, address, tmp_path):
        report = bench(address, "--concurrency=4", "--connections=1", seconds=2)
    assert report["errors_by_code"] == {}
    assert [replica.answered() > 1 for replica in replicas] == [True] * 3
