"""Nothing that a case file names runs outside the sandbox unless the user says so."""

import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import butfor
from tests.programs.subjects import question, write

SCHEMA = 'features = [{ name = "age", type = "integer", min = 0, max = 9 }]'
ASKED = '[facts]\nage = 3\n[[questions]]\nkind = "did"\noutcome = "result"'
RULE = """
    import pathlib
    pathlib.Path(__file__).with_name("ran").touch()

    def f(age: int):
        return age > 2

    class ActionContext:
        def f(self, age: int):
            return age > 2
"""


def case_naming(folder, keys):
    write(folder, "rule.py", RULE)
    write(folder, "s.toml", SCHEMA)
    return write(folder, "case.toml", f"{keys}\n{ASKED}")


@pytest.mark.parametrize(
    "keys",
    [
        'subject = "rule.py"\nentry = "f"',
        'subject = "rule.py"\nentry = "f"\nschema = "s.toml"',
        'subject = "rule.py:f"\nschema = "s.toml"',
        'subject = "rule.py:ActionContext.f"\nschema = "s.toml"',
    ],
)
def test_python_that_a_case_names_needs_trust(tmp_path, cli, keys):
    path = case_naming(tmp_path, keys)
    for run in (cli("ask", path), cli("ask", tmp_path)):
        assert run.status == 2 and "--trust" in run.err
    with pytest.raises(butfor.InputError, match="trust"):
        butfor.ask(path, question("did", "result"))
    assert not (tmp_path / "ran").exists()
    assert cli("ask", path, "--trust").status == 0
    assert (tmp_path / "ran").exists()


def test_a_command_that_a_case_names_needs_trust(tmp_path, cli):
    subject = f"cmd:{sys.executable} {tmp_path / 'rule.py'}"
    path = case_naming(tmp_path, f"subject = '{subject}'\nschema = 's.toml'")
    assert "--trust" in cli("ask", path).err
    assert not (tmp_path / "ran").exists()
    cli("ask", path, "--trust")
    assert (tmp_path / "ran").exists()


def test_a_url_that_a_case_names_is_not_called_without_trust(tmp_path, cli):
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            requests.append(self.path)
            self.send_error(400)

        do_GET = do_POST

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/invocations"
        path = case_naming(tmp_path, f'subject = "{url}"\nschema = "s.toml"')
        refused, before = cli("ask", path), len(requests)
        cli("ask", path, "--trust")
        server.shutdown()
    assert (refused.status, "--trust" in refused.err, before) == (2, True, 0)
    assert requests


def test_a_subject_that_the_caller_names_needs_no_trust(tmp_path):
    path = write(tmp_path, "rule.py", RULE)
    asked = {"questions": question("did", "result"), "entry": "f", "facts": {"age": 3}}
    assert butfor.ask(path, **asked).answers[0].answer == "yes"
    with pytest.raises(butfor.InputError, match="outside the sandbox"):
        butfor.ask(path, **asked, untrusted=True)
