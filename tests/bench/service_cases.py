"""The service's targets, and the runs that measure them."""

import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import grpc
import numpy as np
import torch
import torchvision
from cases import random_boxes
from service_report import AT_LEAST, AT_MOST, Target
from service_rig import Figures, Rig, Route, Work
from tritonclient.grpc import service_pb2

MIB = 1 << 20
IDLE_SECONDS = 10
CURVE = "batching curve"

AUTO, ECHO, TRITON = Route("opserve"), Route("echo"), Route("Triton")


@dataclass
class Case:
    name: str
    runs: dict[str, Callable[[], Figures]]
    targets: list[Target] = field(default_factory=list)
    # Runs that mostly wait begin this many seconds apart, instead of one after another.
    stagger: float | None = None


def softmax(x: np.ndarray) -> np.ndarray:
    e = np.exp(x, dtype=np.float64)
    return e / e.sum(axis=-1, keepdims=True)


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def roi_pool(x: np.ndarray, rois: np.ndarray) -> np.ndarray:
    return torchvision.ops.roi_pool(torch.from_numpy(x), torch.from_numpy(rois), 7, 1 / 16).numpy()


def map_and_boxes() -> dict[str, np.ndarray]:
    torch.manual_seed(0)
    rois = torch.cat([torch.zeros(1000, 1), random_boxes(1000)], dim=1)
    return {"x": torch.randn(1, 256, 50, 68).numpy(), "rois": rois.numpy()}


