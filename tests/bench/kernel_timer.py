"""Times opserve's kernels through kernel_timer.so."""

import ctypes
import statistics
from dataclasses import dataclass
from pathlib import Path

import torch

PROGRAMS = Path(__file__).parents[2] / "build/bin"

TYPE_NAMES = {
    torch.float32: "FP32",
    torch.float16: "FP16",
    torch.bfloat16: "BF16",
    torch.uint8: "UINT8",
    torch.int8: "INT8",
    torch.int16: "INT16",
    torch.int64: "INT64",
}


class TensorView(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_char_p),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("rank", ctypes.c_int64),
        ("data", ctypes.c_void_p),
    )


class Timing(ctypes.Structure):
    _fields_ = (
        ("kernel_seconds", ctypes.c_double),
        ("prepare_seconds", ctypes.c_double),
        ("device", ctypes.c_char_p),
    )


@dataclass
class Measurement:
    kernel_us: float
    prepare_us: float
    error: str = ""


def view_of(name: str, tensor: torch.Tensor) -> TensorView:
    shape = (ctypes.c_int64 * tensor.dim())(*tensor.shape)
    type_name = TYPE_NAMES[tensor.dtype].encode()
    return TensorView(name.encode(), type_name, shape, tensor.dim(), tensor.data_ptr())


class KernelTimer:
    """One build of opserve, on one back end."""

    def __init__(self, library: Path, backend: str, labelled: bool) -> None:
        self.library = library
        self.backend = backend
        self.name = f"{backend}, {library.stem}" if labelled else backend
        self.device = ""
        self._time = ctypes.CDLL(str(library.resolve())).TimeKernels
        self._time.restype = ctypes.c_char_p

    def measure(
        self, model: str, tensors: dict[str, torch.Tensor], rounds: int, repeats: int
    ) -> Measurement | None:
        """Fills the outputs, which follow the inputs. None if the back end lacks the operator."""
        views = (TensorView * len(tensors))(*(view_of(*item) for item in tensors.items()))
        timings = [Timing() for _ in range(rounds)]
        for timing in timings:
            error = self._time(
                self.backend.encode(),
                model.encode(),
                views,
                len(views),
                repeats,
                ctypes.byref(timing),
            )
            if error and error.startswith(b"UNIMPLEMENTED"):
                return None
            if error:
                return Measurement(1e9, 0, error.decode())
        self.device = timings[0].device.decode()
        return Measurement(
            1e6 * statistics.median(timing.kernel_seconds for timing in timings),
            1e6 * statistics.median(timing.prepare_seconds for timing in timings),
        )
