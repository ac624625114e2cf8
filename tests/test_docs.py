"""The manual's commands run as they are written, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(ROOT))


def scripts(page):
    """Return the page's blocks in order. Its Python blocks in a row share one interpreter."""
    joined = []
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if joined and joined[-1][0] == language:
            joined[-1][1] += code
        else:
            joined.append([language, code])
    return joined


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
@pytest.mark.parametrize("page", [page for page in PAGES if scripts(page)], ids=name)
def test_the_commands_of_a_page_run(page, tmp_path):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in scripts(page):
        runner = ["bash", "-euo", "pipefail"] if language == "sh" else [sys.executable]
        run = subprocess.run(
            [*runner, "-c", code],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert run.returncode == 0, f"{code}\n{run.stdout}\n{run.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_leads_to_every_page_and_ci_runs_its_test_command():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if name(page) not in readme] == []
    (command,) = [line for line in readme.splitlines() if "bin/pytest" in line]
    assert command in (ROOT / ".ci" / "run").read_text("utf-8").splitlines()
