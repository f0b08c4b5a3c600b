"""Times a training step of a small decoder: plain, with each call checked, and with a sample of them checked. The
smaller the model, the more of a check's time goes into launching kernels. Exits with 1 above the targets."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "e2e"))

from harness import PYTHON, triage

SETTLING = 32
# Each with its steps, and the most plain steps that one may cost on average. The gaps between samples grow for the
# first two thousand steps, so a sampled job has only settled after those.
MODES = {"--check-results": (300, 6), "--check-results=sampled": (6000, 1.2)}


def train(steps, device):
    import torch
    import transformers

    sizes = {"hidden_size": 512, "intermediate_size": 1408, "num_hidden_layers": 4, "num_attention_heads": 8}
    config = transformers.LlamaConfig(vocab_size=4096, use_cache=False, **sizes)
    model = transformers.LlamaForCausalLM(config).to(device)
    compiled, optimizer = torch.compile(model), torch.optim.AdamW(model.parameters(), 1e-4)
    seconds = []
    for _ in range(steps):
        began, tokens = time.perf_counter(), torch.randint(4096, (8, 256), device=device)
        with torch.autocast(device, torch.bfloat16):
            loss = compiled(input_ids=tokens, labels=tokens).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        seconds.append(time.perf_counter() - began)
    print(statistics.mean(seconds[SETTLING:]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--train", type=int, metavar="STEPS", help="be the program that is timed")
    args = parser.parse_args()
    if args.train:
        return train(args.train, args.device)
    command, status = [PYTHON, Path(__file__).resolve(), "--device", args.device, "--train"], 0
    cache = {"TORCHINDUCTOR_CACHE_DIR": os.environ.get("TORCHINDUCTOR_CACHE_DIR") or tempfile.mkdtemp()}
    plain = float(subprocess.check_output([*command, "1000"], env={**os.environ, **cache}).split()[-1])
    print(f"plain: {1000 * plain:.2f} ms")
    for option, (steps, most) in MODES.items():
        with tempfile.TemporaryDirectory() as folder:
            (work := Path(folder, "job")).mkdir()
            result = triage(work, [*command, steps], option, "--no-minimize", **cache)
            step = float((result.out / "output.log").read_text().split()[-1])
            print(
                f"{option}: {1000 * step:.2f} ms, {step / plain:.2f} plain steps, {result.report['checked']}",
                flush=True,
            )
            status |= step / plain > most or result.process.returncode != 0
    return status


if __name__ == "__main__":
    sys.exit(main())
