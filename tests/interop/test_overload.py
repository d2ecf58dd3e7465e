"""Callers who send too much, or who never read."""

import queue
import re
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest
from conftest import FREE_PORTS, SERVER, read_address
from tritonclient.grpc import service_pb2

MIB = 1 << 20
LIMIT = 64 * MIB
INFERENCE = "/inference.GRPCInferenceService/"


class Server:
    def __init__(self, process, stack):
        self.process, self.stack = process, stack
        self.address = read_address(process)

    def connect(self):
        options = [
            ("grpc.use_local_subchannel_pool", 1),
            ("grpc.max_receive_message_length", -1),
            ("grpc.http2.bdp_probe", 0),
        ]
        return self.stack.enter_context(grpc.insecure_channel(self.address, options))

    def peak_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])


@contextmanager
def limited_server(backend="cpu"):
    command = [SERVER, f"--backend={backend}", *FREE_PORTS, f"--max-inflight-bytes={LIMIT}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            with ExitStack() as stack:
                yield Server(process, stack)
        finally:
            process.terminate()
            log = process.communicate()[1]
    assert process.returncode == 0, log


def request(model, *shape):
    message = service_pb2.ModelInferRequest(model_name=model)
    message.inputs.add(name="x", datatype="FP32", shape=shape)
    message.raw_input_contents.append(np.ones(shape, np.float32).tobytes())
    return message.SerializeToString()


def infer(channel):
    return channel.unary_unary(INFERENCE + "ModelInfer")


def code_of(channel, message, **options):
    return infer(channel).future(message, timeout=120, **options).code().name


def test_a_burst_of_twenty_times_the_limit_is_not_all_held():
    message = request("relu", 4 * MIB)
    with limited_server() as server:
        channels = [server.connect() for _ in range(8)]
        calls = [infer(channel).future(message, timeout=120) for channel in channels * 10]
        codes = Counter(call.code().name for call in calls)
        assert set(codes) <= {"OK", "UNAVAILABLE"}, codes
        # Unbounded, it would be 20 times.
        assert server.peak_bytes() < 8 * LIMIT
        assert code_of(channels[0], message) == "OK"


def test_callers_who_never_read_make_way_for_others():
    small_question = request("resize(height=2048, width=2048)", 1, 1, 2, 2)
    large = request("relu", 5 * MIB)
    finished = threading.Event()

    def questions():
        yield from [small_question] * 100
        finished.wait()

    with limited_server() as server:
        server.stack.callback(finished.set)
        deaf = [
            server.connect().stream_stream(INFERENCE + "ModelStreamInfer")(questions())
            for _ in range(8)
        ]
        channel = server.connect()
        limit = time.monotonic() + 120
        for code in ("UNAVAILABLE", "OK"):
            while code_of(channel, large) != code:
                assert code_of(channel, request("relu", 10)) == "OK"
                assert time.monotonic() < limit
                time.sleep(0.1)
        assert server.peak_bytes() < 8 * LIMIT
        for stream in deaf:
            stream.cancel()


def talk(channel):
    """Gives a function that sends a small request on one stream, and checks the answer."""
    questions = queue.SimpleQueue()
    answers = channel.stream_stream(INFERENCE + "ModelStreamInfer")(iter(questions.get, None))

    def ask(model="relu"):
        questions.put(request(model, 100))
        assert not service_pb2.ModelStreamInferResponse.FromString(next(answers)).error_message

    return ask, lambda: questions.put(None)


def test_a_quiet_stream_outlasts_a_burst_of_large_calls():
    message = request("relu", 2 * MIB)
    with limited_server() as server:
        ask, end = talk(server.connect())
        server.stack.callback(end)
        ask()
        calls = [infer(server.connect()).future(message, timeout=120) for _ in range(60)]
        while not all(call.done() for call in calls):
            time.sleep(0.03)
            ask()


def test_a_compilers_memory_is_not_blamed_on_callers(monkeypatch, tmp_path):
    monkeypatch.setenv("POCL_CACHE_DIR", str(tmp_path))
    with limited_server("opencl") as server:
        ask, end = talk(server.connect())
        server.stack.callback(end)
        for model in ("relu", "abs", "exp"):
            ask(model)


def test_health_checks_that_send_nothing_do_not_crowd_out_requests():
    finished = threading.Event()

    def nothing():
        finished.wait()
        yield from ()

    with limited_server() as server:
        server.stack.callback(finished.set)
        silent = server.connect().stream_unary(INFERENCE + "ServerLive")
        calls = [silent.future(nothing()) for _ in range(100)]
        assert code_of(server.connect(), request("relu", 1)) == "OK"
        ended = queue.SimpleQueue()
        for call in calls:
            call.add_done_callback(ended.put)
        assert {ended.get(timeout=120).code().name for _ in range(60)} == {"UNAVAILABLE"}


@pytest.mark.parametrize("compression", [grpc.Compression.Gzip, grpc.Compression.Deflate])
def test_a_compressed_message_is_not_inflated(compression):
    with limited_server() as server:
        bomb = request("relu", 32 * MIB)
        assert code_of(server.connect(), bomb, compression=compression) == "UNIMPLEMENTED"
        assert server.peak_bytes() < len(bomb)


def test_a_message_far_past_the_limit_is_told_not_to_retry():
    with limited_server() as server:
        assert code_of(server.connect(), request("relu", 150 * MIB)) == "RESOURCE_EXHAUSTED"
        assert server.peak_bytes() < 8 * LIMIT
