"""From a repro to a bug report, and known failures that only their ops tell apart."""

import json

import pytest
from harness import PYTHON, tool, triage, write_program

TOKEN = "planted-9f8e7d6c5b4a"


@pytest.fixture(scope="module")
def filed(tmp_path_factory):
    home = tmp_path_factory.mktemp("somebody")
    program = """
        import os
        import torch
        import torch._inductor.lowering

        def lower(x):
            raise ValueError(f"no ``` for {os.environ['HUB_TOKEN']} in {os.environ['HOME']}/kernels")

        torch._inductor.lowering.lowerings[torch.ops.aten.erf.default] = lower
        torch.compile(lambda x: x.sin().erf())(torch.ones(3))
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HOME", str(home))
        patch.setenv("HUB_TOKEN", TOKEN)
        result = triage(home, write_program(home, program))
        assert result.verdict == ("inductor_error", "compiler", "forward")
        result.draft = (result.out / "issue.md").read_text()
        result.explained = tool("explain", "out", folder=home)
    return result


def test_explain_names_the_lowering_and_offers_what_it_has_tested(filed):
    assert filed.explained.returncode == 0, filed.explained.stderr
    found = filed.failure["explanation"]
    outcomes = {(row["argument"], row["value"]): row["outcome"] for row in found["ablation"]}
    assert (outcomes["backend", "aot_eager"], outcomes["backend", "inductor"]) == ("passes", "fails")
    assert (found["subsystem"], found["step"]) == ("inductor: lowerings", "erf")
    assert found["workarounds"] == ['torch.compile(..., backend="aot_eager_decomp_partition")']
    draft = (filed.out / "issue.md").read_text()
    assert '| `mode="max-autotune"` | fails |' in draft and "`module: inductor`" in draft
    assert '"dynamo_start"' in (filed.out / found["trace"]).read_text()


def test_explain_hands_over_a_test_and_a_program_that_passes(filed):
    repro = filed.failure["repro"]
    assert "def test_inductor_error():" in (filed.out / repro["test"]).read_text()
    passing = (filed.out / repro["passing"]).read_text().splitlines()[1:]
    assert len(set(passing) - set(filed.code().splitlines())) == 1


def test_no_file_for_pasting_has_the_token_or_the_home(filed):
    assert TOKEN in (filed.out / "output.log").read_text()
    names = ("issue.md", "repro.py", "repro.log", "torch_trace.log", "collect_env.txt", "report.html", "test_repro.py")
    for text in (filed.draft, *((filed.out / name).read_text() for name in names)):
        assert TOKEN not in text and str(filed.out.parent) not in text
    assert "no ``` for REDACTED in ~/kernels" in filed.draft and "\n````\n" in filed.draft


FAULTY = """
    import pytest
    import torch

    def backend(graph, inputs):
        for node in graph.graph.nodes:
            node.target = {torch.erf: torch.erfc, torch.tan: torch.cos}.get(node.target, node.target)
        graph.recompile()
        return graph.forward

    def check(f):
        x = torch.full((4,), 0.25)
        torch.testing.assert_close(torch.compile(f, backend=backend)(x), f(x))
"""


def test_a_known_wrong_result_is_not_minimized_again_and_hides_no_other(tmp_path):
    def run(name, body, *options):
        command = write_program(tmp_path, FAULTY, f"check(lambda x: {body})", name=name + ".py")
        return triage(tmp_path, command, "--check-results", *options, out=name)

    first = run("first", "torch.erf(x + 1)")
    draft = (first.out / "issue.md").read_text()
    assert first.code() in draft and "PyTorch version: " in draft and "module: " not in draft
    tool("known", "add", "known.json", "first", folder=tmp_path)

    same = run("same", "torch.erf(x * 2).exp() - x", "--known", "known.json")
    assert same.process.returncode == 0, same.process.stdout
    assert same.report["failures"][0]["known"]["fingerprint"] == first.failure["fingerprint"]
    assert not (same.out / "repro.py").exists()

    both = run("both", "torch.erf(x * 2) + torch.tan(x)", "--known", "known.json")
    assert both.failure["repro"]["ops"] == ["tan"] and both.failure["also_known"] == [first.failure["fingerprint"]]
    assert both.failure["fingerprint"] != first.failure["fingerprint"]


def test_each_failure_of_a_pytest_run_has_its_tests(tmp_path):
    tests = """
        import ctypes, pytest, torch

        def backend(graph, inputs):
            raise NotImplementedError("planted fault")

        @pytest.mark.parametrize("size", [2, 3])
        def test_compiled(size):
            torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(size))

        @pytest.mark.xfail
        def test_expected():
            raise KeyError

        @pytest.mark.xfail(strict=True)
        def test_mended():
            pass

        class TestPlain:
            def test_mistake(self):
                int("x")

        def test_crash():
            ctypes.string_at(0)
    """
    write_program(tmp_path, tests, name="tests/test_model.py")
    result = triage(tmp_path, [PYTHON, "-m", "pytest", "--tb=no", "tests"], "--no-minimize", "--json")
    found = sorted(failure["tests"] for failure in json.loads(result.process.stdout)["failures"])
    names = [["TestPlain::test_mistake"], ["test_compiled[2]", "test_compiled[3]"], ["test_crash"], ["test_mended"]]
    assert found == [["tests/test_model.py::" + name for name in group] for group in names]
    assert (
        'name="tests/test_model.py::test_crash"' in tool("summary", "out", "--format", "junit", folder=tmp_path).stdout
    )
