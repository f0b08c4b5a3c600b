"""torch.export, AOTInductor and ONNX called from a script, and ranks that a repro has to start."""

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

    def no_tanh(graph):
        if graph.find_nodes(op="call_function", target=torch.ops.aten.tanh.default):
            raise AssertionError("planted in packaging")

    def only_ahead_of_time(graph):
        if torch._inductor.virtualized.V.aot_compilation:
            no_tanh(graph)

    def test_aoti():
        program = torch.export.export(Net(torch.tanh), (torch.ones(4, 6),))
        configs = {"post_grad_custom_post_pass": only_ahead_of_time}
        torch._inductor.aoti_compile_and_package(program, inductor_configs=configs)

    def test_onnx():
        torch.onnx.export(Net(lambda h: h.cummax(-1).values).eval(), (torch.ones(4, 6),), dynamo=True)

    def pooled(h):
        rows = [h[i] for i in range(len(h))]
        return torch.stack(rows)

    def test_constraint():
        torch.export.export(Net(pooled), (torch.ones(4, 6),), dynamic_shapes=({0: torch.export.Dim("batch")},))

    def test_branch():
        torch.export.export(Net(lambda h: h if h.sum() > 0 else -h), (torch.ones(4, 6),), strict=True)
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exports")
    write_program(folder, SUITE, name="test_suite.py")
    return triage(folder, [PYTHON, "-m", "pytest", "-q", "test_suite.py"])


def test_each_is_the_compilers(result):
    assert [failure["blame"] for failure in result.report["failures"]] == ["compiler"] * 4


def test_aotinductor_is_called_where_torch_compile_passes(result):
    code = result.code(result.find("planted in packaging"))
    assert "return x.tanh()" in code and "aoti_compile_and_package(program, inductor_configs=" in code
    assert "linear" not in code and "aoti_load_package" not in code


def test_the_op_that_onnx_lacks(result):
    index = result.find("No ONNX function found for aten.cummax")
    assert "torch.onnx.export(Model(), (x,), dynamo=True)" in result.code(index) and result.statements(index) <= 7
    assert result.report["failures"][index]["labels"] == ["module: onnx"]


def test_a_constraint_points_at_the_line_that_breaks_it(result):
    index = result.find("Constraints violated")
    failure = result.report["failures"][index]
    assert "range(len(h))" in failure["cause"]["line"]["code"] and failure["user_line"] == failure["cause"]["line"]
    assert "len(h)" in result.code(index) and result.statements(index) <= 6


def test_export_is_not_told_to_allow_a_graph_break(result):
    steps = json.dumps([failure["next_step"] for failure in result.report["failures"]])
    assert "graph break" not in steps and "fullgraph" not in steps and "aot_eager" not in steps


def test_a_failure_that_needs_data_from_another_rank_starts_its_ranks(tmp_path):
    backend = """
        import torch, torch.distributed as dist

        def backend(graph, inputs):
            ranks = torch.ones(())
            dist.all_reduce(ranks)
            if ranks == 2:
                raise NotImplementedError("planted fault")
            return graph.forward
    """
    program = """
        import torch, npu
        torch.distributed.init_process_group("gloo")
        torch.compile(torch.sin, backend=npu.backend)(torch.ones(2))
    """
    write_program(tmp_path, backend, name="site-packages/npu.py")
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    variables = {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": str(tmp_path / "site-packages")}
    result = triage(tmp_path, [*launcher, write_program(tmp_path, program)[1]], **variables)
    assert result.verdict[1] == "compiler" and "os.fork()" in result.code() and result.statements() <= 10
    assert "planted fault" in result.run_repro(**variables).stderr
