"""Starts and stops the servers of the service benchmark, on loopback."""

import os
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

import onnx

START_SECONDS = 90
OUR_READY_LINES = r"Serving gRPC on (\S+)(?s:.*)Ready\n"

TRITON_CONFIG = """
backend: "python"
max_batch_size: 256
input {{ name: "x" data_type: TYPE_FP32 dims: -1 }}
output {{ name: "y" data_type: TYPE_FP32 dims: -1 }}
dynamic_batching {{ }}
instance_group {{ kind: KIND_CPU count: {instances} }}
"""
TRITON_GRAPH = """
<ir_version: 9, opset_import: ["": 20]>
graph (float[rows, length] x) => (float[rows, length] y) {{ y = {operator}(x) }}
"""


class Server:
    """A process that is ready once its log matches `ready`, whose one group is its address."""

    def __init__(
        self, command: list[str | Path], ready: str, environment: dict[str, str] | None = None
    ) -> None:
        with tempfile.NamedTemporaryFile("a") as log:
            began = time.perf_counter()
            self.process = subprocess.Popen(
                command, stdout=log, stderr=log, env=environment, start_new_session=True
            )
            try:
                self.address = self._await_address(Path(log.name), ready)
            except BaseException:
                self.stop()
                raise
            self.seconds_to_ready = time.perf_counter() - began

    def _await_address(self, log: Path, ready: str) -> str:
        limit = time.monotonic() + START_SECONDS
        while self.process.poll() is None and time.monotonic() < limit:
            self.log = log.read_text()
            if match := re.search(ready, self.log):
                return match[1]
            time.sleep(0.001)
        lines = log.read_text().splitlines()
        complaints = [line for line in lines if re.search("error|failed", line, re.IGNORECASE)]
        raise RuntimeError("the server did not start: " + " ".join(complaints or lines[-2:]))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        """Triton has to stop in order, or it leaves its shared memory behind."""
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(10)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def logged(self, pattern: str) -> str:
        return ", ".join(re.findall(pattern, self.log))

    def resident_bytes(self) -> int:
        pages = Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE")

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        user, system = map(int, fields[11:13])
        return (user + system) / os.sysconf("SC_CLK_TCK")


def start_opserved(programs: Path, flags: list[str]) -> Server:
    ports = ["--listen=127.0.0.1:0", "--metrics-listen=127.0.0.1:0"]
    return Server([programs / "opserved", *ports, *flags], OUR_READY_LINES)


def start_echo(programs: Path) -> Server:
    return Server([programs / "echo_server"], OUR_READY_LINES)


def write_triton_models(folder: Path, packages: Path, instances: int) -> None:
    source = f"import sys; sys.path.insert(0, {str(packages)!r})\n"  # For Triton's own NumPy.
    source += Path(__file__).with_name("triton_model.py").read_text()
    for operator in ("Softmax", "Sigmoid"):
        version = folder / operator.lower() / "1"
        version.mkdir(parents=True)
        (version.parent / "config.pbtxt").write_text(TRITON_CONFIG.format(instances=instances))
        (version / "model.py").write_text(source)
        graph = onnx.parser.parse_model(TRITON_GRAPH.format(operator=operator))
        onnx.save(graph, version / "graph.onnx")


def start_triton(packages: Path, instances: int, scratch: Path) -> Server:
    """`packages` holds those of triton.txt. This Triton's only back end is Python's."""
    packages = packages.resolve()
    root = packages / "pytriton/tritonserver"
    if not root.is_dir():
        raise RuntimeError(f"{packages} holds no Triton; tests/bench/triton.txt says how to get it")
    folder = Path(tempfile.mkdtemp(dir=scratch))
    write_triton_models(folder / "models", packages, instances)
    backend = folder / "backends/python"
    backend.mkdir(parents=True)
    stubs = root / "python_backend_stubs" / sysconfig.get_python_version()
    for file in (*(root / "backends/python").iterdir(), *stubs.iterdir()):
        (backend / file.name).symlink_to(file)

    libraries = [packages / "nvidia_pytriton.libs", sysconfig.get_config_var("LIBDIR")]
    environment = os.environ | {
        # The back end takes its packages from the first Python on the path.
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
        "LD_LIBRARY_PATH": ":".join(map(str, libraries)),
        "CUDA_VISIBLE_DEVICES": "",
        "OPENBLAS_NUM_THREADS": "1",
    }
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = unused.getsockname()[1]
    flags = {
        "model-repository": folder / "models",
        "backend-directory": backend.parent,
        "disable-auto-complete-config": None,
        "grpc-address": "127.0.0.1",
        "grpc-port": port,
        "grpc-infer-allocation-pool-size": 512,
        "allow-http": "false",
        "allow-metrics": "false",
        "exit-timeout-secs": 5,
    }
    words = [f"--{name}" + (f"={value}" if value else "") for name, value in flags.items()]
    ready = r"Started GRPCInferenceService at ([\d.:]+)"
    return Server([root / "bin/tritonserver", *words], ready, environment)
