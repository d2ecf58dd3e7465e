"""The peers, each as a function that runs a case once, and the clock that times them."""

import ctypes
import statistics
import time
from collections.abc import Callable
from functools import partial

import onnx
import onnxruntime
import torch
import torchvision
from cases import Case, Inputs
from kernel_timer import PROGRAMS
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, InvalidGraph
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel

Run = Callable[[], object]

ONNX_TYPES = {
    torch.float32: "float",
    torch.float16: "float16",
    torch.uint8: "uint8",
    torch.int8: "int8",
    torch.int16: "int16",
}


def keep_freed_memory() -> None:
    """Peers allocate their results in each run, and would otherwise pay for fresh pages."""
    trim_threshold, mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_max, 0)


def eager(case: Case, inputs: Inputs) -> Run:
    return partial(case.in_torch, *inputs.values())


def compiled(case: Case, inputs: Inputs) -> Run | None:
    if not case.compiles:
        return None
    torch.compiler.reset()  # Cases share code, which would soon pass the limit on recompiling.
    return partial(torch.compile(lambda *x: case.in_torch(*x), dynamic=False), *inputs.values())


def onnx_runtime(case: Case, inputs: Inputs) -> Run | None:
    if case.in_onnx is None or any(x.dtype not in ONNX_TYPES for x in inputs.values()):
        return None
    declared = ", ".join(f"{ONNX_TYPES[x.dtype]}{list(x.shape)} {n}" for n, x in inputs.items())
    outputs = "y0, y1" if "y1" in case.in_onnx else "y0"
    graph = f"g ({declared}) => ({outputs}) {{{case.in_onnx}}}"
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {graph}')
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    options.log_severity_level = 3
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    except (NoKernel, InvalidGraph, Fail):
        return None  # It lacks the operator in this type.
    return partial(session.run, None, {name: x.numpy() for name, x in inputs.items()})


def arm_nn(case: Case, inputs: Inputs) -> Run | None:
    """Its reference back end, which is never the fastest, and so has a target of its own."""
    if "armnn" not in case.targets:
        return None
    library = ctypes.CDLL(str(PROGRAMS / "armnn_peer.so"))
    library.Load.restype = ctypes.c_void_p
    x, y = inputs["x"], torch.empty_like(inputs["x"])
    layer = library.Load(case.model.encode(), *x.shape)
    return lambda: library.Run(*map(ctypes.c_void_p, (layer, x.data_ptr(), y.data_ptr())))


PEERS: dict[str, Callable[[Case, Inputs], Run | None]] = {
    "eager": eager,
    "compiled": compiled,
    "onnxruntime": onnx_runtime,
    "armnn": arm_nn,
}

VERSIONS = {module.__name__: module.__version__ for module in (torch, torchvision, onnxruntime)}


def copy(moved_bytes: int, device: torch.device) -> Run:
    """Reads and writes `moved_bytes` in all."""
    source = torch.rand(max(moved_bytes // 8, 1), device=device)
    return partial(torch.empty_like(source).copy_, source)


def repeats_for(microseconds: float) -> int:
    """Enough runs for a round of about four milliseconds."""
    return max(min(round(4000 / microseconds), 50), 1)


def time_us(run: Run, gpu: bool, rounds: int) -> float:
    def one_round(repeats: int) -> float:
        if not gpu:
            start = time.perf_counter()
            for _ in range(repeats):
                run()
            return 1e6 * (time.perf_counter() - start) / repeats
        begin, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        run()  # The device is busy when the clock starts.
        begin.record()
        for _ in range(repeats):
            run()
        end.record()
        end.synchronize()
        return 1e3 * float(begin.elapsed_time(end)) / repeats

    run()
    repeats = repeats_for(one_round(1))
    return statistics.median(one_round(repeats) for _ in range(rounds))
