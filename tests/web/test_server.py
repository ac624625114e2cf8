"""The server, without a browser: its guards, its runs and its memory."""

import http.client
import pickle
import socket

import httpx
import psutil
import pytest

from butfor._core.web.workspace import MAX_UPLOAD_BYTES
from tests.web.serving import assert_verifies, serving

TABLE = "sex,income\n" + "".join(f"{sex},{n}\n" for sex in ("f", "m") for n in range(20))


@pytest.fixture(scope="module")
def lender(server):
    """An investigation with the sample files, and the form that audits them."""
    investigation = server.create("audit")
    return investigation, investigation.sample()


def test_it_listens_on_the_loopback_address_only(server):
    sockets = psutil.Process(server.process.pid).net_connections()
    assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}


def test_it_needs_the_token_and_its_own_host_and_origin(server):
    root, token = server.url.split("/?token=")

    def status(url, **headers):
        return httpx.get(url, headers=headers, trust_env=False).status_code

    assert status(server.url) == status(f"{root}/{token}/static/app.js", origin=root) == 200
    for path in ("/", "/?token=é", "/wrong/api/about", "/api/about", f"/x/?token={token}"):
        assert status(root + path) == 403
    assert status(server.url, host="other.example") == 403
    assert status(server.url, origin="http://other.example") == 403
    assert server.api.post("investigations", headers={"origin": "null"}).status_code == 403


@pytest.mark.parametrize(
    "name", ["..%2Fout.csv", "a%2F..%2Fb", "%2Fa", "..%5Cout.csv", "cmd:true", ".hidden", "a%00"]
)
def test_an_upload_cannot_name_another_place(server, name):
    refused = server.api.put(f"{server.create('audit').path}/files/{name}", content="x")
    assert "cannot be a file's name" in refused.json()["message"]


def test_an_action_reads_only_the_investigations_own_files(lender, tmp_path):
    investigation, form = lender
    (outside := tmp_path / "outside.csv").write_text(TABLE)
    for change in ({"data": str(outside)}, {"model": "cmd:true"}, {"trust": True}):
        for refusal in (
            investigation.start("audit", form | change),
            investigation.call("describe", **{"model": form["model"]} | change),
        ):
            said = refusal["message"]
            assert "cannot be a file's name" in said or "unknown key" in said
    assert "There is no action" in investigation.call("audit", **form)["message"]


@pytest.mark.parametrize("how", ["subject", "include", "log"])
def test_a_case_cannot_reach_outside_the_workspace(server, tmp_path, how):
    (outside := tmp_path / "outside.c").write_text("int f(int x) { return x; } secret_word\n")
    source = f'#include "{outside}"\n' if how == "include" else "int f(int x) { return x; }\n"
    case = f'subject = "{outside if how == "subject" else "f.c"}"\nentry = "f"\n'
    case += f'log = "{outside}"\nrow = 1\n' if how == "log" else ""
    investigation = server.create("ask").upload({"f.c": source, "case.toml": case})
    form = {"files": ["f.c", "case.toml"], "subject": "case.toml"}
    said = investigation.call("open", form=form)["message"]
    assert ("outside.c" in said, "secret_word" in said) == (True, False)


def test_an_upload_past_the_limit_is_refused_before_it_is_read(server):
    url = server.api.base_url.join(f"{server.create('audit').path}/files/big.csv")
    connection = http.client.HTTPConnection(url.host, url.port, timeout=30)
    connection.request("PUT", url.path, headers={"Content-Length": MAX_UPLOAD_BYTES + 1})
    response = connection.getresponse()
    assert (response.status, b"1,024 MB" in response.read()) == (413, True)
    connection.close()


def test_half_a_character_in_a_title_or_a_draft_does_no_harm(server):
    path, headers = server.create("audit").path, {"Content-Type": "application/json"}
    server.api.patch(path, content='{"title": "a\\ud83d"}', headers=headers)
    draft = '{"state": {"\\ud83d": NaN}, "version": 1}'
    server.api.post(f"{path}/draft", content=draft, headers=headers)
    saved = server.api.get(path).json()
    assert (saved["title"], saved["state"]) == ("a?", {"?": None})


