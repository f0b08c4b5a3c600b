"""Custom ops in graphs, and the known failures that were named from their source."""

from harness import PYTHON, tool, triage, write_program

BACKEND = """
    import os, torch

    @torch._dynamo.register_backend
    def vendor(graph, inputs):
        if any(name in str(node.target) for node in graph.graph.nodes for name in os.environ["BROKEN"].split()):
            os.abort()
        return graph.forward
"""

PROGRAM = """
    import torch
    import vendor

    READY = {ready}

    @torch.library.custom_op("mine::halve", mutates_args=())
    def halve(x: torch.Tensor) -> torch.Tensor:
        return x / 2

    halve.register_fake(lambda x: torch.empty_like(x) if READY else None)
    torch.compile(lambda x: halve(x.sin()).cos(), backend="vendor")(torch.ones(3))
"""


def crash_with(folder, ready, out, *options, broken="halve"):
    write_program(folder, BACKEND, name="site-packages/vendor.py")
    write_program(folder, PROGRAM.format(ready=ready))
    packages = str(folder / "site-packages")
    return triage(folder, [PYTHON, "program.py"], *options, out=out, PYTHONPATH=packages, BROKEN=broken)


def test_a_graph_carries_a_custom_op_with_a_lambda_and_what_that_reads(tmp_path):
    result = crash_with(tmp_path, "True", "out")
    assert result.failure["repro"]["form"] == "dynamo" and result.failure["repro"]["verified"]
    assert "READY = True" in result.code() and "register_fake(lambda x:" in result.code()


def test_a_crash_that_was_named_from_its_source_is_still_known_and_hides_no_other(tmp_path):
    # No graph can carry this object.
    stored = crash_with(tmp_path, "object()", "stored")
    assert "custom_op" in stored.failure["repro"]["ops"]
    tool("known", "add", "known.json", "stored", folder=tmp_path)
    again = crash_with(tmp_path, "True", "again", "--known", "known.json")
    assert again.process.returncode == 0
    assert [failure["fingerprint"] for failure in again.report["failures"]] == [stored.failure["fingerprint"]]

    # With a second known crash in the same graph, the search that looks behind it must have the custom op.
    crash_with(tmp_path, "True", "sin", broken="sin")
    tool("known", "add", "known.json", "sin", folder=tmp_path)
    both = crash_with(tmp_path, "True", "both", "--known", "known.json", broken="sin halve")
    assert both.process.returncode == 1 and both.failure["repro"]["ops"] == ["halve"]

    # Once that is listed under its name in the graph, the entry from the source does not keep it from matching.
    tool("known", "add", "known.json", "both", folder=tmp_path)
    assert crash_with(tmp_path, "True", "all", "--known", "known.json", broken="sin halve").process.returncode == 0
