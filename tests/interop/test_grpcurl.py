"""grpcurl, with no schema but what the server's reflection gives it."""

import base64
import json
import re
import subprocess

import numpy as np
import pytest
from calls import normal, onnx_result
from conftest import INSTALLED, running_server

SERVICE = "inference.GRPCInferenceService"


@pytest.fixture(scope="module")
def grpcurl():
    def run(*words, requests=()):
        data = ["-d", "\n".join(map(json.dumps, requests))] if requests else []
        command = [INSTALLED / "grpcurl/bin/grpcurl", "-plaintext", *data, address, *words]
        return subprocess.run(command, capture_output=True, text=True, timeout=60)

    with running_server("cpu") as address:
        yield run


def answers(finished):
    """Names are given as the schema spells them, which not every release of grpcurl does."""
    assert finished.returncode == 0, finished.stderr
    return json.loads(
        "[" + finished.stdout.replace("\n}\n{", "},{") + "]",
        object_pairs_hook=lambda pairs: {re.sub("(?=[A-Z])", "_", k).lower(): v for k, v in pairs},
    )


def request(model, x, request_id=""):
    tensor = {"name": "x", "datatype": "FP32", "shape": x.shape}
    tensor["contents"] = {"fp32_contents": x.ravel().tolist()}
    return {"model_name": model, "id": request_id, "inputs": [tensor]}


def assert_softmax(response, x):
    y = np.frombuffer(base64.b64decode(response["raw_output_contents"][0]), np.float32)
    y = y.reshape([int(size) for size in response["outputs"][0]["shape"]])
    np.testing.assert_allclose(y, onnx_result("Softmax", x), rtol=2e-5, atol=2e-6, strict=True)


def test_reflection_lists_and_describes_the_services(grpcurl):
    services = grpcurl("list").stdout.split()
    assert {SERVICE, "opserve.v1.Admin"} <= set(services)
    assert "rpc ModelStreamInfer ( stream" in grpcurl("describe", SERVICE).stdout


def test_readiness_and_metadata(grpcurl):
    assert answers(grpcurl(f"{SERVICE}/ServerReady")) == [{"ready": True}]
    (metadata,) = answers(grpcurl(f"{SERVICE}/ModelMetadata", requests=[{"name": "softmax"}]))
    assert [tensor["name"] for tensor in metadata["inputs"] + metadata["outputs"]] == ["x", "y"]


def test_a_call(grpcurl):
    x = normal(2, 5)
    (response,) = answers(grpcurl(f"{SERVICE}/ModelInfer", requests=[request("softmax", x)]))
    assert_softmax(response, x)


def test_a_stream(grpcurl):
    rows = [normal(length) for length in (3, 1, 8)]
    requests = [request("softmax", x, str(i)) for i, x in enumerate(rows)]
    responses = answers(grpcurl(f"{SERVICE}/ModelStreamInfer", requests=requests))
    for i, (response, x) in enumerate(zip(responses, rows, strict=True)):
        assert response["infer_response"]["id"] == str(i)
        assert_softmax(response["infer_response"], x)


def test_an_error_shows_its_code_and_cause(grpcurl):
    finished = grpcurl(f"{SERVICE}/ModelInfer", requests=[request("sofmax", normal(1))])
    assert finished.returncode != 0
    assert "Code: NotFound" in finished.stderr
    assert "softmax" in finished.stderr
