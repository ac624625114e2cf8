"""`butfor serve` as a user starts it."""

import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass

import httpx


@dataclass
class Server:
    url: str  # as printed
    process: subprocess.Popen
    api: httpx.Client

    def create(self, kind):
        """Start an investigation, and return its path."""
        created = self.api.post("investigations", json={"kind": kind, "title": "A test"})
        return f"investigations/{created.json()['id']}"

    def start(self, investigation, action, **arguments):
        work = {"action": action, "arguments": arguments}
        return self.api.post(f"{investigation}/jobs", json=work).json()

    def wait(self, job, until=lambda job: job["status"] != "running"):
        while not until(state := self.api.get(f"jobs/{job}").json()):
            assert state["status"] == "running", state["error"]
            time.sleep(0.05)
        return state

    def run(self, investigation, action, **arguments):
        return self.wait(self.start(investigation, action, **arguments))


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
            with httpx.Client(base_url=base, timeout=120, trust_env=False) as api:
                api.get("about").raise_for_status()
                yield Server(printed[0], process, api)
        finally:
            process.send_signal(signal.SIGINT)
