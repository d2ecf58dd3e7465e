"""The Python and grpcurl callers in client/examples."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from calls import onnx_result
from conftest import INSTALLED, ROOT, running_server

PYTHON = [sys.executable, ROOT / "client/examples/python/classify.py"]
GRPCURL = [ROOT / "client/examples/grpcurl/softmax.sh"]


def run(example, address):
    environment = os.environ | {"PATH": f"{INSTALLED}/grpcurl/bin:{os.environ['PATH']}"}
    return subprocess.run(
        [*example, address], env=environment, capture_output=True, text=True, timeout=60
    )


def printed_numbers(example):
    with running_server("cpu") as address:
        finished = run(example, address)
    assert finished.returncode == 0, finished.stderr
    return np.array(re.findall(r"[\d.]+", finished.stdout), float)


def test_python():
    y = onnx_result("Softmax", np.array([[1, 2, 3, 0], [4, 0, 1, 2]], np.float32))
    expected = [2, y[0, 2], 1, y[0, 1], 0, y[1, 0], 3, y[1, 3]]
    np.testing.assert_allclose(printed_numbers(PYTHON), expected, rtol=2e-5)


def test_grpcurl():
    expected = onnx_result("Softmax", np.array([1, 2, 3], np.float32))
    np.testing.assert_allclose(printed_numbers(GRPCURL), expected, rtol=2e-5)


@pytest.mark.parametrize("example", [PYTHON, GRPCURL], ids=["python", "grpcurl"])
def test_a_refusal_ends_it_with_the_cause(example, tmp_path):
    (tmp_path / "tokens").write_text("secret\n")
    with running_server("cpu", f"--token-file={tmp_path}/tokens") as address:
        finished = run(example, address)
    assert finished.returncode != 0
    assert "needs a token" in finished.stderr
    assert not finished.stdout
