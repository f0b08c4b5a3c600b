"""The folders that release b14eb89 left still work. tests/golden/README.md says how they were made."""

import json
import shutil
import subprocess
from pathlib import Path

from harness import PYTHON, ROOT, Triage, tool


def filled_in(project):
    shutil.copytree(ROOT / "tests/golden", project)
    site = subprocess.check_output([PYTHON, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"], text=True)
    paths = {"@PROJECT@": project, "@PYTHON@": PYTHON, "@BIN@": Path(PYTHON).parent, "@SITE@": site.strip()}
    for file in filter(Path.is_file, project.rglob("*")):
        content = file.read_bytes()
        for placeholder, path in paths.items():
            content = content.replace(placeholder.encode(), str(path).encode())
        file.write_bytes(content)
    return project


def test_the_unfinished_folder_resumes_and_the_finished_one_verifies(tmp_path):
    project = filled_in(tmp_path / "project")
    finished = json.loads((project / "batch/jobs/001/report.json").read_text())["failures"][0]

    resumed = Triage(tool("resume", "unfinished", "--no-cpp", "--jobs", 1, folder=project), project / "unfinished")
    assert "torch.erf(" in resumed.code() and ".sin()" not in resumed.code()
    assert (resumed.failure["fingerprint"], resumed.failure["unfinished"]) == (finished["fingerprint"], None)

    done = tool("verify", "batch/jobs/001", "--json", folder=project)
    (repro,) = json.loads(done.stdout)["repros"]
    assert (repro["fingerprint"], repro["releases"][0]["outcome"]) == (finished["fingerprint"], "fails")
    assert tool("resume", "batch", "--known", "known.json", folder=project).returncode == 0
