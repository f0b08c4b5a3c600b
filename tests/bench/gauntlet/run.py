"""Runs torchtriage on programs and faults that a seed draws, and fails if it is below its targets."""

import argparse
import ast
import concurrent.futures
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from draws import CLASSES, Draw, draw

SHORT, SHORT_SHARE, ATTEMPTS = 15, 0.95, 8
TOOL = os.environ.get("TORCHTRIAGE", str(Path(__file__).resolve().parents[3] / "build/bin/torchtriage"))


@dataclass
class Result:
    draw: Draw
    redrawn: int
    multiple: float = 0
    right: bool = False
    trials: int = 0
    # Of a repro that was seen to fail by itself, for the planted cause.
    statements: int = 0
    remark: str = ""

    @property
    def is_short(self):
        return 0 < self.statements <= SHORT


def run(command, folder, site, **variables):
    """From cold caches. Returns the status, the output and the seconds."""
    with tempfile.TemporaryDirectory() as cache:
        path = os.pathsep.join(filter(None, (str(site), os.environ.get("PYTHONPATH"))))
        caches = {"TORCHINDUCTOR_CACHE_DIR": cache, "TRITON_CACHE_DIR": cache + "/triton"}
        # A pool of compile workers for each of several programs would only take the cores from the others.
        environment = {**os.environ, "PYTHONPATH": path, "TORCHINDUCTOR_COMPILE_THREADS": "1", **caches, **variables}
        began = time.monotonic()
        done = subprocess.run(
            list(map(str, command)),
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    return done.returncode, done.stdout.decode(errors="replace"), time.monotonic() - began


def judge_repro(result, repro, folder, site):
    (folder / "alone").mkdir()
    shutil.copy(repro, folder / "alone/repro.py")
    witness, code = folder / "witness", ast.unparse(ast.parse(repro.read_text()))
    status, output, _ = run([sys.executable, "repro.py"], folder / "alone", site, GAUNTLET_WITNESS=str(witness))
    if not result.draw.shows(status, output):
        result.remark = f"the repro does not show the fault (status {status})"
    elif not result.draw.is_the_cause_of(code, witness.exists()):
        result.remark = "the repro lacks the planted cause"
    else:
        result.statements = sum(map(bool, code.splitlines()))


def judge(result, status, folder, site):
    report = folder / "out/report.json"
    failures = json.loads(report.read_text())["failures"] if report.exists() else []
    if result.draw.fault == "none":
        result.right = status == 0 and not failures
    elif failures:
        first = failures[0]
        result.right = status == 1 and first["blame"] == "compiler" and first["class"] in CLASSES[result.draw.fault]
        result.trials = (first["reduction"] or {}).get("trials", 0)
        if first["repro"] and first["repro"]["verified"]:
            judge_repro(result, folder / "out" / first["repro"]["python"], folder, site)
        else:
            result.remark = f"no verified repro: {(first['no_repro'] or {}).get('reason')}"
    if not result.right:
        found = ", ".join(f"{failure['class']} blamed on {failure['blame']}" for failure in failures)
        result.remark = f"WRONG VERDICT: status {status}, {found or 'no failure'}. {result.remark}"


def play(index, options, root):
    """A draw whose plain run does not show its fault, or shows another, is replaced before torchtriage sees it."""
    folder = root / f"{index:03}"
    for attempt in range(ATTEMPTS):
        drawn = draw(options.seed, index, attempt, options.device)
        shutil.rmtree(folder, ignore_errors=True)
        site = drawn.write(folder, options.device)
        status, output, plain = run([sys.executable, "train.py"], folder / "project", site)
        if drawn.shows_in_program(status, output):
            break
        (root / f"{index:03}-replaced-{attempt}.log").write_text(f"{drawn}\n{output}")
    else:
        raise SystemExit(f"none of {ATTEMPTS} draws for program {index} runs as drawn. The last one printed:\n{output}")
    command = [TOOL, "run", "--no-cpp", "--out", folder / "out", "--jobs", options.jobs, *drawn.options]
    status, output, seconds = run([*command, "--", sys.executable, "train.py"], folder / "project", site)
    (folder / "said.log").write_text(output)
    result = Result(drawn, attempt, seconds / plain)
    judge(result, status, folder, site)
    rule = (site / "rule.json").read_text() if (site / "rule.json").exists() else ""
    size = f"{result.statements} statements, {result.trials} trials, " if result.statements else ""
    print(f"{index:3} {drawn} {rule}: {size}{seconds:.0f} s, {result.multiple:.1f}x. {result.remark}", flush=True)
    return result


def summarize(results):
    """Returns whether the targets are met."""
    faulty = [result for result in results if result.draw.fault != "none"]
    healthy = [result for result in results if result.draw.fault == "none"]
    right, short = sum(result.right for result in results), sum(result.is_short for result in faulty)
    print(f"right verdicts   {right} of {len(results)}")
    print(f"verified repros  {sum(result.statements > 0 for result in faulty)} of {len(faulty)}")
    print(f"short repros     {short} of {len(faulty)} (at most {SHORT} statements)")
    print(f"false alarms     {sum(not result.right for result in healthy)} of {len(healthy)}")
    print(f"replaced draws   {sum(result.redrawn for result in results)}")
    if faulty:
        print(f"median trials    {statistics.median(result.trials for result in faulty):.0f}")
        print(f"median multiple  {statistics.median(result.multiple for result in faulty):.1f} of the plain run")
        print(f"worst multiple   {max(result.multiple for result in faulty):.1f}")
    return right == len(results) and short >= SHORT_SHARE * len(faulty)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, required=True)
    parser.add_argument("--count", type=int, required=True)
    parser.add_argument("--only", type=int, nargs="+", help="the numbers of the programs to run")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--side-by-side", type=int, default=1, help="programs at a time")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="for each torchtriage")
    parser.add_argument("--keep", type=Path, help="keep each program and its output under this folder")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, concurrent.futures.ThreadPoolExecutor(options.side_by_side) as pool:
        root = (options.keep or Path(scratch)).resolve()
        results = list(pool.map(lambda index: play(index, options, root), options.only or range(options.count)))
    return 0 if summarize(results) else 1


if __name__ == "__main__":
    sys.exit(main())
