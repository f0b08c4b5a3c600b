"""Failures that have no graph, which are reduced from the user's source."""

import re

import pytest
from harness import PYTHON, ROOT, triage, write_program


def imports(code):
    return set(re.findall(r"^(?:import|from) (\w+)", code, re.MULTILINE))


@pytest.mark.oldest
def test_an_op_that_returns_no_tensor_in_a_dataloader_worker(tmp_path):
    result = triage(tmp_path, [PYTHON, ROOT / "samples/non_tensor_op.py"])
    assert result.verdict == ("non_tensor_op", "compiler", "forward")
    assert "torch.result_type" in result.code() and "DataLoader" not in result.code()
    assert result.statements() <= 6


def test_a_subclass_of_a_transformers_model_in_a_project_of_several_files(tmp_path):
    write_program(tmp_path, "WIDTH = 16", name="project/sizes.py")
    write_program(
        tmp_path,
        """
        import bisect

        def bucket(hidden):
            return bisect.bisect([4, 8, 32], hidden.shape[1])
        """,
        name="project/buckets.py",
    )
    write_program(
        tmp_path,
        """
        import torch
        from transformers import BertModel

        from . import buckets
        from .sizes import WIDTH

        class Ranker(BertModel):
            def __init__(self, config):
                super().__init__(config)
                self.heads = torch.nn.ModuleList(torch.nn.Linear(WIDTH, 1) for _ in range(4))

            def forward(self, ids):
                hidden = super().forward(input_ids=ids).last_hidden_state
                return self.heads[buckets.bucket(hidden)](hidden).mean()
        """,
        name="project/ranker.py",
    )
    program = """
        import argparse, torch
        from transformers import BertConfig
        from project import ranker, sizes

        parser = argparse.ArgumentParser()
        parser.add_argument("--layers", type=int)
        config = BertConfig(vocab_size=50, hidden_size=sizes.WIDTH, num_attention_heads=2, intermediate_size=32,
                            num_hidden_layers=parser.parse_args().layers)
        model = torch.compile(ranker.Ranker(config), fullgraph=True)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for ids in torch.utils.data.DataLoader(torch.randint(50, (8, 6)), batch_size=4):
            model(ids).backward()
            optimizer.step()
    """
    result = triage(tmp_path, [*write_program(tmp_path, program), "--layers", "2"])
    assert result.verdict == ("unsupported_python", "compiler", "forward")
    assert result.failure["user_line"]["file"].endswith("project/buckets.py")
    assert imports(result.code()) == {"torch", "bisect"} and result.statements() <= 25


def test_a_program_that_destroys_its_own_files_loses_nothing_to_the_trials(tmp_path):
    write_program(
        tmp_path,
        """
        import os, pathlib, shutil

        def rotate():
            runs = pathlib.Path(HERE, "runs.txt")
            runs.write_text(runs.read_text() + "x")
            os.remove(sorted(pathlib.Path(HERE, "queue").iterdir())[0])
            os.remove(sorted(pathlib.Path("queue").iterdir())[0])
            shutil.copy("runs.txt", "weights.bin")
        """,
        f"HERE = {str(tmp_path)!r}",
        name="files.py",
    )
    program = """
        import torch
        from files import rotate

        rotate()
        weight = torch.ones(3, requires_grad=True)
        prediction = torch.compile(lambda w: w * 2, backend="eager")(weight)
        error = (prediction.detach() - 1).abs()
        error.sum().backward()
    """
    command = write_program(tmp_path, program)
    (tmp_path / "runs.txt").write_text("")
    for job in range(400):
        write_program(tmp_path, str(job), name=f"queue/{job:03}")

    result = triage(tmp_path, command)
    assert result.failure["repro"]["form"] == "program" and result.failure["reduction"]["trials"] > 5
    assert (tmp_path / "runs.txt").read_text() == (tmp_path / "weights.bin").read_text() == "x"
    assert sorted(file.read_text() for file in (tmp_path / "queue").iterdir()) == sorted(map(str, range(2, 400)))

    assert result.verdict == ("missing_grad_fn", "user", "backward")
    assert result.failure["cause"]["kind"] == "detach" and result.failure["cause"]["line"]["line"] == 8
    assert ".detach()" in result.code() and "requires_grad=True" in result.code() and "rotate" not in result.code()


def test_the_rank_that_fails_gives_a_repro_for_one_process(tmp_path):
    program = """
        import torch, torch.distributed as dist

        class Model(torch.nn.Linear):
            def forward(self, x, short):
                return super().forward(x).to(torch.result_type(x, x) if short else x.dtype)

        dist.init_process_group("gloo")
        model = torch.nn.parallel.DistributedDataParallel(Model(4, 4))
        model.module.compile(backend="eager", fullgraph=True)
        model(torch.ones(4), dist.get_rank() == 1).sum().backward()
    """
    launcher = [PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
    result = triage(tmp_path, [*launcher, write_program(tmp_path, program)[1]], GLOO_SOCKET_IFNAME="lo")
    assert result.verdict == ("non_tensor_op", "compiler", "forward")
    assert result.failure["rank"] == 1 and len(result.report["failures"]) == 1
    assert "dist" not in result.code()
