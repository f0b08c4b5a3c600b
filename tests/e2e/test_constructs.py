"""Faults in and beside what large models are made of. One pytest run holds them all, so that PyTorch starts once."""

import pytest
from harness import PYTHON, triage, write_program

BACKENDS = """
    import torch

    def failing_on(name, test=lambda graph, inputs: True):
        parts = lambda graph: [part for part in graph.modules() if isinstance(part, torch.fx.GraphModule)]
        def backend(graph, inputs):
            targets = [str(node.target) for part in parts(graph) for node in part.graph.nodes]
            if all(any(word in target for target in targets) for word in name.split()) and test(graph, inputs):
                raise NotImplementedError("planted in " + name)
            return graph.forward
        return backend

    given = lambda kind: lambda graph, inputs: any(type(x).__name__ == kind for x in inputs)
    for name, backend in {
        "erf": failing_on("erf", given("DTensor")),
        "cond": failing_on("cond atan"),
    }.items():
        torch._dynamo.register_backend(backend, name="npu_" + name)

    advertised = failing_on("sinh", given("Tagged"))
"""

SUITE = """
    import torch
    import npu

    def test_dtensor():
        from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        mesh = init_device_mesh("cpu", (1,))
        step = lambda x: (x * 2).erf().redistribute(mesh, [Replicate()]).to_local().sum()
        torch.compile(step, backend="npu_erf")(distribute_tensor(torch.ones(8, 4), mesh, [Shard(0)]))

    def test_cond():
        def choose(flag, x):
            y = x.exp()
            return torch.cond(flag, lambda t: (t + y).atan(), lambda t: t.cos(), (x,))
        torch.compile(choose, backend="npu_cond")(torch.tensor(True), torch.ones(5))

    class Tagged(torch.Tensor):
        @staticmethod
        def __new__(cls, inner):
            return torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)

        def __init__(self, inner):
            self.inner = inner

        def __tensor_flatten__(self):
            return ["inner"], None

        @staticmethod
        def __tensor_unflatten__(tensors, context, size, stride):
            return Tagged(tensors["inner"])

        @classmethod
        def __torch_dispatch__(cls, op, types, args, kwargs=None):
            return Tagged(op(*[a.inner if isinstance(a, Tagged) else a for a in args], **(kwargs or {})))

    def test_subclass():
        torch.compile(lambda x: x.tanh().sinh() * 2, backend="npu_advertised")(Tagged(torch.ones(5)))
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("constructs")
    write_program(folder, SUITE, name="test_suite.py")
    write_program(folder, BACKENDS, name="site-packages/npu.py")
    package = folder / "site-packages/npu-1.0.dist-info"
    package.mkdir()
    (package / "METADATA").write_text("Metadata-Version: 2.1\nName: npu\nVersion: 1.0\n")
    (package / "entry_points.txt").write_text("[torch_dynamo_backends]\nnpu_advertised = npu:advertised\n")
    command = [PYTHON, "-m", "pytest", "-q", "test_suite.py"]
    return triage(folder, command, "--budget", "1800", PYTHONPATH=str(folder / "site-packages"))


def repro(result, fault):
    return result.code(result.find("planted in " + fault))


def test_a_registered_backend_is_named_and_pytorch_gets_no_draft(result):
    failure = result.report["failures"][result.find("planted in erf")]
    assert failure["first_failing_backend"] == "npu_erf" and failure["labels"] == []
    assert "import npu\n" in repro(result, "erf") and "npu_erf" in failure["next_step"]
    assert "github.com/pytorch" not in (result.out / failure["issue"]).read_text()


def test_a_backend_from_an_entry_point_keeps_its_name(result):
    assert result.report["failures"][result.find("planted in sinh")]["backend_at_fault"] == "npu_advertised"
    assert "npu_advertised" in repro(result, "sinh")


@pytest.mark.parametrize(
    ("fault", "kept", "cut"),
    [
        ("erf", "distribute_tensor(torch.ones(2), mesh, [Shard(0)])", "redistribute"),
        ("cond", "torch.cond(", "exp"),
        ("sinh", "class Tagged(torch.Tensor):", "tanh"),
    ],
)
def test_the_cause_is_written_with_public_calls_and_the_rest_is_cut(result, fault, kept, cut):
    code = repro(result, fault)
    assert kept in code and cut not in code
    assert "higher_order" not in code and "_functorch" not in code
