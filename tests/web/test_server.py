"""The server, without a browser: its guards, its jobs and its memory."""

import http.client
import pickle
import socket

import httpx
import psutil
import pytest

from butfor._core.web.workspace import MAX_UPLOAD_BYTES
from tests.web.serving import serving

TABLE = "sex,income\n" + "".join(f"{sex},{n}\n" for sex in ("f", "m") for n in range(20))


@pytest.fixture(scope="module")
def lender(server):
    """An investigation with the sample files, and the arguments that audit them."""
    investigation = server.create("audit")
    files = server.run(investigation, "sample")["result"]
    domain = server.run(investigation, "describe", **files)["result"]["domain"]
    return investigation, {"model": files["model"], "domain": domain, "protected": ["sex"]}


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
    "name", ["..%2Fout.csv", "..%5Cout.csv", "%2E%2E", "cmd:true", ".hidden", "a%00"]
)
def test_an_upload_cannot_name_another_place(server, name):
    investigation = server.create("audit")
    assert server.api.put(f"{investigation}/files/{name}", content="x").status_code in (400, 404)
    assert server.api.get(investigation).json()["files"] == []


def test_an_action_reads_only_the_investigations_own_files(server, lender, tmp_path):
    investigation, asked = lender
    (outside := tmp_path / "outside.csv").write_text(TABLE)
    for change in ({"data": str(outside)}, {"model": "cmd:true"}, {"trust": True}):
        job = server.run(investigation, "audit", **asked | change)
        assert job["status"] == "failed"
        assert "cannot be a file's name" in job["error"] or "unknown key" in job["error"]


@pytest.mark.parametrize("how", ["subject", "include", "log"])
def test_a_case_cannot_reach_outside_the_workspace(server, tmp_path, how):
    (outside := tmp_path / "outside.c").write_text("int f(int x) { return x; } secret_word\n")
    investigation = server.create("ask")
    source = f'#include "{outside}"\n' if how == "include" else "int f(int x) { return x; }\n"
    case = f'subject = "{outside if how == "subject" else "f.c"}"\nentry = "f"\n'
    server.api.put(f"{investigation}/files/f.c", content=source)
    case += f'log = "{outside}"\nrow = 1\n' if how == "log" else ""
    server.api.put(f"{investigation}/files/case.toml", content=case)
    job = server.run(investigation, "open", file="case.toml")
    assert (job["status"], "secret_word" in job["error"]) == ("failed", False)
    assert "outside.c" in job["error"]


def test_an_upload_past_the_limit_is_refused_before_it_is_read(server):
    url = server.api.base_url.join(f"{server.create('audit')}/files/big.csv")
    connection = http.client.HTTPConnection(url.host, url.port, timeout=30)
    connection.request("PUT", url.path, headers={"Content-Length": MAX_UPLOAD_BYTES + 1})
    response = connection.getresponse()
    assert (response.status, b"1,024 MB" in response.read()) == (413, True)
    connection.close()


def test_uploaded_code_runs_only_with_trust(server, tmp_path):
    mark = tmp_path / "ran"
    source = f"open({str(mark)!r}, 'w')\ndef predict(people): return people.sex == 'm'\n"

    def describe(server, name, content):
        investigation = server.create("audit")
        # An upload named for a library must not be imported in its place, either.
        for file, own in {name: content, "t.csv": TABLE, "joblib.py": "raise SystemExit"}.items():
            server.api.put(f"{investigation}/files/{file}", content=own)
        return server.run(investigation, "describe", model=name, data="t.csv")

    assert "--trust" in describe(server, "rule.py", source)["error"]
    assert "--trust" in str(describe(server, "model.pkl", pickle.dumps(len)))
    questioning = server.create("ask")
    server.api.put(f"{questioning}/files/rule.py", content=source)
    assert "--trust" in server.run(questioning, "open", file="rule.py", entry="predict")["error"]
    assert not mark.exists()
    with serving(tmp_path / "trusting", "--trust") as trusting:
        assert describe(trusting, "rule.py", source)["status"] == "done"
    assert mark.exists()


def test_a_cancelled_audit_keeps_its_bounds(server, lender):
    job = server.start(lender[0], "audit", **lender[1], seconds=600)
    server.wait(
        job, until=lambda job: any(m["stage"] == "Certifying" for m in job.get("history", ()))
    )
    server.api.post(f"jobs/{job}/cancel")
    report = server.wait(job)["result"]["report"]
    assert report["interrupted"] and report["rate"]["lower"] <= report["rate"]["upper"]


def test_a_worker_that_dies_fails_its_job_and_the_server_goes_on(server, lender):
    job = server.start(lender[0], "audit", **lender[1], seconds=600)
    server.wait(job, until=lambda job: job["progress"])
    for worker in psutil.Process(server.process.pid).children():
        worker.kill()
    assert "worker process died" in server.wait(job)["error"]
    assert server.run(lender[0], "sample")["status"] == "done"


def test_investigations_survive_a_restart_and_a_crash(tmp_path, cli):
    with serving(tmp_path) as first:
        investigation = first.create("audit")
        first.api.patch(investigation, json={"title": "Loans", "state": {"step": "Files"}})
        done = first.run(investigation, "sample")
        assert (
            "another butfor serve uses it" in cli("serve", "--port", 0, "--workspace", tmp_path).err
        )
        first.api.put(f"{investigation}/files/t.csv", content=TABLE)
        cut = first.start(investigation, "describe", **done["result"])
        first.process.kill()
    with serving(tmp_path) as second:
        saved = second.api.get(investigation).json()
        assert (saved["title"], saved["state"]) == ("Loans", {"step": "Files"})
        assert second.api.get(f"{investigation}/files/t.csv").text == TABLE
        assert second.wait(done["id"])["result"] == done["result"]
        assert second.api.get(f"jobs/{cut}").json()["status"] != "running"
        second.api.delete(investigation)
        assert second.api.get(investigation).status_code == 404


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = cli("serve", "--port", taken.getsockname()[1])
    assert (run.status, "Port 0 takes a free one" in run.err) == (2, True)
