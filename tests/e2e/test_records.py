"""Failures that only the agent's records show."""

import shlex

from harness import PYTHON, triage, write_program

FAIL = """
    import torch

    def fail(words):
        def backend(graph, inputs):
            raise NotImplementedError(words)

        torch.compiler.reset()
        torch.compile(lambda x: x.sin(), backend=backend)(torch.ones(2))
"""


def behind_a_pipe(folder, command):
    result = triage(folder, ["sh", "-c", shlex.join(command) + " 2>&1 | cat >hidden.log"], "--no-minimize")
    assert result.report["target"]["exit_code"] == 0 and result.process.returncode == 1, result.process.stderr
    return result


def test_what_ends_any_process_counts_and_what_is_caught_does_not(tmp_path):
    program = """
        import contextlib, ctypes, logging, multiprocessing, os, sys
        from concurrent.futures import ProcessPoolExecutor
        from torch._subclasses.fake_tensor import DynamicOutputShapeException

        def crash():
            torch.compile(lambda x: x.cos(), backend=lambda graph, inputs: lambda x: ctypes.string_at(0))(torch.ones(2))

        def gives_up(graph, inputs):
            raise DynamicOutputShapeException(torch.ops.aten.nonzero.default)

        with contextlib.suppress(Exception):
            fail("caught at once")
        torch.compile(lambda x: x.exp(), backend=gives_up)(torch.ones(2))

        log = logging.getLogger("torch._inductor.made_up")
        for _ in range(1500):
            log.warning("a common warning about \\udc80")
        log.warning("skipping cudagraphs due to something rare")

        fork = multiprocessing.get_context("fork")
        with ProcessPoolExecutor(1, fork) as pool:
            assert pool.submit(fail, "caught by the parent").exception()
        for target, arguments in ((fail, ["ends a child"]), (crash, []), (int, ["no compile error"])):
            child = fork.Process(target=target, args=arguments)
            child.start()
            child.join()
        if os.fork() == 0:
            sys.excepthook = lambda *_: os._exit(0)
            fail("leaves at once")
        os.wait()
        sys.excepthook = lambda *_: None
        fail("ends the program")
    """
    result = behind_a_pipe(tmp_path, write_program(tmp_path, FAIL, program))
    expected = ["ends a child", "leaves at once", "ends the program", "SIGSEGV", "nonzero", "something rare"]
    assert sorted(map(result.find, expected)) == list(range(len(result.report["failures"])))
    assert not any("agent" in note for note in result.report["notes"])


def test_subtests_count_and_a_try_that_is_repeated_does_not(tmp_path):
    plugin = """
        from _pytest.runner import runtestprotocol

        def pytest_runtest_protocol(item, nextitem):
            if item.name == "test_flaky":
                runtestprotocol(item, log=False, nextitem=nextitem)
    """
    tests = """
        import unittest, pytest

        words = ["only at first"]

        class Ops(unittest.TestCase):
            def test_ops(self):
                for name in ("one subtest", "another subtest"):
                    with self.subTest(name):
                        fail(name)

        def test_flaky():
            if words:
                fail(words.pop())

        @pytest.mark.xfail
        def test_expected():
            fail("expected")
    """
    write_program(tmp_path, plugin, name="conftest.py")
    write_program(tmp_path, FAIL, tests, name="test_ops.py")
    result = behind_a_pipe(tmp_path, [PYTHON, "-m", "pytest", "test_ops.py"])
    found = [(failure["message"].partition(": ")[2], failure["tests"]) for failure in result.report["failures"]]
    assert found == [(name, ["test_ops.py::Ops::test_ops"]) for name in ("one subtest", "another subtest")]
