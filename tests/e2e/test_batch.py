"""A batch of eight real programs: six share three bugs, one is healthy and one hangs."""

import json
import signal
import subprocess
import time
from xml.etree import ElementTree

import pytest
from harness import PYTHON, TOOL, tool, write_program
from slurm import with_slurm

MODEL = """
    import torch
    from torch import nn

    def backend(graph, inputs):
        for node in graph.graph.nodes:
            if node.target in (torch.erf, torch.cumsum):
                raise NotImplementedError(f"no kernel for {{node.target.__name__}} on {{tuple(inputs[0].shape)}}")
        return graph.forward

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.layer = nn.Linear({width}, {width})

        def forward(self, x):
            x = self.layer(x).{activation}()
            return {result}

    torch.compile(Model(), backend=backend)(torch.ones({width})).sum().backward()
"""
RESULTS = {"erf": "torch.erf(x)", "cumsum": "torch.cumsum(x, 0)", "detach": "x.detach()", "healthy": "x"}
VARIANTS = [(3, "relu"), (8, "sin")]
OPTIONS = ["--no-cpp", "--jobs", "1"]


def groups_in(folder):
    groups = json.loads((folder / "batch.json").read_text())["groups"]
    return [(group["fingerprint"], group["class"], group["jobs"]) for group in groups]


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("batch")
    jobs = []
    for width, activation in VARIANTS:
        for kind, result in RESULTS.items():
            name = f"{kind}_{width}"
            program = MODEL.format(width=width, activation=activation, result=result)
            jobs.append({"name": name, "command": write_program(folder, program, name=f"{name}/model.py")})
    jobs[-1] = {"name": "hang", "command": [PYTHON, "-c", "while True: pass"], "timeout": 1}
    (folder / "jobs.json").write_text(json.dumps(jobs))
    return folder


@pytest.fixture(scope="module")
def first(project):
    done = tool("batch", "jobs.json", "--out", "first", *OPTIONS, folder=project)
    assert done.returncode == 1, done.stderr
    return project / "first"


def test_three_groups_and_the_hang_with_one_minimization_each(first):
    batch = json.loads((first / "batch.json").read_text())
    kinds = ("erf", "cumsum", "detach")
    assert [group["jobs"] for group in batch["groups"]] == [*([f"{k}_{w}" for w in (3, 8)] for k in kinds), ["hang"]]
    assert [(group["minimizations"], group["verified"]) for group in batch["groups"]] == [(1, True)] * 3 + [(0, False)]
    assert len(list(first.glob("jobs/**/repro.py"))) == 3
    assert "torch.cumsum(" in (first / batch["groups"][1]["repro"]).read_text()
    assert [job["name"] for job in batch["jobs"] if job["status"] == "passed"] == ["healthy_3"]


def test_the_summaries_set_the_eager_failure_apart(first):
    compiled, rest = (first / "summary.md").read_text().split("### Failures in eager mode too")
    assert "`erf_8`" in compiled and "`detach_8`" not in compiled and "`detach_8`" in rest.split("### Other")[0]
    assert (first / "report.html").read_text().count("<section id=") == 4
    suite = ElementTree.parse(first / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("8", "7")


def test_with_those_known_it_passes_and_minimizes_nothing(project, first):
    assert tool("known", "add", "known.json", first, folder=project).returncode == 0
    done = tool("batch", "jobs.json", "--out", "again", "--known", "known.json", *OPTIONS, folder=project)
    assert done.returncode == 0, done.stdout
    assert groups_in(project / "again") == groups_in(first)
    assert not list(project.glob("again/jobs/**/repro.py"))
    assert "cut 2 jobs short" in done.stdout


@pytest.fixture(scope="module")
def few(project):
    """One bug is enough where it is not the grouping that is tested."""
    jobs = [job for job in json.loads((project / "jobs.json").read_text()) if job["name"].startswith(("erf", "h"))]
    (project / "few.json").write_text(json.dumps(jobs))
    return "few.json"


def test_killed_twice_it_resumes_to_the_same_result(project, first, few):
    command = [TOOL, "batch", few, "--out", "killed", *OPTIONS]
    for landmark in ("jobs/003/output.log", "jobs/001/repro.py"):
        process = subprocess.Popen(command, cwd=project, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        while not (project / "killed" / landmark).exists():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGKILL)
        process.wait()
    assert subprocess.run(command, cwd=project).returncode == 1
    assert groups_in(project / "killed") == [groups_in(first)[0], groups_in(first)[-1]]
    assert (project / "killed/jobs/001/repro.py").read_text() == (first / "jobs/001/repro.py").read_text()


def test_slurm_gives_the_same_groups(project, first, few):
    done = with_slurm(project, f"{TOOL} batch {few} --out cluster --slurm --tasks 4 {' '.join(OPTIONS)}")
    assert done.returncode == 1, done.stderr
    assert groups_in(project / "cluster") == [groups_in(first)[0], groups_in(first)[-1]]
