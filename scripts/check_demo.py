"""Usage: check_demo.py STATUS OUT. Succeeds if the demo found the sample's failure and verified a repro of it."""

import json
import sys
from pathlib import Path

FAILURE_FOUND = 1


def main(status: int, out: Path) -> None:
    if status != FAILURE_FOUND:
        sys.exit(f"The demo went wrong: torchtriage exited with {status}, where {FAILURE_FOUND} was expected.")
    report = out / "report.json"
    repro = json.loads(report.read_text())["failures"][0].get("repro") or {}
    if not repro.get("verified"):
        sys.exit(f"The demo went wrong: there is no verified repro. {report} says why.")


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
