"""Notebooks, in a real kernel."""

import json
import sys

import pytest
from harness import tool, triage

CELLS = [
    "%load_ext autoreload\nimport torch\nLIMIT = 3\n!echo from the shell",
    """class Net(torch.nn.Module):
    def forward(self, x):
        y = x.cos() + 1
        if y.abs().max() > LIMIT:
            y = y / 2
        return y""",
    "x = torch.ones(4)\n%time print('eager', Net()(x).shape)",
    "%%time\n\nfast = torch.compile(Net(), fullgraph=True, backend='eager')\nfast(x)",
]


def write_notebook(path, cells, encoding="utf-8", **kernel):
    code = [
        {"cell_type": "code", "id": f"c{i}", "metadata": {}, "execution_count": None, "outputs": [], "source": cell}
        for i, cell in enumerate(cells)
    ]
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python", "language": "python", **kernel}}
    path.write_text(json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": code}), encoding)


@pytest.fixture
def jupyter(tmp_path):
    return {"JUPYTER_DATA_DIR": str(tmp_path / "jupyter"), "IPYTHONDIR": str(tmp_path / "ipython")}


def test_a_notebook_gives_one_failure_in_its_cell_and_a_repro_without_jupyter(tmp_path, jupyter):
    write_notebook(tmp_path / "train.ipynb", CELLS, "utf-8-sig", name="a-colleagues-kernel")
    before = (tmp_path / "train.ipynb").read_bytes()
    result = triage(tmp_path, [], "train.ipynb", "--python", sys.executable, **jupyter)
    assert result.verdict == ("unsupported_python", "compiler", "forward") and len(result.report["failures"]) == 1
    assert (result.failure["user_line"]["file"], result.failure["user_line"]["line"]) == ("train.ipynb:In[2]", 4)
    assert result.statements() < 10 and "ipython" not in result.code()
    assert "eager torch.Size([4])" in result.process.stdout
    assert (tmp_path / "train.ipynb").read_bytes() == before


def test_the_users_own_test_is_given_the_cells_as_a_script(tmp_path, jupyter):
    write_notebook(
        tmp_path / "train.ipynb", ["import torch", "torch.compile(torch.erf, backend='eager')(torch.ones(2))"]
    )
    options = "--python", sys.executable, "--no-minimize", "--test", "grep -q torch.erf"
    assert triage(tmp_path, [], "train.ipynb", *options, **jupyter).failure["class"] == "custom"


def test_under_nbconvert_an_error_that_is_allowed_counts_only_if_it_is_the_compilers(tmp_path, jupyter):
    timed = "%%time\n\ndef f(x):\n    return x if x.sum() > 0 else -x\ntorch.compile(f, fullgraph=True)(torch.ones(2))"
    write_notebook(tmp_path / "train.ipynb", ["import torch", "1 / 0", timed, "print('on')"])
    command = [sys.executable, "-m", "nbconvert", "--to", "notebook", "--execute", "--allow-errors", "train.ipynb"]
    result = triage(tmp_path, command, "--no-minimize", **jupyter)
    assert result.report["target"]["exit_code"] == 0
    (failure,) = result.report["failures"]
    assert failure["class"] == "unsupported_python"
    assert (failure["user_line"]["file"], failure["user_line"]["line"]) == ("train.ipynb:In[3]", 4)


def test_what_is_no_python_notebook_is_refused(tmp_path):
    write_notebook(tmp_path / "r.ipynb", ["1"], language="R")
    (tmp_path / "cut.ipynb").write_text('{"cells": [')
    for name, cause in (("r.ipynb", "not in Python"), ("cut.ipynb", "parse error"), ("gone.ipynb", "No such file")):
        done = tool("run", name, folder=tmp_path)
        assert done.returncode == 2 and cause in done.stderr and name in done.stderr
    assert not (tmp_path / "torchtriage-out").exists()
