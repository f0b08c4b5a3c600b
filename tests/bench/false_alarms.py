"""Runs --check-results on healthy models, in float32 and under bfloat16 autocast. Exits with 1 on an alarm."""

import argparse
import itertools
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from models import NAMES

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from harness import PYTHON, triage  # noqa: E402

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("names", nargs="*", default=NAMES)
parser.add_argument("--device", default="cpu")
parser.add_argument("--jobs", type=int, default=1)
args = parser.parse_args()


def check(case):
    folder = Path(root, "-".join(case))
    folder.mkdir()
    result = triage(folder, [PYTHON, HERE / "models.py", *case, args.device], "--check-results", "--budget", "0.1")
    report = result.report
    found = [(failure["class"], failure["message"], failure["difference"]) for failure in report["failures"]]
    print(*case, f"{report['target']['seconds']:.0f} s:", found or "no alarm", *report["notes"], flush=True)
    return bool(found)


with tempfile.TemporaryDirectory() as root, ThreadPoolExecutor(args.jobs) as pool:
    sys.exit(any(list(pool.map(check, itertools.product(args.names, ["float32", "bfloat16"])))))
