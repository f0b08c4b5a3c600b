"""What a failure can depend on, besides its ops. Each planted fault shows only if the repro kept that thing.

The faults are tests of one pytest run, so that PyTorch starts up once for all of them.
"""

import pytest
from harness import PYTHON, triage, write_program

SUITE = """
    import pytest, torch

    def calls(graph, name):
        return any(name in str(node.target) for node in graph.graph.nodes if node.op.startswith("call"))

    def needs_context(graph, inputs, **options):
        if (
            any(x.requires_grad and not x.is_contiguous() for x in inputs)
            and len({x.untyped_storage().data_ptr() for x in inputs}) < len(inputs)
            and torch.is_autocast_enabled("cpu")
            and not torch.is_grad_enabled()
            and torch._dynamo.config.capture_scalar_outputs
        ):
            raise NotImplementedError("planted in context")
        return graph.forward

    def test_context():
        memory = torch.randn(20)
        weight = torch.randn(5, 6).t().requires_grad_()
        step = torch.compile(lambda w, a, b: (w.sum() + a * b).exp(), backend=needs_context, options={"unneeded": 1})
        with torch._dynamo.config.patch(capture_scalar_outputs=True, verbose=True):
            with torch.no_grad(), torch.autocast("cpu"):
                step(weight, memory[:8], memory[4:12])

    def needs_symbols(graph, inputs):
        if calls(graph, "cumsum") and any(isinstance(x, torch.SymInt) for x in inputs):
            raise NotImplementedError("planted in symbols")
        return graph.forward

    def test_symbols():
        step = torch.compile(lambda x: x.sin().view(x.shape[0] * 3).cumsum(0), backend=needs_symbols)
        for rows in (4, 4, 7):
            step(torch.ones(rows, 3))

    def needs_history(graph, inputs):
        needs_history.count = getattr(needs_history, "count", 0) + 1
        if needs_history.count == 2 and calls(graph, "cumsum"):
            raise NotImplementedError("planted in history")
        return graph.forward

    def test_history():
        step = torch.compile(lambda x: x.repeat(2).cumsum(0).exp(), backend=needs_history)
        for rows in (4, 4, 7):
            step(torch.ones(rows))

    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.exp() * 2

        @staticmethod
        def backward(ctx, gradient):
            (x,) = ctx.saved_tensors
            return gradient * x.erf().abs()

    def needs_nesting(graph, inputs):
        if all(any(calls(inner, op) for inner in graph.children()) for op in ("erf", "tanh", "cosh")):
            raise NotImplementedError("planted in nesting")
        return graph.forward

    def test_nesting():
        def model(x):
            x = Scale.apply(x + 1)
            x = torch.utils.checkpoint.checkpoint(lambda t: t.tanh().sqrt(), x, use_reentrant=False)
            return torch.cond(x.sum() > 0, lambda t: t.cosh().abs(), lambda t: t.sin(), (x,))

        torch.compile(model, backend=needs_nesting)(torch.ones(3, requires_grad=True))

    def needs_data(graph, inputs):
        def run(*args):
            outputs = graph(*args)
            if any((output == 42).any() for output in outputs):
                raise ArithmeticError("planted in data")
            return outputs

        return run

    def test_data():
        step = torch.compile(lambda x: (x - 1).abs() * 2, backend=needs_data)
        for first in (1.0, 22.0):
            step(torch.tensor([first, 5.0, 6.0, 7.0]))

    def test_an_error_caught_on_purpose():
        with pytest.raises(RuntimeError):
            torch.compile(lambda x: x @ x, backend="eager")(torch.ones(2, 3))
"""


@pytest.fixture(scope="module")
def result(tmp_path_factory):
    folder = tmp_path_factory.mktemp("suite")
    write_program(folder, SUITE, name="test_suite.py")
    return triage(folder, [PYTHON, "-m", "pytest", "-q", "test_suite.py"])


def repro(result, fault):
    """The whole repro, and the part from the compiled function on."""
    code = result.code(result.find("planted in " + fault))
    return code, code[code.index("def f(") :]


def test_each_failure_is_reported_once_and_blamed_on_the_compiler(result):
    assert [failure["blame"] for failure in result.report["failures"]] == ["compiler"] * 5


def test_inputs_modes_config_and_options(result):
    code, call = repro(result, "context")
    assert ".t().requires_grad_()" in call and "base[" in call
    assert 'with torch.no_grad(), torch.autocast("cpu", dtype=torch.bfloat16):' in call
    assert "capture_scalar_outputs = True" in code
    assert "verbose" not in code and "unneeded" not in code and "exp" not in call


def test_dynamic_sizes_without_the_calls_that_led_to_them(result):
    _, call = repro(result, "symbols")
    assert "dynamic=True" in call and "for " not in call and "sin" not in call


def test_the_earlier_calls_that_a_recompile_needs(result):
    assert "for n in [4, 7]:\n    x = torch.ones(2*n)" in repro(result, "history")[1]


def test_nested_graphs_are_reduced_inside(result):
    code, call = repro(result, "nesting")
    assert all(construct in call for construct in (".apply(", ".checkpoint(", "torch.cond("))
    assert all(f".{op}()" in code for op in ("erf", "tanh", "cosh"))
    assert not any(f".{op}()" in code for op in ("abs", "sqrt", "exp"))


def test_data_that_a_later_call_needs_becomes_a_literal(result):
    _, call = repro(result, "data")
    assert "x = torch.tensor([21.0, 4.0])" in call and "return x * 2" in call
