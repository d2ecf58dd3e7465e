"""A model for Triton's Python back end that runs each batch through ONNX Runtime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton

# Copying longer rows together costs more than the runs that it saves.
MOST_JOINED_ROW_BYTES = 64 << 10


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Triton's instances share out the cores.
        graph = Path(arguments["model_repository"], "1/graph.onnx")
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def execute(self, requests: list[Any]) -> list[Any]:
        """Each request holds one row."""
        rows = [request.inputs()[0].as_numpy() for request in requests]
        if len(rows) > 1 and rows[0].nbytes <= MOST_JOINED_ROW_BYTES:
            results = self.run(np.concatenate(rows))[:, np.newaxis]
        else:
            results = map(self.run, rows)
        return [triton.InferenceResponse([triton.Tensor("y", y)]) for y in results]

    def run(self, x: np.ndarray) -> Any:
        return self.session.run(None, {"x": x})[0]
