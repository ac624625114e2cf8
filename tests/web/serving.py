"""`butfor serve` as a user starts it."""

import io
import re
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import httpx

import butfor


@dataclass
class Investigation:
    """Does over HTTP what the page does."""

    api: httpx.Client
    path: str
    files: dict = field(default_factory=dict)

    def upload(self, files):
        for name, content in files.items():
            self.files[name] = self.api.put(f"{self.path}/files/{name}", content=content).json()
        return self

    def send(self, route, name, arguments):
        work = {"name": name, "arguments": arguments, "files": self.files}
        return self.api.post(f"{self.path}/{route}", json=work).json()

    def call(self, name, **arguments):
        return self.send("calls", name, arguments)

    def sample(self):
        """Return the form of the kind's sample, with its features as they are described."""
        made = self.call("sample")
        self.files, form = made["files"], made["fields"]
        if "features" in form:
            inputs = {key: form.get(key) for key in ("model", "data", "schema_file", "label")}
            form["features"] |= self.call("describe", **inputs)
        return form

    def start(self, job, form):
        return self.send("runs", job, form)

    def wait(self, number, until=lambda run: run["status"] != "running"):
        assert isinstance(number, int), number
        while not until(run := self.api.get(f"{self.path}/runs/{number}").json()):
            assert run["status"] == "running", run["error"]
            time.sleep(0.2)
        return run

    def run(self, job, form):
        return self.wait(self.start(job, form))

    def download(self, number, folder):
        return unpacked(
            io.BytesIO(self.api.get(f"{self.path}/runs/{number}/folder").content), folder
        )


@dataclass
class Server:
    url: str  # as printed
    process: subprocess.Popen
    api: httpx.Client
    workspace: Path

    def create(self, kind):
        key = self.api.post("investigations", json={"kind": kind, "title": "A test"}).json()
        return Investigation(self.api, f"investigations/{key}")

    def page_of(self, investigation, view=""):
        return f"{self.url}#/{investigation.path.partition('/')[2]}{view}"


def unpacked(archive, folder):
    with zipfile.ZipFile(archive) as files:
        files.extractall(folder)
        return folder / files.namelist()[0].partition("/")[0]


def assert_verifies(folder, workspace, **options):
    """The folder names no place of this machine, and passes from another current folder."""
    for path in folder.rglob("*.*"):
        assert str(workspace).encode() not in path.read_bytes(), path
    result = butfor.verify(folder / "report.json", seconds=60 if options else 1, **options)
    assert result.passed, str(result)


@contextmanager
def serving(workspace, *options):
    command = [sys.executable, "-m", "butfor", "serve", "--port", "0", "--no-browser"]
    command += ["--workspace", workspace, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            printed = re.search(
                r"(http://127\.0\.0\.1:\d+)/\?token=(\S+)", process.stdout.readline()
            )
            base = f"{printed[1]}/{printed[2]}/api/"
            with httpx.Client(base_url=base, timeout=300, trust_env=False) as api:
                api.get("about").raise_for_status()
                yield Server(printed[0], process, api, workspace)
        finally:
            process.send_signal(signal.SIGINT)
