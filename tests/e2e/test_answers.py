"""What an on-call engineer asks next: a patch, the release that broke it, the page, a trace, speed, their own test."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
import zipfile
from urllib.parse import unquote

import pytest
from harness import PYTHON, Triage, shared_cache, tool, triage, write_program

# A library whose op the backend cannot compile while a variable is set. The variable stands for a release.
LIBRARY = """
    import torch

    class Gate(torch.nn.Module):
        def forward(self, x):
            return x.erf()
"""
PROGRAM = """
    import os
    import torch
    from gates import Gate

    def backend(graph, inputs):
        if "MENDED" not in os.environ and any(node.target == "erf" for node in graph.graph.nodes):
            raise NotImplementedError("no </pre><img src=x onerror='document.title=1'> for " + os.environ["HUB_TOKEN"])
        return graph.forward

    gate = Gate()

    def model(x):
        x = x.sin().cos().tanh().exp()
        return gate(x).abs().sqrt().sum()

    print(torch.compile(model, backend=backend, fullgraph=True)(torch.ones(3)))"""
TOKEN = "planted-9f8e7d6c5b4a"


@pytest.fixture(scope="module")
def blocked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("blocked")
    write_program(folder, LIBRARY, name="site-packages/gates.py")
    command = write_program(folder, PROGRAM, name="my model.py")
    (folder / command[1]).write_bytes((folder / command[1]).read_bytes().replace(b"\n", b"\r\n"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(folder / "site-packages"))
        patch.setenv("HUB_TOKEN", TOKEN)
        yield triage(folder, command, "--baseline", PYTHON)


def test_a_failure_that_the_baseline_has_too_is_no_regression(blocked):
    assert blocked.failure["regression"] is None and blocked.failure["baseline"]["outcome"] == "fails"


def test_unblock_writes_a_patch_that_applies_and_leaves_the_file_alone(blocked):
    folder, file = blocked.out.parent, blocked.out.parent / "my model.py"
    before = file.read_bytes()
    mended = tool("unblock", "out", folder=folder, env={**os.environ, "MENDED": "1"})
    assert mended.returncode == 3 and "does not fail now" in mended.stdout
    done = tool("unblock", "out", folder=folder)
    assert done.returncode == 0, done.stdout + done.stderr
    found = blocked.failure["unblock"]
    assert found["share_compiled"] == 7 / 8 and found["results_checked"] and found["ran_to_the_end"]
    assert file.read_bytes() == before
    subprocess.run(["patch", "--binary", "-p1", "-i", blocked.out / found["patch"]], cwd=folder, check=True)
    assert b"gates.Gate.forward = torch.compiler.disable(gates.Gate.forward)\r\n" in file.read_bytes()
    assert b"fullgraph=False" in file.read_bytes()


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")
def test_the_page_shows_text_as_text_and_copies_the_repro(blocked, tmp_path):
    page = (blocked.out / "report.html").read_text()
    assert TOKEN not in page and not re.search(r"""(src|href)=["'](?!#)""", page)
    clicks = """<script>
        navigator.clipboard.writeText = async (text) => {
            const guilty = [...document.querySelectorAll(".guilty td:first-child")].map((cell) => cell.textContent);
            const message = document.querySelector("pre").innerText;
            const seen = {text, guilty, message, images: document.images.length};
            document.title = encodeURIComponent(JSON.stringify(seen));
        };
        document.querySelector(".copy button").click();
    </script></body>"""
    (tmp_path / "page.html").write_text(page.replace("</body>", clicks))
    command = ["chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", "--dump-dom", "page.html"]
    shown = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout
    seen = json.loads(unquote(re.search("<title>(.*)</title>", shown)[1]))
    assert seen["text"] == (blocked.out / "repro.py").read_text()
    assert (seen["guilty"], seen["images"]) == (["erf"], 0)
    assert seen["message"].endswith("no </pre><img src=x onerror='document.title=1'> for REDACTED")


