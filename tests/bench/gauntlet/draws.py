"""Draws a program and its fault from a seed, and tells whether a run shows that fault."""

import json
import random
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import programs

# Each with its weight.
FAULTS = {"none": 3, "error": 5, "crash": 3, "wrong": 5, "refusal": 2}
EFFECTS = {"error": ("pass_error", "lowering_error"), "crash": ("crash", "abort"), "wrong": ("wrong",)}
MESSAGES = {"pass_error": "the pattern has no replacement", "lowering_error": "no kernel takes these operands"}
CLASSES = {
    "error": {"inductor_error"},
    "crash": {"runtime_crash", "codegen_segfault"},
    "wrong": {"wrong_result"},
    "refusal": {"unsupported_python", "export_error"},
}


@dataclass(frozen=True)
class Draw:
    family: str
    way: str
    fault: str
    # The planted effect, or the construct that is refused.
    effect: str
    backward: bool
    # The program compares its results itself. Otherwise torchtriage is asked to.
    asserts: bool
    seed: int

    def __str__(self):
        return f"{self.family} {self.way} {self.effect or 'healthy'}{' in backward' * self.backward}"

    @property
    def options(self):
        return [] if self.asserts else ["--check-results"]

    def write(self, folder, device):
        """Returns the folder that goes on PYTHONPATH."""
        refusal = self.effect if self.fault == "refusal" else None
        text = programs.program_text(self.family, self.way, device, self.asserts, refusal, self.seed)
        (folder / "project").mkdir(parents=True)
        (folder / "project/train.py").write_text(text)
        site = folder / "site-packages"
        site.mkdir()
        if self.fault in EFFECTS:
            shutil.copy(Path(__file__).with_name("planted.py"), site / "sitecustomize.py")
            fault = {"effect": self.effect, "backward": self.backward, "seed": self.seed}
            (site / "fault.json").write_text(json.dumps(fault))
        return site

    def shows_in_program(self, status, output):
        errors = [float(error) for error in re.findall(r"^relative error (\S+)", output, re.MULTILINE)]
        if self.fault == "none":
            return status == 0 and max(errors) < programs.tolerance(self.way) / 5
        if self.fault == "wrong":
            return max(errors, default=0) >= programs.tolerance(self.way)
        return self.shows(status, output) and (self.fault != "refusal" or ", in inspect" in output)

    def shows(self, status, output):
        if self.fault == "crash":
            return status == (-6 if self.effect == "abort" else -11)
        words = {"wrong": "AssertionError", "refusal": "torch._dynamo.exc."}.get(self.fault) or MESSAGES[self.effect]
        return status == 1 and words in output

    def is_the_cause_of(self, repro, witnessed):
        """`witnessed` says that the planted rule matched an op while the repro ran."""
        return bool(re.search(programs.REFUSALS[self.effect][1], repro)) if self.fault == "refusal" else witnessed


def draw(seed, index, attempt, device):
    """The kind of fault does not depend on the attempt, so drawing again does not favour the kinds that show easily."""
    fault = random.Random(f"{seed} {index}").choices(list(FAULTS), list(FAULTS.values()))[0]
    pick = random.Random(f"{seed} {index} {attempt}")
    features = [name for name, feature in programs.FEATURES.items() if device != "cpu" or not feature.needs_gpu]
    # A compiled optimizer leaves the model, and so a construct in it, uncompiled.
    ways = [way for way in programs.WAYS if (way, fault) != ("optimizer", "refusal")]
    way = pick.choice(pick.choice([ways, features]))
    effect = pick.choice(EFFECTS.get(fault) or (sorted(programs.REFUSALS) if fault == "refusal" else [""]))
    backward = fault in EFFECTS and programs.trains(way) and pick.random() < 0.5
    asserts = fault not in ("none", "wrong") or pick.random() < 0.5
    return Draw(pick.choice(programs.FAMILIES), way, fault, effect, backward, asserts, pick.randrange(10**6))
