"""Streams, asyncio and the protocol's extensions, through tritonclient and its bare stubs."""

import asyncio
import itertools
import queue
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
import tritonclient.grpc.aio as triton_asyncio
from calls import normal, onnx_result, tensors
from conftest import running_server
from tritonclient.grpc import service_pb2, service_pb2_grpc
from tritonclient.utils import InferenceServerException

PATIENCE = 120


def assert_softmax(result, x):
    expected = onnx_result("Softmax", x)
    np.testing.assert_allclose(result.as_numpy("y"), expected, rtol=2e-5, atol=2e-6, strict=True)


def raw_request(model, x, request_id=""):
    return service_pb2.ModelInferRequest(
        model_name=model,
        id=request_id,
        inputs=[{"name": "x", "datatype": "FP32", "shape": x.shape}],
        raw_input_contents=[x.tobytes()],
    )


def open_stream(address, requests):
    channel = grpc.insecure_channel(address, [("grpc.max_receive_message_length", -1)])
    stub = service_pb2_grpc.GRPCInferenceServiceStub(channel)
    return stub.ModelStreamInfer(requests, timeout=PATIENCE)


def answered(client, model):
    totals = client.get_inference_statistics(model).model_stats[0].inference_stats
    return totals.success.count + totals.fail.count


@pytest.fixture
def stream(client):
    """The results and errors of a stream on `client`."""
    answers = queue.Queue()
    client.start_stream(lambda result, error: answers.put(error or result))
    yield lambda: answers.get(timeout=PATIENCE)
    client.stop_stream()


def test_answers_keep_their_order_and_an_error_leaves_the_stream_open(client, stream):
    # The refusal and the small requests are ready long before the first.
    large, small = normal(2000, 1000), normal(7)
    client.async_stream_infer("softmax", tensors(x=large), request_id="large")
    client.async_stream_infer("sofmax", tensors(x=small), request_id="typo")
    client.async_stream_infer("softmax(axis=3)", tensors(x=small))
    for i in range(50):
        client.async_stream_infer("softmax", tensors(x=small + i), request_id=str(i), priority=1)

    assert_softmax(stream(), large)
    typo, axis = stream().message(), stream().message()
    assert typo.startswith("NOT_FOUND: ")
    assert typo.endswith(" (id 'typo')")
    assert axis.startswith("INVALID_ARGUMENT: ")
    assert "(id" not in axis
    for i in range(50):
        result = stream()
        assert result.get_response().id == str(i)
        assert_softmax(result, small + i)


def test_answers_that_are_ready_together_are_sent_though_nothing_follows(address):
    x = normal(1000)
    for _ in range(20):
        requests = [raw_request("softmax | argmax", x), raw_request("sofmax", x[:1])]
        responses = open_stream(address, iter(requests))
        assert [bool(response.error_message) for response in responses] == [False, True]


def test_requests_of_a_stream_share_launches(client, stream):
    # Quick to send and slow to run. Lighter work would run at once on a CPU, with no company.
    model = "resize(height=512, width=512) | mish | tanh | gelu | mish | softmax | argmax(axis=1)"
    limit = time.monotonic() + PATIENCE
    sizes = [1]
    while max(sizes) == 1:
        assert time.monotonic() < limit
        for _ in range(100):
            client.async_stream_infer(model, tensors(x=normal(1, 1, 4, 4)))
        sizes = [stream().get_response().parameters["batch_size"].int64_param for _ in range(100)]


def test_asyncio_calls_and_streams(address):
    rows = [normal(length) for length in range(1, 40)]

    async def requests():
        for x in rows:
            yield {"model_name": "softmax", "inputs": tensors(x=x)}

    async def call():
        async with triton_asyncio.InferenceServerClient(address) as client:
            unary = await asyncio.gather(*(client.infer("softmax", tensors(x=x)) for x in rows))
            return unary + [result async for result, _ in client.stream_infer(requests())]

    for result, x in zip(asyncio.run(call()), rows * 2, strict=True):
        assert_softmax(result, x)


def test_a_stream_may_be_empty_or_longer_than_what_the_server_reads_ahead(address):
    assert list(open_stream(address, iter([]))) == []
    requests = (raw_request("abs", np.float32([-i]), str(i)) for i in range(3000))
    for i, response in enumerate(responses := list(open_stream(address, requests))):
        assert response.infer_response.id == str(i)
        assert response.infer_response.raw_output_contents == [np.float32([i]).tobytes()]
    assert len(responses) == 3000