def write_wheel(folder, name, version, line=""):
    """A release that is the real PyTorch of these tests, with one line that runs as Python starts."""
    with zipfile.ZipFile(folder / f"{name}-{version}-py3-none-any.whl", "w") as wheel:
        about = f"{name}-{version}.dist-info/"
        wheel.writestr(f"{name}.pth", f"{sysconfig.get_path('purelib')}\n{line}\n")
        wheel.writestr(about + "METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        wheel.writestr(about + "WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(about + "RECORD", "")


def test_bisect_names_the_first_bad_release_and_says_first_what_it_downloads(blocked, tmp_path):
    write_wheel(tmp_path, "torch", "2.0.0", "import os; os.environ['MENDED'] = '1'")
    write_wheel(tmp_path, "torch", "2.1.0")
    for name in ("numpy", "setuptools"):
        write_wheel(tmp_path, name, "99")
    index = {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = tool("bisect", "out", "--good", "2.0", folder=blocked.out.parent, env={**os.environ, **index})
    assert done.returncode == 0, done.stdout + done.stderr
    assert blocked.failure["regression"] == {"good": "2.0.0", "bad": "2.1.0", "untested": []}
    assert "a repro needs up to 2 releases" in done.stderr.splitlines()[1] and "downloads 0 MB" in done.stderr
    assert "passes with torch 2.0.0 and fails with 2.1.0" in (blocked.out / "issue.md").read_text()


def test_a_trace_alone_gives_a_repro_or_says_what_it_lacks(tmp_path):
    program = """
        import contextlib, torch, torch._inductor.config

        torch._inductor.config.cpp.inject_relu_bug_TESTING_ONLY = "compile_error"
        with contextlib.suppress(Exception):
            torch.compile(lambda x: x.sin().relu())(torch.ones(8))
        torch.compile(lambda x: x if x.sum() else -x, fullgraph=True)(torch.ones(2))
    """
    environment = {**os.environ, **shared_cache(tmp_path), "TORCH_TRACE": "trace"}
    subprocess.run(write_program(tmp_path, program), cwd=tmp_path, env=environment, capture_output=True)
    (tmp_path / "program.py").unlink()
    traces = set((tmp_path / "trace").iterdir())
    result = triage(tmp_path, [], "--python", PYTHON, "trace")
    assert result.verdict[:2] == ("codegen_error", "compiler") and "return x.relu()" in result.code()
    assert "before it had a graph" in result.report["failures"][1]["no_repro"]["reason"]
    assert set((tmp_path / "trace").iterdir()) == traces
    assert Triage(tool("resume", "out", folder=tmp_path), result.out).code() == result.code()


def test_time_and_memory_are_lost_by_the_ops_that_lose_them(tmp_path):
    program = """
        import time, torch

        def backend(graph, inputs):
            names = [node.target for node in graph.graph.nodes]

            def run(*arguments):
                time.sleep(0.005 * ("erf" in names))
                torch.empty(2**22 * ("tanh" in names))
                return graph(*arguments)

            return run

        torch.compile(lambda x: x.erf().tanh(), backend=backend)(torch.ones(2))
        torch.compile(lambda x: x.cos(), backend=backend)(torch.ones(2))
    """
    result = triage(tmp_path, write_program(tmp_path, program), "--check-speed", "--check-memory")
    found = [(one["class"], one["repro"]["ops"], one["repro"]["verified"]) for one in result.report["failures"]]
    assert found == [("slowdown", ["erf"], True), ("memory_growth", ["tanh"], True)]
    assert result.report["checked"]["checked"] == 2


def test_the_users_own_test_decides_what_is_kept(tmp_path):
    command = write_program(
        tmp_path, "import torch\ntorch.compile(lambda x: x.sin().erf(), backend='eager')(torch.ones(2))"
    )
    result = triage(tmp_path, command, "--test", '[ -z "$TORCHDYNAMO_DISABLE" ] && grep -q erf')
    assert result.verdict[:2] == ("custom", "compiler") and "return x.erf()" in result.code()
