"""Counts how often --check-speed finds a twofold slowdown, and how often it finds one in a healthy model."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import triage, write_program

# Nearly all its time goes into matrix products, so that healthy compiled code is about as fast as eager.
PROGRAM = """
import torch
from torch import nn

def twice(graph, inputs):
    compiled = torch._dynamo.lookup_backend("inductor")(graph, inputs)
    return lambda *arguments: [compiled(*arguments) for _ in range(2)][1]

model = nn.Sequential(nn.LayerNorm(256), nn.Linear(256, 1024), nn.GELU(), nn.Linear(1024, 256))
with torch.no_grad():
    torch.compile(model, backend={backend})(torch.randn({rows}, 256))
"""

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--runs", type=int, default=10)
runs = parser.parse_args().runs
found = alarms = 0
with tempfile.TemporaryDirectory() as root:
    for run in range(runs):
        for name, backend in (("slow", "twice"), ("healthy", '"inductor"')):
            folder = Path(root, f"{name}{run}")
            # Calls of several lengths, since a busy machine interrupts those most that just outlast its time slice.
            command = write_program(folder, PROGRAM.format(backend=backend, rows=256 + 48 * run))
            result = triage(folder, command, "--check-speed", "--no-minimize")
            failures = result.report["failures"]
            print(name, result.process.returncode, *(failure["message"] for failure in failures), flush=True)
            if name == "healthy":
                alarms += result.process.returncode != 0
            elif [failure["class"] for failure in failures] == ["slowdown"]:
                found += 1
print(f"found {found} of {runs}; false alarms {alarms} of {runs}")
sys.exit(found < runs or alarms > 0)
