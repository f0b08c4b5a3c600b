"""Measures --check-results both ways, on library models in float32 and bfloat16: the planted faults that it misses,
and its alarms for healthy models. Exits with 1 on an alarm, or if a fault of 10% or more is missed."""

import argparse
import itertools
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from models import FAULTS, NAMES

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from harness import PYTHON, triage  # noqa: E402

MUST_FIND = 0.1

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=NAMES)
parser.add_argument("--precisions", nargs="+", default=["float32", "bfloat16"])
parser.add_argument("--states", nargs="+", default=["faulty", "healthy"])
parser.add_argument("--device", default="cpu")
parser.add_argument("--seed", default="0", help="chooses the weights, and the layers that the faults are in")
parser.add_argument("--jobs", type=int, default=1)
parser.add_argument("--keep", type=Path, help="keep the output folders here")
args = parser.parse_args()


def check(case):
    """Returns the numbers of false alarms, of misses that count, and of runs that broke."""
    name, precision, state = case
    folder = root / "-".join(case)
    folder.mkdir(parents=True)
    command = [PYTHON, HERE / "models.py", name, precision, args.device, state, args.seed]
    result = triage(folder, command, "--check-results", "--no-minimize", TORCHINDUCTOR_COMPILE_THREADS="1")
    report = result.report
    found = {Path(one["user_line"]["file"]).name for one in report["failures"] if one["difference"]}
    broke = report["target"]["exit_code"] != 0 or bool(report["incomplete"])
    missed = [(phase, size) for phase, size in FAULTS if state == "faulty" and f"{phase} {size}" not in found]
    if state == "healthy":
        said = f"false alarms: {', '.join(sorted(found)) or 'none'}"
    else:
        said = f"misses: {', '.join(f'{phase} {size:.0%}' for phase, size in missed) or 'none'}"
    sites = [line for line in result.process.stdout.splitlines() if line.startswith("sites:")]
    calls = "{checked} of {calls} calls checked".format(**report["checked"])
    heading = f"{name} {precision} {state}, {report['target']['seconds']:.0f} s, {calls}, {said}{' BROKE' * broke}"
    print(heading, *sites, *report["notes"], sep="\n    ", flush=True)
    return len(found) * (state == "healthy"), sum(size >= MUST_FIND for _, size in missed), broke


with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(args.jobs) as pool:
    root = (args.keep or Path(scratch)).resolve()
    alarms, misses, broken = map(
        sum, zip(*pool.map(check, itertools.product(args.names, args.precisions, args.states)))
    )
print(f"false alarms {alarms}, misses of {MUST_FIND:.0%} or more {misses}, runs that broke {broken}")
sys.exit(bool(alarms or misses or broken))
