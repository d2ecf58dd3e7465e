"""Starts the real server, once for each back end."""

import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest
import tritonclient.grpc as triton

ROOT = Path(__file__).parents[2]
INSTALLED = ROOT / "build"
SERVER = Path(os.environ.get("OPSERVE_BUILD_DIR", INSTALLED)) / "bin/opserved"
FREE_PORTS = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]

# Or http_proxy would take the calls. gRPC reads only the lower-case name.
os.environ["no_grpc_proxy"] = "127.0.0.1,localhost"  # noqa: SIM112


def read_address(server):
    """Reads the server's log until it is ready."""
    log = ""
    for line in server.stderr:
        log += line
        if line.endswith("] Ready\n"):
            return log.partition("Serving gRPC on ")[2].split()[0]
    pytest.fail(f"opserved did not start:\n{log}")


@contextmanager
def running_server(backend, *flags):
    """Gives its address, and checks that it then stops cleanly."""
    command = [SERVER, f"--backend={backend}", *FREE_PORTS, *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield read_address(server)
        finally:
            server.terminate()
            log = server.communicate()[1]
    assert server.returncode == 0, log


@pytest.fixture(scope="session", params=["cpu", "opencl", "gles"])
def backend(request):
    return request.param


@pytest.fixture(scope="session")
def address(backend):
    with running_server(backend, "--allow-shared-memory") as running:
        yield running


@pytest.fixture(scope="session")
def client(address):
    with triton.InferenceServerClient(address) as connection:
        yield connection
