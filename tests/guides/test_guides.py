"""Runs the commands that the README and the guides show, and compares with PyTorch and torchvision.
Also holds the reference pages to the programs.

Needs only NumPy, since make_expected.py has saved their results. On a GPU:

    python tests/guides/test_guides.py --bin build/bin --backend opencl --require-gpu
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
EXPECTED = dict(np.load(Path(__file__).with_name("expected.npz")))
SOFTMAX_TOLERANCE = 2e-5
PRINTED_TOLERANCE = SOFTMAX_TOLERANCE + 1e-5  # Both numbers are also rounded to six digits.

CONSOLE_BLOCK = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND_AND_OUTPUT = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", re.MULTILINE)
FRACTION = re.compile(r"-?\d+\.\d+")


def page(name: str) -> str:
    return (ROOT / "docs" / name).read_text("utf-8")


def first_column(text: str, heading: str) -> set[str]:
    """What is written as code there, in every table whose first column has this heading."""
    tables = re.findall(rf"(?m)^\| {heading} \|.*\n((?:\|.*\n)+)", text)
    cells = [row.split(" | ")[0] for table in tables for row in table.splitlines()]
    return {code for cell in cells for code in re.findall("`(.*?)`", cell)}


class Guides(unittest.TestCase):
    options: argparse.Namespace

    def setUp(self) -> None:
        """Makes a stand-in for the top of the repository, whose programs use a private socket."""
        self.top = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.top / "client").symlink_to(ROOT / "client")
        programs = self.top / "build/bin"
        programs.mkdir(parents=True)
        for name, command in {
            "opserved": '"$BIN/opserved" --listen "$SOCKET" --metrics-listen 127.0.0.1:0',
            "opserve": '"$BIN/opserve" --server "$SOCKET"',
            "python3": '"$PYTHON"',
        }.items():
            (programs / name).write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            (programs / name).chmod(0o755)
        self.environment = os.environ | {
            "BIN": str(self.options.bin.resolve()),
            "SOCKET": f"unix:{self.top}/socket",
            "PYTHON": sys.executable,
            "PATH": f"{programs}:{os.environ['PATH']}",
            "OPSERVE_BACKEND": self.options.backend,
            "OPSERVE_REQUIRE_GPU": str(int(self.options.require_gpu)),
        }

    def launch(self, command: str) -> subprocess.Popen[str]:
        process = subprocess.Popen(
            command,
            shell=True,
            cwd=self.top,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        return self.enterContext(process)

    def start_server(self, command: str) -> None:
        server = self.launch(f"exec {command}")
        self.addCleanup(server.terminate)
        log = ""
        for line in server.stdout or ():
            log += line
            if line.endswith("] Ready\n"):
                return
        self.fail(f"{command} did not start:\n{log}")

    def expect_output(self, command: str, shown: str) -> None:
        process = self.launch(command)
        printed = process.communicate()[0]
        assert process.returncode == 0, f"{command}\n{printed}"
        shown = shown.replace("ran on cpu,", f"ran on {self.options.backend},")
        words = [FRACTION.sub("#", text).split() for text in (printed, shown)]
        assert words[0] == words[1], f"{command}\n{printed}"
        numbers = [np.array(FRACTION.findall(text), float) for text in (printed, shown)]
        np.testing.assert_allclose(numbers[0], numbers[1], PRINTED_TOLERANCE, err_msg=command)

    def follow(self, guide: str) -> dict[str, np.ndarray]:
        """Runs the guide's commands, checks what they print, and returns the arrays they saved."""
        transcript = "".join(CONSOLE_BLOCK.findall(page(guide)))
        for command, shown in COMMAND_AND_OUTPUT.findall(transcript):
            if command.endswith("&"):
                self.start_server(command.removesuffix("&"))
            else:
                self.expect_output(command, shown)
        return {file.stem: np.load(file) for file in self.top.glob("build/*.npy")}

    def test_readme(self) -> None:
        assert "opserve call" in "".join(CONSOLE_BLOCK.findall(page("../README.md")))
        self.follow("../README.md")

    def test_the_operator_reference_is_the_catalogue(self) -> None:
        self.start_server("build/bin/opserved")
        listing = self.launch("build/bin/opserve ops").communicate()[0]
        operators, chain_attributes = (
            set(re.findall(r"(?m)^  (\w+(?:\(.*?\))?)  ", part))
            for part in listing.split("Every operator on x also takes")
        )
        assert "softmax(axis=-1, beta=1)" in operators
        reference = page("operators.md")
        assert first_column(reference, "Operator") == operators
        attributes = {name for op in operators for name in re.findall(r"(?:\(|, )(\w+)", op)}
        assert chain_attributes <= first_column(reference, "Attribute")
        assert first_column(reference, "Attribute") <= attributes | chain_attributes

    def test_the_table_of_flags_is_the_help(self) -> None:
        printed = self.launch("build/bin/opserved --help").communicate()[0]
        flags = set(re.findall(r"(?m)^ +(?:-h, ?)?(--[\w-]+)", printed))
        assert {cell.split()[0] for cell in first_column(page("server.md"), "Flag")} == flags

    def test_links_lead_somewhere(self) -> None:
        for file in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
            for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", file.read_text("utf-8")):
                target = file.parent / path if path else file
                assert target.exists(), f"{file.name}: {path}"
                if anchor:
                    titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8").lower())
                    anchors = [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]
                    assert anchor in anchors, f"{file.name}: {path}#{anchor}"

    def test_classification(self) -> None:
        saved = self.follow("classification.md")
        np.testing.assert_array_equal(saved["indices"], EXPECTED["indices"])
        np.testing.assert_allclose(saved["values"], EXPECTED["values"], SOFTMAX_TOLERANCE)

    def test_segmentation(self) -> None:
        mask = self.follow("segmentation.md")["mask"]
        either = np.where(mask == EXPECTED["tied_mask"], mask, EXPECTED["mask"])
        np.testing.assert_array_equal(mask, either)

    def test_detection(self) -> None:
        saved = self.follow("detection.md")
        np.testing.assert_array_equal(saved["detections"], EXPECTED["detections"])
        tolerance = float(EXPECTED["features_tolerance"])
        np.testing.assert_allclose(saved["features"], EXPECTED["features"], 0, tolerance)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Runs the guides against a real server.")
    parser.add_argument("--bin", type=Path, default=ROOT / "build/bin", help="the programs' folder")
    parser.add_argument("--backend", default="cpu", help="the server's only back end")
    parser.add_argument("--require-gpu", action="store_true", help="refuse a software driver")
    Guides.options, others = parser.parse_known_args()
    unittest.main(argv=[sys.argv[0], *others])
