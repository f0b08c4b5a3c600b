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
        "cosh": failing_on("cosh", given("NestedTensor")),
        "sinh": failing_on("sinh", given("Scaled")),
        "flex": failing_on("flex_attention", lambda graph, inputs: any("tanh" in g.code for g in graph.children())),
        "loop": failing_on("while_loop atan"),
        "tan": failing_on("lgamma"),
        "vmap": failing_on("_add_batch_dim digamma"),
        "pool": failing_on("avg_pool1d", lambda graph, inputs: "True" in graph.code),
        "foreach": failing_on("_foreach_mul", lambda graph, inputs: any(x.dtype == torch.float64 for x in inputs)),
    }.items():
        torch._dynamo.register_backend(backend, name="npu_" + name)
"""

SUITE = """
    import torch
    import torch.nn.functional as F
    import npu

    def test_dtensor():
        from torch.distributed.tensor import Replicate, Shard, distribute_tensor, init_device_mesh
        torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
        mesh = init_device_mesh("cpu", (1,))
        step = lambda x: (x * 2).erf().redistribute(mesh, [Replicate()]).to_local().sum()
        torch.compile(step, backend="npu_erf")(distribute_tensor(torch.ones(8, 4), mesh, [Shard(0)]))

    def test_nested():
        rows = torch.nested.nested_tensor([torch.ones(3, 4), torch.ones(5, 4)], layout=torch.jagged)
        torch.compile(lambda x: (x + 1).cosh().relu(), backend="npu_cosh")(rows)

    class Scaled(torch.Tensor):
        def __new__(cls, inner):
            return cls._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        def __init__(self, inner):
            self.inner = inner
        def __tensor_flatten__(self):
            return ["inner"], None
        @staticmethod
        def __tensor_unflatten__(parts, context, size, stride):
            return Scaled(parts["inner"])
        @classmethod
        def __torch_dispatch__(cls, op, types, args, kwargs=None):
            return Scaled(op(*[getattr(x, "inner", x) for x in args]))

    def test_subclass():
        torch.compile(lambda x: x.exp().sinh(), backend="npu_sinh")(Scaled(torch.ones(5, 6)))

    def test_flex():
        from torch.nn.attention.flex_attention import create_block_mask, flex_attention
        def attend(x, slopes, mask):
            q = x.sin()
            capped = lambda score, b, h, i, j: (score * slopes[h]).tanh() + 1
            return flex_attention(q, q, x, score_mod=capped, block_mask=mask).relu()
        mask = create_block_mask(lambda b, h, i, j: i >= j, None, None, 8, 8, device="cpu")
        torch.compile(attend, backend="npu_flex")(torch.ones(1, 2, 8, 16), torch.ones(2), mask)

    def test_loop():
        def settle(x):
            y = x.exp()
            return torch.while_loop(lambda i, t: i < 2, lambda i, t: (i + 1, (t + y).atan()), (torch.tensor(0), x))[1]
        torch.compile(settle, backend="npu_loop")(torch.ones(5))

    def per_row(x):
        return torch.func.vmap(lambda row: row.digamma().sum())(x.abs()).lgamma()

    def test_beside_vmap():
        torch.compile(per_row, backend="npu_tan")(torch.ones(4, 3))

    def test_in_vmap():
        torch.compile(per_row, backend="npu_vmap")(torch.ones(4, 3))

    def test_flag():
        torch.compile(lambda x: F.avg_pool1d(x, 2, 2, 0, True), backend="npu_pool")(torch.ones(2, 3, 5))

    def test_lists():
        weights = [torch.ones(size, dtype=torch.float64 if size == 5 else None) for size in range(1, 9)]
        torch.compile(lambda ws: torch._foreach_mul(ws, ws), backend="npu_foreach")(weights)
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("constructs")
    write_program(folder, SUITE, name="test_suite.py")
    write_program(folder, BACKENDS, name="site-packages/npu.py")
    return triage(folder, [PYTHON, "-m", "pytest", "-q", "test_suite.py"], PYTHONPATH=str(folder / "site-packages"))


def repro(result, fault):
    return result.code(result.find("planted in " + fault))


def test_a_registered_backend_is_named_and_pytorch_gets_no_draft(result):
    failure = result.report["failures"][result.find("planted in lgamma")]
    assert failure["first_failing_backend"] == "npu_tan" and failure["labels"] == []
    assert "import npu\n" in repro(result, "lgamma") and "npu_tan" in failure["next_step"]
    assert "github.com/pytorch" not in (result.out / failure["issue"]).read_text()


@pytest.mark.parametrize(
    ("fault", "kept", "cut"),
    [
        ("erf", "distribute_tensor(torch.ones(2), mesh, [Shard(0)])", "redistribute"),
        ("cosh", "torch.nested.as_nested_tensor(", "relu"),
        ("sinh", "x = Scaled(torch.ones(2))", "exp"),
        ("flex_attention", "score_mod=", "block_mask"),
        ("while_loop", "torch.while_loop(", "exp"),
        ("lgamma", ".lgamma()", "vmap"),
        ("_add_batch_dim", "torch.func.vmap(", "lgamma"),
        ("avg_pool1d", "ceil_mode=True", "padding"),
        ("_foreach_mul", "torch._foreach_mul([x], [x])", "y = "),
    ],
)
def test_the_cause_is_written_with_public_calls_and_the_rest_is_cut(result, fault, kept, cut):
    code = repro(result, fault)
    assert kept in code and cut not in code
    assert "higher_order" not in code and "_functorch" not in code
