"""Runs opserve's programs and their peers, on loopback."""

import json
import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"
BIN = Path(os.environ.get("OPSERVE_BUILD_DIR", ROOT / "build")) / "bin"

T = TypeVar("T")
Word = str | Path


class CommandError(Exception):
    """Holds what a failed command printed."""


def run(*command: Word, stdin: str = "", env: dict[str, str] | None = None) -> str:
    finished = subprocess.run(
        command, input=stdin, env=env, capture_output=True, text=True, timeout=120
    )
    if finished.returncode != 0:
        raise CommandError(finished.stdout + finished.stderr)
    return finished.stdout


@contextmanager
def running(*command: Word) -> Iterator[subprocess.Popen[bytes]]:
    """Its log is printed at the end, which pytest shows for a failed test."""
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(command, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
            log.seek(0)
            print(f"{command[0]}:\n{log.read()[-4000:]}")


def eventually(attempt: Callable[[], T]) -> T:
    """Tries until it gives something true, and neither fails nor asserts."""
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with suppress(OSError, CommandError, AssertionError):
            if result := attempt():
                return result
        time.sleep(0.1)
    result = attempt()
    assert result
    return result


def free_addresses() -> Iterator[str]:
    """Never gives one twice. The ports lie below those that outgoing connections get."""
    for port in range(20000 + os.getpid() % 100 * 100, 32768):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        yield f"127.0.0.1:{port}"


free_address = free_addresses().__next__


def get(address: str, path: str) -> str:
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with without_proxy.open(f"http://{address}{path}", timeout=10) as response:
            return response.read().decode()
    except urllib.error.HTTPError as error:
        with error:
            raise OSError(f"{path}: {error.code} {error.read().decode()}") from None


@dataclass
class Server:
    address: str
    metrics: str
    process: subprocess.Popen[bytes]

    def answered(self, code: str = "OK") -> int:
        """`code` is a regular expression."""
        counts = re.findall(rf'\nopserve_requests_total\{{code="{code}".*\}} (.*)', self.page())
        return sum(int(float(count)) for count in counts)

    def page(self, path: str = "/metrics") -> str:
        return get(self.metrics, path)


@contextmanager
def running_server(*flags: str) -> Iterator[Server]:
    """Loopback addresses replace any that `flags` have."""
    address, metrics = free_address(), free_address()
    kept = [flag for flag in flags if not flag.startswith(("--listen", "--metrics-listen"))]
    listen = [f"--listen={address}", f"--metrics-listen={metrics}"]
    with running(BIN / "opserved", *kept, *listen) as process:
        server = Server(address, metrics, process)
        eventually(lambda: process.poll() is not None or server.page("/readyz"))
        assert process.poll() is None
        yield server


def without_gpu(flags: list[str]) -> list[str]:
    """The tests need no GPU, so the server cannot be made to require one."""
    return [flag for flag in flags if flag != "--require-gpu"]


def opserve(address: str, *words: Word) -> Any:
    return json.loads(run(BIN / "opserve", f"--server={address}", *words, "--json"))


def bench(address: str, *flags: str, seconds: float = 1) -> dict[str, Any]:
    return opserve(address, "bench", "softmax", "--warmup=0", f"--duration={seconds}", *flags)
