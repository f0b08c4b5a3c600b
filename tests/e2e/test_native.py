"""Targets that are no Python program: saved models, and programs on LibTorch."""

import subprocess
import zipfile
from pathlib import Path

import pytest
from harness import PYTHON, tool, triage, write_program


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Minus infinity to the power of -0.5 is NaN in eager, and 0 under Inductor."""
    program = """
        import torch
        from torch import nn

        class Head(nn.Module):
            def __init__(self):
                super().__init__()
                self.hidden = nn.Linear(4, 3)

            def forward(self, x, counts):
                return self.hidden(x).tanh() + counts.log() ** -0.5

        inputs = torch.randn(1, 4), torch.tensor([[3.0, 0.0, 2.0]])
        torch.export.save(torch.export.export(Head(), inputs), "head.pt2")
    """
    folder = tmp_path_factory.mktemp("models")
    subprocess.run(write_program(folder, program), cwd=folder, check=True)
    return folder


def test_a_saved_model_is_reduced_to_one_op(models):
    result = triage(models, [], "--python", PYTHON, "head.pt2")
    assert result.verdict == ("wrong_result", "compiler", "forward")
    assert result.failure["repro"]["ops"] == ["pow"] and 'float("-inf")' in result.code()


@pytest.mark.parametrize("damage", ["missing", "text", "cut", "foreign", "flipped"])
def test_a_file_that_is_no_model_is_refused(models, tmp_path, damage):
    whole, file = (models / "head.pt2").read_bytes(), tmp_path / "model.pt2"
    if damage == "foreign":
        with zipfile.ZipFile(file, "w") as archive:
            archive.writestr("archive/data.pkl", "")
    elif damage != "missing":
        flipped = whole.replace(b"tanh", b"tanx")
        file.write_bytes({"text": b"hello", "cut": whole[: len(whole) // 2], "flipped": flipped}[damage])
    result = tool("run", "--python", PYTHON, "model.pt2", folder=tmp_path)
    reason = {"missing": "no such file", "foreign": "saved neither by"}.get(damage, "damaged")
    assert result.returncode == 2 and "cannot use model.pt2" in result.stderr and reason in result.stderr
    assert not (tmp_path / "torchtriage-out").exists()


def test_a_program_on_libtorch(tmp_path):
    where = "import importlib.util; print(importlib.util.find_spec('torch').origin)"
    torch = Path(subprocess.check_output([PYTHON, "-c", where], text=True).strip()).parent
    (tmp_path / "main.cpp").write_text("""
        #include <c10/util/Exception.h>
        int main() { TORCH_CHECK(false, "element 0 of tensors does not require grad and does not have a grad_fn"); }
    """)
    flags = [f"-I{torch}/include", f"-L{torch}/lib", f"-Wl,-rpath,{torch}/lib", "-lc10"]
    subprocess.run(["c++", "-std=c++20", "main.cpp", *flags], cwd=tmp_path, check=True)
    failure = triage(tmp_path, ["./a.out"]).failure
    assert (failure["class"], failure["exception"]) == ("missing_grad_fn", "c10::Error")


def test_a_lost_gradient_becomes_libtorch_calls(tmp_path):
    program = """
        import torch

        weight = torch.randn(3, 3, requires_grad=True)
        with torch.no_grad():
            loss = (weight * 2).sum()
        loss.backward()
    """
    result = triage(tmp_path, write_program(tmp_path, program), cpp=True)
    assert "at::GradMode::set_enabled(false);" in result.cpp() and ".backward();" in result.cpp()
    assert "find_package(Torch REQUIRED)" in (result.out / "CMakeLists.txt").read_text()
