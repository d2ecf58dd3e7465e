"""An unmodified tritonclient calls the server, and ONNX Runtime says what is right."""

import queue

import numpy as np
import pytest
import tritonclient.grpc as triton
from calls import normal, onnx_result, tensors
from tritonclient.utils import InferenceServerException

# Our model, ONNX's operator, and its attributes. Where none is given, the defaults must agree.
ELEMENTWISE = [
    ("identity", "Identity", {}),
    ("abs", "Abs", {}),
    ("sqrt", "Sqrt", {}),
    ("exp", "Exp", {}),
    ("log", "Log", {}),
    ("relu", "Relu", {}),
    ("leaky_relu", "LeakyRelu", {}),
    ("leaky_relu(alpha=0.3)", "LeakyRelu", {"alpha": 0.3}),
    ("thresholded_relu", "ThresholdedRelu", {}),
    ("sigmoid", "Sigmoid", {}),
    ("tanh", "Tanh", {}),
    ("softplus", "Softplus", {}),
    ("softsign", "Softsign", {}),
    ("elu", "Elu", {}),
    ("celu(alpha=2)", "Celu", {"alpha": 2.0}),
    ("selu", "Selu", {}),
    ("gelu", "Gelu", {}),
    ("gelu_tanh", "Gelu", {"approximate": "tanh"}),
    ("mish", "Mish", {}),
    ("hard_sigmoid", "HardSigmoid", {}),
    ("hard_swish", "HardSwish", {}),
]


def assert_close(result, expected):
    # Our bound for softmax. The absolute part is for ONNX Runtime, whose sigmoid, elu and gelu
    # are accurate only in that sense.
    np.testing.assert_allclose(result.as_numpy("y"), expected, rtol=2e-5, atol=2e-6, strict=True)


@pytest.mark.parametrize(("model", "operator", "attributes"), ELEMENTWISE, ids=str)
def test_activation(client, model, operator, attributes):
    x = normal(3, 7, 49)
    assert_close(client.infer(model, tensors(x=x)), onnx_result(operator, x, **attributes))


def test_clip_with_attributes_as_parameters(client):
    x = normal(1001)
    result = client.infer("clip", tensors(x=x), parameters={"min": -1, "max": 2.5})
    assert_close(result, onnx_result("Clip", x, np.float32(-1), np.float32(2.5)))


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize(
    ("model", "operator"), [("softmax", "Softmax"), ("log_softmax", "LogSoftmax")]
)
def test_softmax(client, model, operator, axis):
    x = normal(5, 21, 1000)
    result = client.infer(model, tensors(x=x), parameters={"axis": axis})
    assert_close(result, onnx_result(operator, x, axis=axis))


def test_eight_bit_softmax(client):
    q = np.random.default_rng(0).integers(0, 256, (16, 100), dtype=np.uint8)
    result = client.infer("softmax(x_scale=0.1)", tensors(x=q))
    real = onnx_result("Softmax", onnx_result("DequantizeLinear", q, np.float32(0.1)))
    expected = onnx_result("QuantizeLinear", real, np.float32(1 / 256), np.uint8(0))
    # Fixed-point arithmetic may round the other way.
    np.testing.assert_allclose(result.as_numpy("y").astype(int), expected.astype(int), atol=1)
    assert result.get_output("y").parameters["scale"].double_param == 1 / 256


def test_roi_pool(client):
    x = normal(2, 8, 25, 34)
    rois = np.array(
        [
            [0, 10, 20, 300, 200],
            [1, 0, 0, 543, 399],
            [1, 100, 50, 130, 90],
            [0, 500, 350, 700, 600],
        ],
        dtype=np.float32,
    )
    model = "roi_pool(pooled_h=7, pooled_w=5, spatial_scale=0.0625)"
    expected = onnx_result("MaxRoiPool", x, rois, pooled_shape=[7, 5], spatial_scale=0.0625)
    result = client.infer(model, tensors(x=x, rois=rois))
    np.testing.assert_array_equal(result.as_numpy("y"), expected, strict=True)


def test_every_option_of_infer(client, backend):
    x = normal(4)
    result = client.infer(
        "ReLU",
        tensors(x=x),
        model_version="1",
        outputs=[triton.InferRequestedOutput("y")],
        request_id="42",
        sequence_id=7,
        sequence_start=True,
        priority=1,
        timeout=60_000_000,
        client_timeout=60,
        headers={"trace": "on"},
        parameters={"backend": backend},
    )
    assert_close(result, onnx_result("Relu", x))
    response = result.get_response()
    assert (response.model_name, response.id) == ("ReLU", "42")
    assert response.parameters["backend"].string_param == backend


def test_asynchronous_calls_each_get_their_own_answer(client):
    rows = {str(length): normal(length) for length in range(1, 640, 10)}
    answers = queue.Queue()

    def collect(result, error):
        answers.put((result, error))

    for name, x in rows.items():
        client.async_infer("softmax", tensors(x=x), collect, request_id=name)
    while rows:
        result, error = answers.get(timeout=120)
        assert error is None
        assert_close(result, onnx_result("Softmax", rows.pop(result.get_response().id)))


def test_health_and_metadata(client):
    assert client.is_server_live()
    assert client.is_server_ready()
    assert client.is_model_ready("softmax(beta=2)")
    assert not client.is_model_ready("resnet")
    assert client.get_server_metadata().name == "opserve"
    metadata = client.get_model_metadata("Softmax", as_json=True)
    assert metadata["name"] == "Softmax"
    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": ["-1"]}]


@pytest.mark.parametrize(
    ("model", "status", "words"),
    [("sofmax", "NOT_FOUND", "softmax"), ("softmax(axis=2)", "INVALID_ARGUMENT", "axis")],
)
def test_errors_reach_the_caller(client, model, status, words):
    with pytest.raises(InferenceServerException, match=words) as error:
        client.infer(model, tensors(x=normal(4)))
    assert error.value.status() == f"StatusCode.{status}"
