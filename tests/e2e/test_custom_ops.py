"""Custom ops in graphs, and the known failures that were named from their source."""

from harness import PYTHON, tool, triage, write_program

BACKEND = """
    import os, torch

    @torch._dynamo.register_backend
    def vendor(graph, inputs):
        if any("halve" in str(node.target) for node in graph.graph.nodes):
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


def crash_with(folder, ready, out, *options):
    write_program(folder, BACKEND, name="site-packages/vendor.py")
    write_program(folder, PROGRAM.format(ready=ready))
    return triage(folder, [PYTHON, "program.py"], *options, out=out, PYTHONPATH=str(folder / "site-packages"))


def test_a_graph_carries_a_custom_op_with_a_lambda_and_what_that_reads(tmp_path):
    result = crash_with(tmp_path, "True", "out")
    assert result.failure["repro"]["form"] == "dynamo" and result.failure["repro"]["verified"]
    assert "READY = True" in result.code() and "register_fake(lambda x:" in result.code()


def test_a_crash_that_was_named_from_its_source_is_still_known(tmp_path):
    # No graph can carry this object.
    stored = crash_with(tmp_path, "object()", "stored")
    assert "custom_op" in stored.failure["repro"]["ops"]
    tool("known", "add", "known.json", "stored", folder=tmp_path)
    again = crash_with(tmp_path, "True", "again", "--known", "known.json")
    assert again.process.returncode == 0
    assert [failure["fingerprint"] for failure in again.report["failures"]] == [stored.failure["fingerprint"]]
