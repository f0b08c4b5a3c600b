"""Times a failing program by itself, under torchtriage, and under PyTorch's minifier. Prints Markdown tables."""

import argparse
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import zlib
from collections import Counter, defaultdict
from pathlib import Path

from measure import MEGABYTE, bytes_in, measure

HERE = Path(__file__).resolve().parent
TOOL = os.environ.get("TORCHTRIAGE", HERE.parents[1] / "build/bin/torchtriage")
CASES = ["decoder compile_error", "decoder accuracy", "decoder runtime_error"]
STEPS = ("target", "worker", "rerun", "search", "verify", "gpu", "draft")


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))


def errors(run):
    """The exceptions that it names, but for wrappers. The minifier has one of its own for a failed comparison."""
    output = run.output.replace("AccuracyError", "AssertionError")
    # Dynamo's own exceptions, such as Unsupported, are known by their module.
    names = {*re.findall(r"\b(\w+Error)[:\n]", output), *re.findall(r"\.exc\.(\w+)[:\n]", output)}
    return names - {"InductorError", "BackendCompilerFailed"} or names


def judge(python, repro, plain):
    """Its lines, and whether it fails in the program's way when it is all that was sent."""
    if not repro or not repro.exists():
        return "", "no repro"
    with tempfile.TemporaryDirectory() as alone:
        run = measure([python, shutil.copy(repro, alone)], alone, cap=300)
    same = run.status != 0 and (run.status == plain.status if plain.status < 0 else bool(errors(run) & errors(plain)))
    return len([line for line in repro.read_text().splitlines() if line.strip()]), "yes" if same else "no"


def with_minifier(command, folder, case, cap, options):
    level = "4" if "accuracy" in case else "2"
    first = measure(command, folder, TORCHDYNAMO_REPRO_AFTER="aot", TORCHDYNAMO_REPRO_LEVEL=level)
    launcher = next(folder.rglob("minifier_launcher.py"), None)
    if not launcher:
        return first, "", None
    search = measure([command[0], launcher, "minify", *options], launcher.parent, cap)
    search.seconds, search.megabytes = first.seconds + search.seconds, max(first.megabytes, search.megabytes)
    trials = sum(search.output.count(verdict) for verdict in ("SUCCESS: Went from", "FAIL: "))
    return search, trials, launcher.with_name("repro.py")


def median_of(runs):
    """The run itself and not a number, so that the figures of one row belong together."""
    return sorted(runs, key=lambda run: run.seconds)[len(runs) // 2]


def read_case(case, python):
    """The options that torchtriage needs for it, and its command."""
    options, _, program = case.rpartition(" -- ")
    words = shlex.split(program)
    if words[0].endswith(".py"):
        words.insert(0, python)
    elif not os.path.isabs(words[0]):
        words[:0] = python, HERE / "faulty.py"
    return shlex.split(options), words


def compare(case, args, root, passes, multiples):
    needs, command = read_case(case, args.python)
    plains, triaged = [], defaultdict(dict)
    # In turns, so that a slow minute of the machine does not fall on one side.
    for repeat in range(args.repeats):
        plains.append(measure(command, root))
        for jobs in args.jobs or [None]:
            out, options = root / f"out-{jobs}-{repeat}", ("--jobs", jobs) if jobs else ()
            run = [TOOL, "run", "--no-cpp", *needs, *options, "--out", out, "--", *command]
            triaged[options][out] = measure(run, root)
    plain = median_of(plains)

    def result(who, run, *rest):
        seconds = f"{'over ' if run.capped else ''}{run.seconds:.1f}"
        multiples[who].append(run.seconds / plain.seconds)
        row(case, who, seconds, f"{run.seconds / plain.seconds:.2f}", run.megabytes, *rest)

    result("by itself", plain, "", "", "fails" if plain.status else "passes")
    details = []
    for options, runs in triaged.items():
        ours = median_of(runs.values())
        out = next(out for out, run in runs.items() if run is ours)
        report = json.loads((out / "report.json").read_text())
        failure = next(iter(report["failures"]), {})
        reduction, repro = failure.get("reduction") or {}, failure.get("repro") and out / failure["repro"]["python"]
        size = judge(command[0], repro, plain) if failure else ("", "")
        if repro and not failure["repro"]["verified"]:
            size = size[0], "unverified"
        result(" ".join(["torchtriage", *options]), ours, reduction.get("trials", ""), *size)
        for name, counts in reduction.get("passes", {}).items():
            passes[name].update(counts)
        steps = [f"{report['steps'].get(step, 0):.1f}" for step in STEPS]
        ops = f"{reduction['ops_after']} of {reduction['ops_before']}" if reduction else ""
        checksum = f"{zlib.crc32(repro.read_bytes()):08x}" if repro else ""
        details.append([" ".join([case, *options]), *steps, ops, f"{bytes_in(out) / MEGABYTE:.3f}", checksum])

    for options in ([], ["--no-isolate"]) if args.minifier_cap else ():
        folder = Path(tempfile.mkdtemp(dir=root))
        run, trials, repro = with_minifier(command, folder, case, args.minifier_cap, options)
        result(" ".join(["minifier", *options]), run, trials, *judge(command[0], repro, plain))
    return details


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="arguments of faulty.py, or a script with its own")
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--jobs", nargs="+", help="run torchtriage once with each")
    parser.add_argument("--repeats", type=int, default=3, help="runs to take the median of; the minifier gets one")
    parser.add_argument("--minifier-cap", type=float, default=600, help="seconds for each search; 0 leaves it out")
    args = parser.parse_args()
    # So that nobody pays for the precompiled headers, or for reading PyTorch from the disk.
    device = "cuda" if all("cuda" in case for case in args.cases) else "cpu"
    warm_up = f"import torch; torch.compile(lambda x: x + 1)(torch.ones(9, device='{device}'))"
    subprocess.run([args.python, "-c", warm_up], check=True)

    heading("Case", "Run", "Seconds", "Multiple", "Peak MB", "Trials", "Lines", "Reproduces")
    details, passes, multiples = [], defaultdict(Counter), defaultdict(list)
    for case in args.cases:
        with tempfile.TemporaryDirectory() as root:
            details += compare(case, args, Path(root), passes, multiples)
    heading("Over all cases", "Median multiple", "Worst multiple")
    for who, figures in list(multiples.items())[1:]:
        row(who, f"{statistics.median(figures):.2f}", f"{max(figures):.2f}")
    heading("Seconds by step", *STEPS, "Ops", "MB left", "Repro's CRC")
    for cells in details:
        row(*cells)
    heading("Pass, over all cases", "Seconds", "Trials", "Gains")
    for name, counts in sorted(passes.items(), key=lambda entry: -entry[1]["seconds"]):
        row(name, f"{counts['seconds']:.1f}", counts["trials"], counts["gains"])


if __name__ == "__main__":
    main()
