"""Runs the real torchtriage on programs that the tests write."""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOL = os.environ.get("TORCHTRIAGE", str(ROOT / "build/bin/torchtriage"))
PYTHON = os.environ.get("TORCHTRIAGE_TEST_PYTHON", sys.executable)

# The thresholds of a check, for the tests that run the agent without torchtriage.
MARGINS = {"margin": 4, "margin_if_unstable": 16, "mean_margin": 4, "margin_without_digits": 100, "settled": 3}
LEVELS = {"floor": 1e-3, "unstable": 8, "no_digits": 0.25, "nudges_overstate": 3, "telling": 0.1, "few_ops": 16}
MODES = {"backward": 0, "measures": 0, "repeats_custom_ops": 0, "longest_gap": 1, "remeasure": 16, "unexplained": 100}
RULE = json.dumps({"margin_of_tf32": 8, **MARGINS, **LEVELS, **MODES})

# A backend that fails while compiling any graph for which `guilty(graph, inputs)` is true.
PLANTED = """
import torch
from torch import nn

def backend(graph, inputs, **options):
    if guilty(graph, inputs):
        raise NotImplementedError("planted fault")
    return graph.forward

def calls(graph, name):
    return any(name in str(node.target) for node in graph.graph.nodes if node.op.startswith("call"))
"""


def tool(*arguments, folder, **options):
    return subprocess.run([TOOL, *map(str, arguments)], cwd=folder, capture_output=True, text=True, **options)


def write_program(folder, *parts, name="program.py"):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text("\n".join(map(textwrap.dedent, parts)))
    return [PYTHON, name]


@dataclass
class Triage:
    process: subprocess.CompletedProcess
    out: Path

    @property
    def report(self):
        return json.loads((self.out / "report.json").read_text())

    @property
    def failure(self):
        assert self.process.returncode == 1, self.process.stderr
        return self.report["failures"][0]

    @property
    def verdict(self):
        assert self.process.returncode == 1, self.process.stderr
        return self.verdict_on(0)

    def verdict_on(self, index):
        failure = self.report["failures"][index]
        return failure["class"], failure["blame"], failure["phase"]

    def find(self, text):
        """The index of the one failure whose message holds the text."""
        (index,) = (i for i, failure in enumerate(self.report["failures"]) if text in failure["message"])
        return index

    def code(self, index=0):
        """A verified repro, without its header."""
        failure = self.report["failures"][index]
        assert failure["repro"] and failure["repro"]["verified"], (failure["no_repro"], self.process.stderr)
        lines = (self.out / failure["repro"]["python"]).read_text().splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith("#"))

    def cpp(self, index=0):
        repro = self.report["failures"][index]["repro"]
        assert repro["cpp"], repro["no_cpp"]
        return (self.out / repro["cpp"]).read_text()

    def run_cpp(self, index, folder, source):
        """Builds and runs a source with the commands of a C++ repro."""
        repro = self.report["failures"][index]["repro"]
        (folder / "repro.cpp").write_text(source)
        command = " && ".join(filter(None, (repro["cpp_build"], repro["cpp_run"])))
        return subprocess.run(["sh", "-c", command], cwd=folder, capture_output=True, text=True)

    def statements(self, index=0):
        return len([line for line in self.code(index).splitlines() if line])

    def run_repro(self, **variables):
        """Runs the repro as a maintainer would: alone, and without torchtriage."""
        with tempfile.TemporaryDirectory() as alone:
            shutil.copy(self.out / "repro.py", alone)
            environment = {**os.environ, **shared_cache(self.out.parent), **variables}
            return subprocess.run([PYTHON, "repro.py"], cwd=alone, env=environment, capture_output=True, text=True)


def shared_cache(folder):
    """One cache for all tests of a run, since Inductor's first probes of the toolchain are slow."""
    run = folder.parents[1] if folder.parent.name.startswith("popen-gw") else folder.parent
    return {"TORCHINDUCTOR_CACHE_DIR": str(run / "cache")}


def triage(folder, command, *options, out="out", cpp=False, **variables):
    environment = {**os.environ, **shared_cache(folder), **variables}
    # Tests run side by side, so a trial that ran ahead would only take time from another test.
    options = [*options, *([] if "--jobs" in options else ["--jobs", "1"])]
    options = [*options, *([] if cpp else ["--no-cpp"]), *(["--", *command] if command else [])]
    return Triage(tool("run", "--out", out, *options, folder=folder, env=environment), folder / out)


def watch(folder, *parts, **variables):
    """Runs a program under the agent alone, with its results checked. Returns the process and the agent's records."""
    capture = Path(tempfile.mkdtemp(dir=folder))
    agent = {"PYTHONPATH": str(ROOT / "src/agent"), "TORCHTRIAGE_CAPTURE": str(capture), "TORCHTRIAGE_CHECK": RULE}
    environment = {**os.environ, **agent, "TORCHTRIAGE_THROWAWAY": "1", **variables}
    done = subprocess.run(write_program(folder, *parts), cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done, [json.loads(line) for file in capture.glob("*/events.jsonl") for line in file.read_text().splitlines()]
