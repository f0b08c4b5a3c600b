"""An export to ONNX, called from a test."""

import json

import pytest
from harness import PYTHON, triage, write_program

SUITE = """
    import torch
    from torch import nn

    class Net(nn.Module):
        def __init__(self, middle):
            super().__init__()
            self.first, self.middle, self.last = nn.Linear(6, 6), middle, nn.Linear(6, 3)

        def forward(self, x):
            return self.last(self.middle(self.first(x).relu())).softmax(-1)

    def test_onnx():
        torch.onnx.export(Net(lambda h: h.cummax(-1).values).eval(), (torch.ones(4, 6),), dynamo=True)
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    write_program(folder, SUITE, name="test_suite.py")
    return triage(folder, [PYTHON, "-m", "pytest", "-q", "test_suite.py"])


def test_the_end_of_the_rerun_is_not_taken_for_a_failure_of_the_test(result):
    assert [failure["blame"] for failure in result.report["failures"]] == ["compiler"]


def test_the_op_that_onnx_lacks(result):
    index = result.find("No ONNX function found for aten.cummax")
    assert "torch.onnx.export(Model(), (x,), dynamo=True)" in result.code(index) and result.statements(index) <= 7
    assert result.report["failures"][index]["labels"] == ["module: onnx"]


def test_export_is_not_told_to_allow_a_graph_break(result):
    steps = json.dumps([failure["next_step"] for failure in result.report["failures"]])
    assert "graph break" not in steps and "fullgraph" not in steps and "aot_eager" not in steps
