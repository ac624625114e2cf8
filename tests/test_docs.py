"""The manual's commands run as they are written, and its links lead somewhere."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

from butfor._core.api.lending import write_lender

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name(page):
    return str(page.relative_to(ROOT))


def scripts(page):
    """Return the page's blocks in order. Those of one language in a row are one script."""
    runs = groupby(BLOCK.findall(page.read_text("utf-8")), key=lambda block: block[0])
    return [(language, "".join(code for _, code in blocks)) for language, blocks in runs]


def run_shell(code, cli):
    """Plain calls of butfor run in this process, which saves seconds of start-up for each."""
    lines = code.replace("\\\n", " ").splitlines()
    unquoted = re.sub(r'"[^"$`]*"', "", code)
    if all(line.startswith("butfor ") for line in lines) and not re.search("[$`|&;<>*#]", unquoted):
        for line in lines:
            run = cli(*shlex.split(line)[1:])
            assert run.status == 0, f"{line}\n{run.out}\n{run.err}"
    elif shutil.which("bash"):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        shell = ["bash", "-euo", "pipefail", "-c", code]
        subprocess.run(shell, env=os.environ | {"PATH": path}, check=True, timeout=300)
    else:
        pytest.skip("needs bash")


def run_python(code):
    Path("example.py").write_text(code, "utf-8")
    names = runpy.run_path("example.py")
    for key in [key for key in names if key.startswith("test_")]:
        names[key]()


@pytest.fixture(scope="module")
def lender(tmp_path_factory):
    """The files of `butfor demo --out lender`, which the README says that the examples use."""
    write_lender(folder := tmp_path_factory.mktemp("lender"), seed=0)
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if scripts(page)], ids=name)
def test_the_commands_of_a_page_run(page, lender, cli, small_samples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copytree(lender, "lender")
    for language, code in scripts(page):
        run_shell(code, cli) if language == "sh" else run_python(code)


def anchors(page):
    titles = re.findall(r"^#+ (.+)$", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", title).strip().lower().replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=name)
def test_links_lead_to_files_and_headings(page):
    for file, heading in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        assert not heading or heading in anchors(target), f"{file}#{heading}"


def test_the_readme_leads_to_every_page_and_ci_runs_its_test_command():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if name(page) not in readme] == []
    (command,) = [line for line in readme.splitlines() if "bin/pytest" in line]
    assert command in (ROOT / ".ci" / "run").read_text("utf-8").splitlines()
