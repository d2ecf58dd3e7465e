"""The servers under test, and the one client that checks and loads them all."""

import json
import shlex
import subprocess
from argparse import Namespace
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from service_servers import Server, start_echo, start_opserved, start_triton

Figures = dict[str, float]

# Time for the client to load its inputs and for the last answers to arrive.
SPARE_SECONDS = 30


@dataclass(frozen=True)
class Work:
    """What a caller asks for: a model, on random rows of the given lengths or on fixed inputs."""

    model: str
    reference: Callable[..., np.ndarray]
    lengths: tuple[int, ...] = ()
    make_inputs: Callable[[], dict[str, np.ndarray]] | None = None


@dataclass(frozen=True)
class Route:
    """Where a request goes: a server by its name in `Rig`, and perhaps a pinned back end."""

    server: str
    backend: str = ""


@dataclass
class Sample:
    arguments: list[str]
    x: np.ndarray
    expected: np.ndarray


@dataclass
class Rig:
    """Starts each server at its first use, and again if it has died."""

    options: Namespace
    scratch: Path
    versions: dict[str, str] = field(default_factory=dict)
    _servers: dict[str, Server | Exception] = field(default_factory=dict)
    _samples: dict[Work, Sample] = field(default_factory=dict)
    _checked: set[tuple[Work, Route]] = field(default_factory=set)

    def start(self, name: str) -> Server:
        """A new process, which the caller stops."""
        options = self.options
        if name == "echo":
            server = start_echo(options.bin)
            self.versions["gRPC"] = server.logged(r"(?m)^gRPC (\S+)")
        elif name == "Triton":
            server = start_triton(options.triton, options.triton_instances, self.scratch)
            self.versions["Triton"] = (
                server.logged(r"server_version +\| (\S+)") + ", its Python back end on ONNX "
                f"Runtime's CPU kernels, dynamic batching, instances: {options.triton_instances}"
            )
        else:
            every_backend = ",".join(filter(None, ["cpu", options.gpu]))
            flags = {
                "opserve": [f"--backend={every_backend}", "--allow-shared-memory"],
                "cpu only": ["--backend=cpu"],
                "unbatched": [f"--backend={every_backend}", "--max-batch-requests=1"],
            }[name]
            server = start_opserved(options.bin, flags + shlex.split(options.server_flags))
            self.versions["opserve"] = server.logged(r"Starting opserved (\S+)")
            if name != "cpu only" or not options.gpu:
                self.versions["devices"] = server.logged(r"Running on (.*)")
        return server

    def server(self, name: str) -> Server:
        server = self._servers.get(name)
        if server is None or (isinstance(server, Server) and server.process.poll() is not None):
            try:
                server = self.start(name)
            except (OSError, RuntimeError) as error:
                server = error
            self._servers[name] = server
        if isinstance(server, Exception):
            raise server
        return server

    def close(self) -> None:
        for server in self._servers.values():
            if isinstance(server, Server):
                server.stop()

    def sample(self, work: Work) -> Sample:
        if work not in self._samples:
            if work.make_inputs:
                inputs = work.make_inputs()
            else:
                inputs = {"x": np.random.default_rng(0).standard_normal((1, work.lengths[0]), "f")}
            files = {name: self.scratch / f"{id(work)}-{name}.npy" for name in inputs}
            for name, array in inputs.items():
                np.save(files[name], array)
            arguments = [f"{name}={file}" for name, file in files.items()]
            self._samples[work] = Sample(arguments, inputs["x"], work.reference(**inputs))
        return self._samples[work]

    def _command(self, verb: str, work: Work, route: Route) -> list[str]:
        address = self.server(route.server).address
        pin = [f"--backend={route.backend}"] if route.backend else []
        return [str(self.options.bin / "opserve"), verb, work.model, f"--server={address}", *pin]

    def check(self, work: Work, route: Route) -> None:
        """Compares one answer with the reference, the first time that it is asked to."""
        if (work, route) in self._checked:
            return
        sample, file = self.sample(work), self.scratch / f"{route.server}-y.npy"
        command = [*self._command("call", work, route), *sample.arguments, "-o", f"y={file}"]
        output_of(launch(command), SPARE_SECONDS)
        y, expected = np.load(file), sample.x if route.server == "echo" else sample.expected
        if y.shape != expected.shape or not np.allclose(y, expected, rtol=4e-5, atol=1e-7):
            raise RuntimeError("WRONG RESULTS")
        self._checked.add((work, route))

    def begin_load(self, work: Work, route: Route, **flags: Any) -> subprocess.Popen[str]:
        """`flags` are those of `opserve bench`."""
        self.check(work, route)
        if len(work.lengths) > 1:
            inputs = [f"--shape=1,{length}" for length in work.lengths]
        else:
            inputs = self.sample(work).arguments
        seconds = self.options.seconds
        # Each run has new shared memory, whose first use is slow.
        warmup = max(seconds / 3, 0.3 if flags.get("shared_memory") else 0)
        flags = {"duration": seconds, "warmup": warmup} | flags
        words = [
            f"--{name.replace('_', '-')}" + ("" if value is True else f"={value}")
            for name, value in flags.items()
            if value is not False
        ]
        return launch([*self._command("bench", work, route), *inputs, *words, "--json"])

    def end_load(self, client: subprocess.Popen[str]) -> Figures:
        report = json.loads(output_of(client, 4 * self.options.seconds + SPARE_SECONDS))
        if report["errors"] or not report["requests"]:
            raise RuntimeError(f"{report['errors']} errors, {report['requests']} requests")
        return {
            "requests": report["requests"],
            "requests/s": report["requests_per_second"],
            "GB/s": report["sent_bytes_per_second"] / 1e9,
            "p50 µs": report["latency_us"]["p50"],
            "p99 µs": report["latency_us"]["p99"],
            "in a batch": report["mean_batch_size"] if report["backends"] else 0,
            "% on GPU": 100 * report["backends"].get(self.options.gpu, 0) / report["requests"],
        }

    def load(self, work: Work, route: Route, **flags: Any) -> Figures:
        return self.end_load(self.begin_load(work, route, **flags))


def launch(command: list[str]) -> subprocess.Popen[str]:
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def output_of(process: subprocess.Popen[str], seconds: float) -> str:
    with process:
        try:
            output, complaint = process.communicate(timeout=seconds)
        finally:
            process.kill()
    if process.returncode != 0:
        raise RuntimeError(complaint.strip() or f"the client's status is {process.returncode}")
    return output