@pytest.mark.parametrize(
    ("model", "shape"), [("abs", [1 << 20]), ("resize(height=1024, width=1024)", [1, 1, 1, 1])]
)
def test_a_caller_who_does_not_read_holds_up_only_its_own_stream(model, shape):
    request = raw_request(model, normal(*shape))  # Its answer takes 4 MiB.
    with (
        running_server("cpu", "--max-inflight-bytes=1GiB") as address,
        triton.InferenceServerClient(address) as client,
    ):
        unread = open_stream(address, (request for _ in range(200)))
        counts = [0]
        while counts[-1] < 16 or len(set(counts[-5:])) > 1:
            time.sleep(0.2)
            counts.append(answered(client, model))
        assert counts[-1] < 60
        assert_softmax(client.infer("softmax", tensors(x=normal(5))), normal(5))
        assert sum(not response.error_message for response in unread) == 200


def test_cancelled_and_open_streams_do_not_delay_a_stop():
    request = raw_request("softmax", normal(100, 1000))
    stopped = threading.Event()

    def one_request():
        yield request
        stopped.wait()

    try:
        with running_server("cpu") as address:
            for _ in range(20):
                cancelled = open_stream(address, (request for _ in range(100)))
                next(cancelled)
                cancelled.cancel()
            idle = open_stream(address, one_request())
            assert not next(idle).error_message
            began = time.monotonic()
        assert time.monotonic() - began < 20  # The grace period for accepted requests is 25 s.
        with pytest.raises(grpc.RpcError):
            next(idle)
    finally:
        stopped.set()


def test_a_stop_ends_a_busy_stream_after_the_answers_that_it_owes():
    request = raw_request("softmax", normal(10, 1000))
    with ThreadPoolExecutor() as pool:
        with running_server("cpu") as address:
            busy = open_stream(address, itertools.repeat(request))
            assert not next(busy).error_message
            rest = pool.submit(lambda: sum(1 for _ in busy))
        error = rest.exception()
    assert (error.code(), error.details()) == (
        grpc.StatusCode.UNAVAILABLE,
        "the server is stopping",
    )


def test_a_message_past_the_limit_ends_the_stream_with_an_error():
    with running_server("cpu", "--max-request-bytes=1000") as address:
        responses = open_stream(address, iter([raw_request("abs", normal(1 << 20))]))
        with pytest.raises(grpc.RpcError) as error:
            next(responses)
        assert error.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_config_and_index(client):
    config = client.get_model_config(" NMS").config
    assert (config.name, config.max_batch_size) == (" NMS", 0)
    inputs = [(tensor.name, tensor.optional) for tensor in config.input]
    assert inputs == [("boxes", False), ("scores", False), ("classes", True)]
    with pytest.raises(InferenceServerException, match="softmax"):
        client.get_model_config("sofmax")
    index = {model.name: model.state for model in client.get_model_repository_index().models}
    assert index["softmax"] == index["detect"] == "READY"


def test_statistics(client):
    assert "statistics" in client.get_server_metadata().extensions
    name = "Square | ABS | square"  # No other test uses it.
    labels = len(client.get_inference_statistics().model_stats)
    assert answered(client, name) == 0
    assert len(client.get_inference_statistics().model_stats) == labels
    for _ in range(3):
        client.infer(name, tensors(x=normal(1000)))
    with pytest.raises(InferenceServerException, match="beta"):
        client.infer(name, tensors(x=normal(1)), parameters={"beta": 1})

    (entry,) = client.get_inference_statistics(name).model_stats
    assert (entry.name, entry.version) == (name, "1")
    assert (entry.inference_count, entry.execution_count) == (3, 3)
    assert abs(entry.last_inference / 1000 - time.time()) < PATIENCE
    totals = entry.inference_stats
    assert (totals.success.count, totals.queue.count, totals.fail.count) == (3, 3, 1)
    assert totals.success.ns > totals.compute_infer.ns > 0
    everything = client.get_inference_statistics().model_stats
    assert [other.inference_count for other in everything if other.name.count("square") == 2] == [3]