ROW = Work("softmax", softmax, (1000,))
# Their mean is 1,000.
MIXED_ROWS = Work("softmax", softmax, (1411, 101, 1999, 640, 1000, 10, 1763, 333, 1531, 1212))
SIGMOID = {mib: Work("sigmoid", sigmoid, (mib * MIB // 4,)) for mib in (1, 16, 64)}
REGIONS = Work(
    "roi_pool(pooled_h=7, pooled_w=7, spatial_scale=0.0625)", roi_pool, make_inputs=map_and_boxes
)


def row_message(x: np.ndarray, backend: str) -> bytes:
    message = service_pb2.ModelInferRequest(model_name=ROW.model, raw_input_contents=[x.tobytes()])
    message.inputs.add(name="x", datatype="FP32", shape=x.shape)
    if backend:
        message.parameters["backend"].string_param = backend
    return message.SerializeToString()


def in_process(call: Callable[[], object], repeats: int) -> Figures:
    seconds = []
    for _ in range(repeats):
        began = time.perf_counter()
        call()
        seconds.append(time.perf_counter() - began)
    return {"p50 µs": 1e6 * statistics.median(seconds)}


class Suite:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.gpu: str = rig.options.gpu
        self.connections: int = rig.options.connections
        self.on_gpu = Route("opserve", self.gpu)
        self.pinned = {name: Route("opserve", name) for name in ("cpu", self.gpu) if self.gpu}

    def cases(self) -> Iterator[Case]:
        yield self.start_to_ready()  # First, while no other process holds the GPU open.
        for stream in (False, True):
            yield self.many_in_flight(stream)
            yield self.one_in_flight(stream)
        if self.gpu:
            yield self.mixed_lengths()
            yield self.batching_curve()
        yield from map(self.large_tensors, (1, 16))
        yield self.regions_over_tcp()
        if self.gpu:
            yield self.regions_in_shared_memory()
        yield self.beside_a_large_caller()
        yield self.idle()
        if self.gpu:
            yield self.sigmoid_in_shared_memory()  # Last, since PyTorch then holds the GPU open.

    def placed(
        self, name: str, work: Work, figure: str, peers: dict[str, Route], **flags: Any
    ) -> Case:
        """Loads `auto`, each pinned back end and the peers alike, and holds `auto` to the best."""
        routes = {"auto": AUTO} | self.pinned | peers
        runs = {run: partial(self.rig.load, work, route, **flags) for run, route in routes.items()}
        case = Case(name, dict(runs))
        if self.pinned:
            relation, bound = (AT_LEAST, 0.9) if figure.endswith("/s") else (AT_MOST, 1.1)
            case.targets.append(Target(figure, "auto", relation, bound, tuple(self.pinned)))
        return case

    def against_peers(
        self, name: str, work: Work, figure: str, share_of_echo: float, **flags: Any
    ) -> Case:
        case = self.placed(name, work, figure, {"echo": ECHO, "Triton": TRITON}, **flags)
        case.targets.append(Target(figure, "auto", AT_LEAST, 2, ("Triton",)))
        case.targets.append(Target(figure, "auto", AT_LEAST, share_of_echo, ("echo",)))
        return case

    def busy(self, in_flight: int) -> dict[str, int]:
        return {"concurrency": in_flight, "connections": min(in_flight, self.connections)}

    def many_in_flight(self, stream: bool) -> Case:
        count = max(64, 32 * self.connections)
        name = f"softmax, {'streamed' if stream else 'unary'}, {count} in flight"
        return self.against_peers(name, ROW, "requests/s", 0.85, stream=stream, **self.busy(count))

    def one_in_flight(self, stream: bool) -> Case:
        name = f"softmax, {'streamed' if stream else 'unary'}, one in flight"
        peers = {"echo": ECHO, "Triton": TRITON}
        case = self.placed(name, ROW, "p50 µs", peers, stream=stream, **self.busy(1))
        case.targets += [Target(f, "auto", AT_MOST, 1.2, ("echo",)) for f in ("p50 µs", "p99 µs")]
        return case

    def mixed_lengths(self) -> Case:
        flags = {"stream": True} | self.busy(256)
        peers = {"one request a launch": Route("unbatched", self.gpu)}
        case = self.placed("softmax, mixed lengths", MIXED_ROWS, "requests/s", peers, **flags)
        case.runs["one length"] = partial(self.rig.load, ROW, self.on_gpu, **flags)
        for other, bound in (("one length", 0.9), ("one request a launch", 3)):
            case.targets.append(Target("requests/s", self.gpu, AT_LEAST, bound, (other,)))
        return case

    def batching_curve(self) -> Case:
        routes = {"Batched": self.on_gpu, "One request a launch": Route("unbatched", self.gpu)}
        case = Case(CURVE, {})
        for count in (1, 8, 32, 128, 512):
            for curve, route in routes.items():
                case.runs[f"{curve}, {count}"] = partial(
                    self.rig.load, MIXED_ROWS, route, stream=True, **self.busy(count)
                )
        return case

    def large_tensors(self, mib: int) -> Case:
        flags = self.busy(self.connections * (4 if mib == 1 else 2))
        return self.against_peers(f"sigmoid, {mib} MiB", SIGMOID[mib], "GB/s", 0.7, **flags)

    def sigmoid_in_shared_memory(self) -> Case:
        def through_pytorch() -> Figures:
            x = torch.from_numpy(self.rig.sample(SIGMOID[64]).x)
            figures = in_process(lambda: x.cuda().sigmoid().cpu(), repeats=5)
            return figures | {"GB/s": x.nbytes / figures["p50 µs"] / 1e3}

        name = "sigmoid, 64 MiB, shared memory"
        case = self.placed(name, SIGMOID[64], "GB/s", {}, shared_memory=True, **self.busy(1))
        case.targets.append(Target("GB/s", self.gpu, AT_LEAST, 20))
        if torch.cuda.is_available():
            case.runs["PyTorch, host to GPU to host"] = through_pytorch
        return case

    def regions(self, name: str, backend: str, speedup: float, **flags: Any) -> Case:
        peers = {backend: Route("opserve", backend)}
        case = self.placed(f"roi_pool, {name}", REGIONS, "requests/s", peers, **flags)
        inputs = map_and_boxes()
        case.runs["torchvision"] = lambda: in_process(lambda: roi_pool(**inputs), repeats=1)
        # A call takes so long that its time is a finer measure than a count of calls.
        for run, measure in case.runs.items():
            case.runs[run] = partial(rate_from_latency, measure)
        case.targets.append(Target("requests/s", backend, AT_LEAST, speedup, ("torchvision",)))
        return case

    def regions_over_tcp(self) -> Case:
        return self.regions("TCP", "cpu", 3, **self.busy(1))

    def regions_in_shared_memory(self) -> Case:
        return self.regions("shared memory", self.gpu, 50, shared_memory=True, **self.busy(1))

    def beside_a_large_caller(self) -> Case:
        """Small requests come at a fixed rate, so that a stall counts once for each it delays."""
        rig, seconds, lead = self.rig, max(self.rig.options.seconds, 0.5), 0.4

        def alone(route: Route) -> Figures:
            return rig.load(ROW, route, rate=2000, duration=seconds, warmup=0.1)

        def beside(route: Route) -> Figures:
            duration = seconds + 2 * lead
            large = rig.begin_load(SIGMOID[64], route, duration=duration, warmup=0, **self.busy(1))
            try:
                time.sleep(lead)
                figures = alone(route)
                if large.poll() == 0:
                    raise RuntimeError("the large caller ended first")
            finally:
                load = rig.end_load(large)
            return figures | {"GB/s of the large caller": load["GB/s"]}

        case = Case("softmax beside 64 MiB tensors", {})
        for name, route in {"auto": AUTO, "echo": ECHO}.items():
            case.runs[f"{name} alone"] = partial(alone, route)
            case.runs[f"{name} beside"] = partial(beside, route)
        case.targets.append(Target("p99 µs", "auto beside", AT_MOST, 3, ("auto alone",)))
        return case

    def start_to_ready(self) -> Case:
        def start(name: str) -> Figures:
            with self.rig.start(name) as server:
                return {"s": server.seconds_to_ready}

        case = Case("start to ready", {"cpu": partial(start, "cpu only")})
        case.targets.append(Target("s", "cpu", AT_MOST, 0.1))
        if self.gpu:
            case.runs[self.gpu] = partial(start, "opserve")
            case.targets.append(Target("s", self.gpu, AT_MOST, 1.5))
        return case

    def idle(self) -> Case:
        def at_rest() -> Figures:
            with self.rig.start("cpu only") as server:
                before = server.cpu_seconds()
                time.sleep(IDLE_SECONDS)
                share = (server.cpu_seconds() - before) / IDLE_SECONDS
                return {"MiB resident": server.resident_bytes() / MIB, "% of a core": 100 * share}

        def call_after_a_pause(route: Route) -> Figures:
            # Timed round the call itself: a client's timer is late after a long sleep too.
            self.rig.check(ROW, route)
            with grpc.insecure_channel(self.rig.server(route.server).address) as channel:
                infer = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
                call = partial(infer, row_message(self.rig.sample(ROW).x, route.backend))
                warm = in_process(call, repeats=200)["p50 µs"]
                time.sleep(IDLE_SECONDS)
                cold = in_process(call, repeats=1)["p50 µs"]
            return {"µs warm": warm, "µs slower after a pause": cold - warm}

        # Each has a server to itself.
        routes = {"cpu": Route("cpu only"), "echo": ECHO}
        routes |= {self.gpu: self.on_gpu} if self.gpu else {}
        case = Case("ten idle seconds", {"cpu at rest": at_rest}, stagger=0.4)
        for name, route in routes.items():
            case.runs[name] = partial(call_after_a_pause, route)
            if route != ECHO:
                case.targets.append(Target("µs slower after a pause", name, AT_MOST, 1000))
        case.targets.append(Target("MiB resident", "cpu at rest", AT_MOST, 40))
        case.targets.append(Target("% of a core", "cpu at rest", AT_MOST, 1))
        return case


def rate_from_latency(measure: Callable[[], Figures]) -> Figures:
    figures = measure()
    return figures | {"requests/s": 1e6 / figures["p50 µs"]}
