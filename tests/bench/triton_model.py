"""A model for Triton's Python back end that runs each batch through ONNX Runtime at once."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import triton_python_backend_utils as triton


class TritonPythonModel:
    def initialize(self, arguments: dict[str, str]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # Triton's instances share out the cores.
        graph = Path(arguments["model_repository"], "1/graph.onnx")
        self.session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def execute(self, requests: list[Any]) -> list[Any]:
        """Each request holds one row."""
        rows = [request.inputs()[0].as_numpy() for request in requests]
        x = np.concatenate(rows) if len(rows) > 1 else rows[0]
        (y,) = self.session.run(None, {"x": x})
        return [triton.InferenceResponse([triton.Tensor("y", row)]) for row in y[:, np.newaxis]]
