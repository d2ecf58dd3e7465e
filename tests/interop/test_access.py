"""TLS, tokens and the log, as another gRPC library sees them."""

import json
import os
import queue
import subprocess
import time

import grpc
import numpy as np
import pytest
import tritonclient.grpc as triton
from calls import tensors
from conftest import FREE_PORTS, SERVER, running_server
from tritonclient.utils import InferenceServerException

X = tensors(x=np.float32([-1, 2]))


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """Two authorities, `old` and `new`, and a server's and a caller's certificate from each."""
    folder = tmp_path_factory.mktemp("pem")

    def make(name, *more):
        command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc"
        files = ["-subj", f"/CN={name}", "-keyout", f"{name}.key", "-out", f"{name}.pem"]
        subprocess.run(
            [*command.split(), *files, *more], cwd=folder, check=True, capture_output=True
        )

    for ca in ("old", "new"):
        make(ca)
        for role in ("server", "caller"):
            make(
                f"{ca}-{role}",
                *("-CA", f"{ca}.pem", "-CAkey", f"{ca}.key"),
                *("-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"),
            )
    return folder


def outcome(address, token=None, **tls):
    """Of one call on a new connection."""
    headers = {"authorization": token} if token else None
    arguments = [("grpc.use_local_subchannel_pool", 1)]
    with triton.InferenceServerClient(address, channel_args=arguments, **tls) as client:
        try:
            y = client.infer("relu", X, headers=headers).as_numpy("y")
        except InferenceServerException as error:
            return error.status().removeprefix("StatusCode.")
    assert y.tolist() == [0, 2]
    return "OK"


def tls(pem, trusted, caller=None):
    options = {"ssl": True, "root_certificates": pem / f"{trusted}.pem"}
    if caller:
        options["private_key"] = pem / f"{caller}-caller.key"
        options["certificate_chain"] = pem / f"{caller}-caller.pem"
    return options


def eventually(condition):
    limit = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.05)


def refusal(*flags):
    command = [SERVER, "--backend=cpu", FREE_PORTS[1], *flags]
    run = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert run.returncode != 0
    return run.stderr


def test_mutual_tls_lets_in_only_its_callers_and_rotates(pem, tmp_path):
    def install(ca):
        for name, source in (
            ("key", f"{ca}-server.key"),
            ("cert", f"{ca}-server.pem"),
            ("client-ca", f"{ca}.pem"),
        ):
            (tmp_path / "next").symlink_to(pem / source)
            os.replace(tmp_path / "next", tmp_path / name)

    install("old")
    flags = [f"--tls-{name}={tmp_path / name}" for name in ("key", "cert", "client-ca")]
    with running_server("cpu", *flags) as address:
        assert outcome(address, **tls(pem, "old", "old")) == "OK"
        for stranger in ({}, tls(pem, "old"), tls(pem, "old", "new"), tls(pem, "new", "old")):
            assert outcome(address, **stranger) == "UNAVAILABLE"
        for name in ("cert", "key", "client-ca"):  # As while `cp` is at work.
            (tmp_path / name).unlink()
            (tmp_path / name).touch()
        time.sleep(2.5)
        assert outcome(address, **tls(pem, "old", "old")) == "OK"
        install("new")
        eventually(lambda: outcome(address, **tls(pem, "new", "new")) == "OK")
        assert outcome(address, **tls(pem, "new", "old")) == "UNAVAILABLE"


