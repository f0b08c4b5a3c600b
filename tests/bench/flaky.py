"""Counts how often a failure that shows one run in three ends as a verified repro of one op."""

import argparse
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))

from harness import PLANTED, triage, write_program
from test_deaths import FLAKY

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seeds", type=int, default=10)
seeds = parser.parse_args().seeds
minimized = 0
with tempfile.TemporaryDirectory() as root:
    for seed in range(seeds):
        folder = Path(root, str(seed))
        failure = triage(folder, write_program(folder, PLANTED, f"seed = {seed}", FLAKY), "--attempts", "40").failure
        repro = failure["repro"] or {}
        minimized += bool(repro.get("verified")) and repro["ops"] == ["erf"]
        print(seed, repro.get("ops"), repro.get("verified"), failure["flaky"], flush=True)
print(f"minimized {minimized} of {seeds}")