def test_uploaded_code_runs_only_with_trust_and_never_meets_another_upload(server, tmp_path):
    mark = tmp_path / "ran"
    source = f"open({str(mark)!r}, 'w')\ndef predict(people): return people.sex == 'm'\n"

    def describe(server, name, content):
        # An upload named for a library must not be imported in its place, either.
        files = {name: content, "t.csv": TABLE, "joblib.py": "raise SystemExit"}
        return server.create("audit").upload(files).call("describe", model=name, data="t.csv")

    assert "--trust" in describe(server, "rule.py", source)["message"]
    assert "--trust" in describe(server, "model.pkl", pickle.dumps(len))["message"]
    form = {"files": ["rule.py"], "subject": "rule.py", "entry": "predict"}
    questioning = server.create("ask").upload({"rule.py": source})
    assert "--trust" in questioning.call("open", form=form)["message"]
    assert not mark.exists()

    rule = "import limits\ndef grade(age: int, state: str):\n"
    rule += "    return '1' if age > limits.AGE and state != 'NY' else '0'\n"
    inputs = {"age": {"value": "30"}, "state": {"value": "Texas"}}
    form = {"files": ["rule.py", "limits.py"], "subject": "rule.py", "entry": "grade"}
    form["question"] = {"kind": "did", "expected": "1", "reading": "text", "inputs": inputs}
    with serving(tmp_path / "trusting", "--trust") as trusting:
        assert "domain" in describe(trusting, "rule.py", source)
        questioning = trusting.create("ask")
        for age, answer in ((20, "1 yes"), (40, "1 no")):
            questioning.upload({"rule.py": rule, "limits.py": f"AGE = {age}\n"})
            run = questioning.run("ask", form)
            assert answer in str(run["result"]), run["error"]
        assert_verifies(questioning.download(1, tmp_path), trusting.workspace, trust=True)
        joined = trusting.api.get(f"{questioning.path}/transcript.toml?run=1&run=2").json()
        assert "different programs, or versions" in joined["message"]
        questioning.upload({"case.toml": 'subject = "cmd:true"'})
        named = questioning.call("open", form={"files": ["case.toml"], "subject": "case.toml"})
        assert "names a service or a command" in named["message"]
    assert mark.exists()


def test_a_program_has_all_its_files_and_values_are_read_by_their_types(server, tmp_path):
    files = {
        "main.c": '#include "big.h"\nint f(long n, char code[4]) { return big(n) + *code; }',
        "lib/big.c": "int big(long n) { return n == 9007199254740993; }",
        "lib/big.h": "int big(long n);",
    }
    investigation = server.create("ask").upload(files)

    def form(expected="66", **number):
        inputs = {"n": number, "code": {"value": "A"}}
        question = {"expected": expected, "inputs": inputs}
        return {"files": list(files), "subject": "main.c", "entry": "f", "question": question}

    for wrong, field, cause in (
        (form(mode="set", listed="20,000"), "input n", "cannot be '20,000'"),
        (form(mode="range", low="5", high="1"), "input n", "empty range"),
        (form(expected=".5", value="1"), "expected", "holds whole numbers"),
    ):
        refusal = investigation.call("read_back", form=wrong)
        assert (refusal["field"], cause in refusal["message"]) == (field, True), refusal
    run = investigation.run("ask", form(mode="set", listed="1; 9007199254740993"))
    assert run["result"]["headline"] == "1 question: 1 yes."
    assert "code is A" in run["result"]["asked"][0]["text"]
    assert_verifies(investigation.download(1, tmp_path), server.workspace, trust=False)


def test_a_cancelled_audit_keeps_its_bounds_and_the_same_request_twice_is_one_run(lender):
    investigation, form = lender
    number = investigation.start("audit", form | {"seconds": "600"})
    assert investigation.start("audit", form | {"seconds": "600"}) == number
    investigation.wait(number, until=lambda run: run.get("history"))
    investigation.api.post(f"{investigation.path}/runs/{number}/cancel")
    run = investigation.wait(number)
    report = investigation.api.get(f"files/{run['outputs']['report.json']}/report.json").json()
    assert run["status"] == "cancelled"
    assert report["interrupted"] and report["rate"]["lower"] <= report["rate"]["upper"]


def test_deleting_an_investigation_removes_the_files_that_no_other_holds(server):
    one = server.create("disparity").upload({"own.csv": "only,mine", "both.csv": "we,share"})
    server.create("disparity").upload({"copy.csv": "we,share"})
    server.api.delete(one.path)
    assert server.api.get(one.path).status_code == 404
    kept = [(server.workspace / "contents" / digest).exists() for digest in one.files.values()]
    assert kept == [False, True]


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = cli("serve", "--port", taken.getsockname()[1])
    assert (run.status, "Port 0 takes a free one" in run.err) == (2, True)