def test_tokens_guard_all_but_health_and_rotate(tmp_path):
    file = tmp_path / "tokens"
    file.write_bytes(b"\xef\xbb\xbffirst-secret\r\n\r\n second-secret \r\n")
    with (
        running_server("cpu", f"--token-file={file}") as address,
        triton.InferenceServerClient(address) as client,
    ):
        assert outcome(address, "Bearer first-secret") == "OK"
        assert outcome(address, "bearer second-secret") == "OK"
        for wrong in (None, "first-secret", "Bearer", "Bearer first-secre", "Bearer first-secret2"):
            assert outcome(address, wrong) == "UNAUTHENTICATED"
        assert client.is_server_live()
        assert client.is_server_ready()
        for guarded in (client.get_server_metadata, client.get_inference_statistics):
            with pytest.raises(InferenceServerException, match="token"):
                guarded()
        with grpc.insecure_channel(address) as channel:
            assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
            reflect = "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"
            assert channel.stream_stream(reflect)(iter([b":\0"])).code().name == "UNAUTHENTICATED"

        errors = queue.SimpleQueue()
        headers = {"authorization": "Bearer first-secret"}
        client.start_stream(lambda result, error: errors.put(error), headers=headers)

        def error_on_stream():
            client.async_stream_infer("relu", X)
            return errors.get(timeout=60)

        assert error_on_stream() is None
        file.write_text("second-secret\nthird-secret")
        eventually(lambda: "token is wrong" in str(error_on_stream()))
        eventually(lambda: outcome(address, "Bearer third-secret") == "OK")
        assert outcome(address, "Bearer first-secret") == "UNAUTHENTICATED"


def test_beyond_loopback_needs_tls_and_authentication(pem, tmp_path):
    """Each of these ends before it listens."""
    (tmp_path / "token").write_text("secret")
    public, token = "--listen=192.0.2.1:1", f"--token-file={tmp_path / 'token'}"
    encrypted = [f"--tls-cert={pem / 'old-server.pem'}", f"--tls-key={pem / 'old-server.key'}"]
    assert "--insecure" in refusal(public, *encrypted)
    assert "in the clear" in refusal(public, token, "--insecure")


def test_an_unusable_file_is_named_and_not_shown(pem, tmp_path):
    file = tmp_path / "file"
    cert, key = f"--tls-cert={pem / 'old-server.pem'}", f"--tls-key={pem / 'old-server.key'}"
    for flags, content, cause in (
        ([f"--token-file={file}"], b"\n", "holds no token"),
        ([f"--token-file={file}"], "secret".encode("utf-16"), "UTF-8"),
        ([f"--token-file={file}.absent"], b"", "No such file"),
        ([f"--tls-cert={file}", key], b"secret", "--tls-cert"),
        ([cert, f"--tls-key={pem / 'new-server.key'}"], b"", "not the key of"),
        ([cert, key, f"--tls-client-ca={file}"], b"secret", "--tls-client-ca"),
    ):
        file.write_bytes(content)
        log = refusal(FREE_PORTS[0], *flags)
        assert cause in log
        assert "secret" not in log


def test_the_log_is_json_with_ids_and_no_tokens_and_cannot_be_flooded(tmp_path):
    (tmp_path / "token").write_text("right-secret")
    command = [
        SERVER,
        "--backend=cpu",
        *FREE_PORTS,
        "--log-format=json",
        f"--token-file={tmp_path / 'token'}",
    ]
    hostile = 'id\n"\x1b[2J\u202e'
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            while "gRPC" not in (message := json.loads(server.stderr.readline())["message"]):
                pass
            address = message.split()[-1]
            assert outcome(address, "Bearer wrong-secret") == "UNAUTHENTICATED"
            headers = {"authorization": "Bearer right-secret"}
            began = time.monotonic()
            with triton.InferenceServerClient(address) as client:
                for _ in range(300):
                    with pytest.raises(InferenceServerException):
                        client.infer("nothing", X, request_id=hostile, headers=headers)
            seconds = time.monotonic() - began
        finally:
            server.terminate()
            log = server.stderr.read()
    assert "secret" not in log
    assert log.isascii()
    assert "\x1b" not in log
    lines = [json.loads(line) for line in log.splitlines()]
    failures = [line for line in lines if line.get("code") == "NOT_FOUND"]
    assert 10 <= len(failures) <= 11 + seconds
    assert (failures[0]["id"], failures[0]["model"]) == (hostile, "nothing")
    assert any(line.get("code") == "UNAUTHENTICATED" for line in lines)
