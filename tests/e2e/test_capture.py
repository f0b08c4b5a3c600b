"""What a failure can depend on, besides its ops. Each planted fault shows only if the repro kept that thing."""

import pytest
from harness import PLANTED, triage, write_program


def minimize(tmp_path, program):
    result = triage(tmp_path, write_program(tmp_path, PLANTED, program))
    code = result.code()
    assert result.failure["blame"] == "compiler"
    return code[code.index("def f(") :], code


def test_inputs_modes_config_and_options(tmp_path):
    call, code = minimize(
        tmp_path,
        """
        def guilty(graph, inputs):
            return (
                any(x.requires_grad and not x.is_contiguous() for x in inputs)
                and len({x.untyped_storage().data_ptr() for x in inputs}) < len(inputs)
                and torch.is_autocast_enabled("cpu")
                and not torch.is_grad_enabled()
                and torch._dynamo.config.capture_scalar_outputs
            )

        torch._dynamo.config.capture_scalar_outputs = True
        torch._dynamo.config.verbose = True
        memory = torch.randn(20)
        weight = torch.randn(5, 6).t().requires_grad_()
        step = torch.compile(lambda w, a, b: (w.sum() + a * b).exp(), backend=backend, options={"unneeded": 1})
        with torch.no_grad(), torch.autocast("cpu"):
            step(weight, memory[:8], memory[4:12])
        """,
    )
    assert ".t().requires_grad_()" in call and "base[" in call
    assert 'with torch.no_grad(), torch.autocast("cpu", dtype=torch.bfloat16):' in call
    assert "capture_scalar_outputs = True" in code
    assert "verbose" not in code and "unneeded" not in code and "exp" not in call


def test_dynamic_sizes_without_the_calls_that_led_to_them(tmp_path):
    call, _ = minimize(
        tmp_path,
        """
        def guilty(graph, inputs):
            return calls(graph, "cumsum") and any(isinstance(x, torch.SymInt) for x in inputs)

        step = torch.compile(lambda x: x.sin().view(x.shape[0] * 3).cumsum(0), backend=backend)
        for rows in (4, 4, 7):
            step(torch.ones(rows, 3))
        """,
    )
    assert "dynamic=True" in call and "for " not in call and "sin" not in call


def test_the_earlier_calls_that_a_recompile_needs(tmp_path):
    call, _ = minimize(
        tmp_path,
        """
        def guilty(graph, inputs):
            guilty.count = getattr(guilty, "count", 0) + 1
            return guilty.count == 2 and calls(graph, "cumsum")

        step = torch.compile(lambda x: x.repeat(2).cumsum(0).exp(), backend=backend)
        for rows in (4, 4, 7):
            step(torch.ones(rows))
        """,
    )
    assert "for n in [4, 7]:\n    x = torch.ones(2*n)" in call


NESTED = """
    class Scale(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x.exp() * 2

        @staticmethod
        def backward(ctx, gradient):
            (x,) = ctx.saved_tensors
            return gradient * x.erf().abs()

    def model(x):
        x = Scale.apply(x + 1)
        x = torch.utils.checkpoint.checkpoint(lambda t: t.tanh().sqrt(), x, use_reentrant=False)
        return torch.cond(x.sum() > 0, lambda t: t.cosh().abs(), lambda t: t.sin(), (x,))

    def guilty(graph, inputs):
        return any(calls(inner, NAME) for inner in graph.children())

    torch.compile(model, backend=backend)(torch.ones(3, requires_grad=True))
"""


@pytest.mark.parametrize(("op", "construct"), [("erf", ".apply("), ("tanh", ".checkpoint("), ("cosh", "torch.cond(")])
def test_nested_graphs_are_reduced_inside(tmp_path, op, construct):
    call, code = minimize(tmp_path, NESTED.replace("NAME", repr(op)))
    assert construct in call and f".{op}()" in code
    assert not any(f".{other}()" in code for other in {"erf", "tanh", "cosh", "abs", "sqrt", "exp"} - {op})


def test_data_that_a_later_call_needs_becomes_a_literal(tmp_path):
    call, _ = minimize(
        tmp_path,
        """
        def picky(graph, inputs):
            def run(*args):
                outputs = graph(*args)
                if any((output == 42).any() for output in outputs):
                    raise ArithmeticError("planted fault")
                return outputs

            return run

        step = torch.compile(lambda x: (x - 1).abs() * 2, backend=picky)
        for first in (1.0, 22.0):
            step(torch.tensor([first, 5.0, 6.0, 7.0]))
        """,
    )
    assert "x = torch.tensor([21.0, 4.0])" in call and "return x * 2" in call
