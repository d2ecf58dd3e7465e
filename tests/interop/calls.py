"""Inputs for the server, and the same operators in ONNX Runtime."""

import numpy as np
import onnxruntime
import tritonclient.grpc as triton
from onnx import helper
from tritonclient.utils import np_to_triton_dtype


def onnx_results(operator, outputs, *inputs, **attributes):
    """An input of None is an optional one, left out."""
    names = ["" if value is None else f"input{i}" for i, value in enumerate(inputs)]
    feeds = {name: np.asarray(value) for name, value in zip(names, inputs, strict=True) if name}
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
        for name, v in feeds.items()
    ]
    node = helper.make_node(operator, names, outputs, **attributes)
    graph = helper.make_graph(
        [node], operator, declared, [helper.make_empty_tensor_value_info(name) for name in outputs]
    )
    model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 20)])
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, feeds)


def onnx_result(operator, *inputs, **attributes):
    return onnx_results(operator, ["y"], *inputs, **attributes)[0]


def tensors(**arrays):
    inputs = []
    for name, array in arrays.items():
        tensor = triton.InferInput(name, array.shape, np_to_triton_dtype(array.dtype))
        inputs.append(tensor.set_data_from_numpy(array))
    return inputs


def normal(*shape):
    return np.random.default_rng(0).normal(0, 3, shape).astype(np.float32)
