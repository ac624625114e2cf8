"""Services and commands, against servers on loopback that each test sets up."""

import json
import shlex
import sys
import threading
import traceback
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

import butfor
from butfor import InputError
from butfor._core.formats.services import retry
from butfor._core.formats.services.service import Service, public_name
from butfor._core.graph.witness import has_witness
from butfor._core.loading.load import load, load_model
from butfor._core.space import sampling
from butfor._core.space.schema import Schema

SCHEMA = Schema(
    features=[
        {"name": "age", "type": "integer", "min": 18, "max": 22, "missing": True},
        {"name": "income", "type": "real", "min": 0, "max": 1},
        {"name": "sex", "type": "category", "values": ["female", "male"]},
    ],
    decision={"classes": ["deny", "approve"]},
)
ROWS = sampling.uniform(SCHEMA, 25, np.random.default_rng(0))
RIGHT = 1.0 * (ROWS[:, 1] + 0.3 * ROWS[:, 2] > 0.6)
SECRET = "s3cr3t-Token"


def decide(income, sex):
    return "approve" if income + 0.3 * (sex in ("male", 1)) > 0.6 else "deny"


def invocations(request):
    return {"predictions": [decide(*row[1:]) for row in request["dataframe_split"]["data"]]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, length = self.server, int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(length) or "null")
        server.seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        if server.script:
            reply = server.script.pop(0)
        elif body is None:
            reply = server.metadata
        else:
            try:
                reply = (200, {}, server.answer(body))
            except (LookupError, ValueError) as error:
                reply = (500, {}, {"error": repr(error)})
        if reply == "hang":
            server.over.wait()
        if reply in ("hang", "drop"):
            return
        status, headers, document = reply
        content = (document if isinstance(document, str) else json.dumps(document)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    """Gives the replies in `script`, and then those of `answer` or, to a GET, `metadata`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.script, server.over = [], [], threading.Event()
        server.answer, server.metadata = invocations, (404, {}, "")
        server.host = f"127.0.0.1:{server.server_port}"
        server.mlflow = f"http://{server.host}/invocations"
        server.kserve = f"http://{server.host}/v2/models/loans/infer"
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield server
        server.over.set()
        server.shutdown()


@pytest.fixture(autouse=True)
def pauses(monkeypatch):
    """The pauses between requests, which pass at once."""
    taken = []
    clock = SimpleNamespace(sleep=taken.append, monotonic=lambda: sum(taken))
    monkeypatch.setattr(retry, "time", clock)
    return taken


def ask(source, rows=ROWS, schema=SCHEMA):
    return load_model(source, schema=schema).model.decide(rows)


def test_rows_go_in_batches_with_integers_as_integers(server):
    np.testing.assert_array_equal(ask(Service(server.mlflow, batch=10)), RIGHT)
    tables = [request.body["dataframe_split"] for request in server.seen]
    assert [len(table["data"]) for table in tables] == [10, 10, 5]
    assert tables[0]["columns"] == ["age", "income", "sex"]
    assert {type(row[0]) for table in tables for row in table["data"]} == {int, type(None)}


@pytest.mark.parametrize(
    "shape",
    [
        lambda classes: classes,
        lambda classes: {"predictions": [{"id": 7, "prediction": c} for c in classes]},
        lambda classes: {"predictions": [0.9 if c == "approve" else 0 for c in classes]},
        lambda classes: {
            "predictions": [[0.1, 0.9] if c == "approve" else [1, 0] for c in classes]
        },
        lambda classes: {"predictions": {"only": [[c == "approve"] for c in classes]}},
    ],
)
def test_predictions_are_read_in_each_of_mlflows_shapes(server, shape):
    server.answer = lambda request: shape(invocations(request)["predictions"])
    np.testing.assert_array_equal(ask(server.mlflow), RIGHT)


def test_one_of_several_outputs_is_not_guessed(server, monkeypatch):
    server.answer = lambda r: [{"version": 0, "verdict": c} for c in invocations(r)["predictions"]]
    with pytest.raises(InputError, match="BUTFOR_SERVICE_OUTPUT"):
        ask(server.mlflow)
    monkeypatch.setenv("BUTFOR_SERVICE_OUTPUT", "verdict")
    np.testing.assert_array_equal(ask(server.mlflow), RIGHT)


def test_transient_failures_are_retried_after_growing_pauses(server, pauses):
    server.script = [(503, {}, "busy"), "drop", (500, {}, "")]
    np.testing.assert_array_equal(ask(server.mlflow), RIGHT)
    assert pauses == pytest.approx([0.45, 0.9, 1.8], rel=0.2)


def test_retry_after_is_kept_as_seconds_or_as_a_date(server, pauses):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=100), usegmt=True)
    server.script = [(429, {"Retry-After": when}, "") for when in ("7", date, "soon")]
    np.testing.assert_array_equal(ask(server.mlflow), RIGHT)
    assert pauses == [7, pytest.approx(80, abs=20), pytest.approx(1.8, rel=0.2)]


def test_the_rate_limit_spaces_requests(server, pauses, monkeypatch):
    monkeypatch.setenv("BUTFOR_SERVICE_RATE", "4")
    monkeypatch.setenv("BUTFOR_SERVICE_BATCH", "10")
    ask(server.mlflow)
    assert pauses == [0.25, 0.25]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ([(503, {}, "busy")] * 2, r"after 2 attempt\(s\), answered with status 503: busy"),
        (["hang"] * 2, "gave no answer in"),
        ([(429, {"Retry-After": "9999"}, "")], "asks for a pause of 9,999 s"),
        ([(400, {}, "bad\x1b[2J\ncolumn")], r"status 400: bad \[2J column"),
        ([(401, {}, "")], "BUTFOR_SERVICE_HEADERS"),
        ([(307, {"Location": "/elsewhere"}, "")], "redirects"),
        ([(200, {}, "<html>")], "did not answer in JSON"),
        ([(200, {}, {"result": []})], "no list of predictions"),
        ([(200, {}, ["deny"])], "was sent 25 rows, and answered 1"),
        ([(200, {}, [None] * 25)], "NaN or None"),
    ],
)
def test_a_failure_names_the_service_and_the_cause(server, script, cause):
    server.script = list(script)
    with pytest.raises(InputError, match=cause) as caught:
        ask(Service(server.mlflow, retries=1, timeout=0.2 if "hang" in script else None))
    assert str(caught.value).startswith(f"{server.mlflow}: ")
    assert "hang" in script or len(server.seen) == len(script)


@pytest.mark.parametrize("place", ["header", "user", "query"])
def test_credentials_are_sent_and_never_shown(server, place, monkeypatch, cli, tmp_path):
    url = {
        "user": f"http://me:{SECRET}@{server.host}/invocations",
        "query": f"{server.mlflow}?key={SECRET}",
    }.get(place, server.mlflow)
    if place == "header":
        monkeypatch.setenv(
            "BUTFOR_SERVICE_HEADERS", f"X-Team: risk\nAuthorization: Bearer {SECRET}"
        )
    SCHEMA.to_frame(ROWS).to_csv(tmp_path / "rows.csv", index=False)
    files = {"--json": tmp_path / "report.json", "--html": tmp_path / "report.html"}
    options = [part for option in files.items() for part in option]
    (tmp_path / "schema.toml").write_text(SCHEMA.to_toml())
    options += ["--schema", tmp_path / "schema.toml"]
    arguments = ["--protected", "sex", "--data", tmp_path / "rows.csv", "--seconds", 2, *options]
    run = cli("audit", url, *arguments)
    assert run.status == 0, run.err
    first = server.seen[0]
    sent = first.path if place == "query" else first.headers["Authorization"]
    assert place == "user" or SECRET in sent
    shown = [run.out, run.err, repr(Service(url)), *(path.read_text() for path in files.values())]

    server.script = [(403, {}, {"refused": sent, "token": SECRET})]
    with pytest.raises(InputError, match=r"403.*\*\*\*") as caught:
        ask(url)
    shown += traceback.format_exception(caught.value)
    assert not [text for text in shown if SECRET in text or sent.split()[-1] in text]


@pytest.mark.parametrize("separator", "/?#")
def test_a_password_that_breaks_its_url_is_not_shown_either(separator):
    for password in (f"1{separator}{SECRET}", f"{SECRET}{separator}x"):
        with pytest.raises(InputError, match="URL is not valid") as caught:
            public_name(f"http://me:{password}@127.0.0.1/invocations")
        assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("name", "value"),
    [("BATCH", "0"), ("BATCH", "1.5"), ("RATE", "nan"), ("RETRIES", "-1"), ("HEADERS", SECRET)],
)
def test_a_bad_setting_is_refused_by_name(server, name, value, monkeypatch):
    monkeypatch.setenv(f"BUTFOR_SERVICE_{name}", value)
    with pytest.raises(InputError, match=f"BUTFOR_SERVICE_{name}") as caught:
        ask(server.mlflow)
    assert SECRET not in str(caught.value)
    assert not server.seen


def test_a_url_of_no_known_protocol_is_refused_unasked(server):
    with pytest.raises(InputError, match="must end in /invocations"):
        ask(f"http://{server.host}/predict")
    assert not server.seen


def infer(request):
    tensors = {tensor["name"]: tensor for tensor in request["inputs"]}
    if len(tensors) == 1:
        (matrix,) = tensors.values()
        income, sex = np.array(matrix["data"], float).reshape(matrix["shape"]).T[1:]
    else:
        income, sex = tensors["income"]["data"], tensors["sex"]["data"]
    data = list(map(decide, income, sex))
    return {"outputs": [{"name": "out", "datatype": "BYTES", "shape": [len(data)], "data": data}]}


def tensors(*specs):
    keys = ("name", "datatype", "shape")
    return 200, {}, {"inputs": [dict(zip(keys, spec, strict=True)) for spec in specs]}


@pytest.mark.parametrize(
    ("metadata", "sent"),
    [
        ((404, {}, ""), [("age", "FP64", [25]), ("income", "FP64", [25]), ("sex", "BYTES", [25])]),
        (tensors(("x", "FP32", [-1, 3])), [("x", "FP32", [25, 3])]),
        (
            tensors(("sex", "BYTES", [-1, 1]), ("age", "INT32", [-1]), ("income", "FP32", [-1])),
            [("sex", "BYTES", [25, 1]), ("age", "INT32", [25]), ("income", "FP32", [25])],
        ),
    ],
)
def test_kserve_gets_the_tensors_that_its_metadata_asks_for(server, metadata, sent):
    server.answer, server.metadata = infer, metadata
    np.testing.assert_array_equal(ask(server.kserve), RIGHT)
    assert [request.path for request in server.seen] == ["/v2/models/loans", server.kserve[-22:]]
    assert [(t["name"], t["datatype"], t["shape"]) for t in server.seen[1].body["inputs"]] == sent


def test_kserve_is_not_sent_a_guess_at_the_codes_of_texts(server):
    server.metadata = tensors(("x", "FP32", [-1, 3]))
    with pytest.raises(InputError, match="which number stands for each text in 'sex'"):
        load_model(server.kserve, data=SCHEMA.to_frame(ROWS))


def test_a_service_that_answers_at_random_is_not_called_unfair(server):
    random = np.random.default_rng(0)
    server.answer = lambda r: random.integers(2, size=len(r["dataframe_split"]["data"])).tolist()
    given = {"data": SCHEMA.to_frame(ROWS), "schema": SCHEMA}
    result = butfor.audit(server.mlflow, **given, protected="sex", seconds=1)
    assert (result.verdict, result.noisy, result.witnesses) == ("unknown", True, ())


PEOPLE = pd.DataFrame(
    {"name": "Ann", "ssn": range(500), "sex": [0, 1] * 250, "income": np.arange(500) % 100}
)


def flips(model, data=PEOPLE, **options):
    subject = load(model, data=data, protected="sex", **options)
    return has_witness(subject.model, subject.variants, subject.data.rows).sum()


def by_records(is_favored):
    """A model that flips the 95 people with an income from 41 to 59."""

    def answer(request):
        table = request["dataframe_split"]
        rows = (dict(zip(table["columns"], row, strict=True)) for row in table["data"])
        return [int(row["income"] + 19 * is_favored(row["sex"]) >= 60) for row in rows]

    return answer


def test_a_service_is_sent_nobody_until_its_inputs_are_declared(server, tmp_path):
    server.answer = by_records(bool)
    for address in (server.mlflow, server.kserve, command(tmp_path, "sys.exit(1)")):
        with pytest.raises(InputError, match="Name them with `inputs`"):
            flips(address)
    assert [r.body for r in server.seen] == [{"dataframe_split": {"columns": [], "data": []}}, None]


@pytest.mark.parametrize("how", ["inputs", "schema", "both"])
def test_a_service_gets_only_its_declared_inputs(server, how):
    server.answer = by_records(bool)
    listed = PEOPLE if how == "both" else PEOPLE[["income", "sex"]]
    schema = None if how == "inputs" else butfor.schema(listed)
    inputs = None if how == "schema" else "income,sex"
    assert flips(server.mlflow, schema=schema, inputs=inputs) == 95
    assert {tuple(r.body["dataframe_split"]["columns"]) for r in server.seen} == {("income", "sex")}


@pytest.mark.parametrize(
    ("written", "favored"),
    [
        (("01", "02"), "02"),
        (("01", "02"), 2),
        (("f", "t"), True),
        (("f", "t"), "t"),
        (("false", "true"), "true"),
        (("false", "true"), True),
        ((" F", " M"), " M"),
        ((" F", " M"), "M"),
    ],
)
def test_a_files_codes_are_sent_as_the_service_knows_them(server, tmp_path, written, favored):
    server.answer = by_records(lambda sex: repr(sex) == repr(favored))
    PEOPLE.assign(sex=written * 250).to_csv(path := tmp_path / "rows.csv", index=False)
    assert flips(server.mlflow, path, inputs=["income", "sex"]) == 95


def test_calls_for_the_reading_are_counted_and_limited(server, tmp_path):
    server.answer = by_records(lambda sex: sex == "02")
    path, asked = tmp_path / "rows.csv", {"protected": "sex", "inputs": "income,sex"}
    PEOPLE.to_csv(path, index=False)
    assert (load(server.mlflow, data=path, **asked).model.calls, server.seen) == (0, [])
    PEOPLE.assign(sex=["01", "02"] * 250).to_csv(path, index=False)
    calls = load(server.mlflow, data=path, calls=200, **asked).model.calls
    assert 0 < calls == sum(len(r.body["dataframe_split"]["data"]) for r in server.seen) <= 200
    with pytest.raises(InputError, match="4 calls are too few"):
        load(server.mlflow, data=path, calls=4, **asked)


@pytest.mark.parametrize("takes", ["names", "matrix"])
def test_kserve_with_no_metadata_gets_names_if_it_takes_them(server, pauses, takes):
    def answer(request):
        tensors = {tensor["name"]: tensor for tensor in request["inputs"]}
        if takes == "names":
            income, sex = (np.array(tensors[name]["data"]) for name in ("income", "sex"))
        else:
            income, sex = np.reshape(tensors["input-0"]["data"], (-1, 2)).T
        data = (income + 19 * sex >= 60).tolist()
        return {"outputs": [{"name": "out", "shape": [len(data)], "data": data}]}

    server.answer, inputs = answer, ["sex", "income"] if takes == "names" else ["income", "sex"]
    assert (flips(server.kserve, inputs=inputs), pauses) == (95, [])
    notes = load_model(server.kserve, data=PEOPLE, inputs=inputs).notes
    assert f"sent {inputs[0]!r}, {inputs[1]!r}, by name or else in that order" in notes[-1]


@pytest.mark.parametrize(
    "said",
    [
        {"message": "Failed to predict data 'Ann 7'. \nError: no column 'debt'"},
        {"message": "Unexpected.", "stack_trace": "File x\n  Ann\nKeyError: no column 'debt'\n"},
        {"detail": [{"loc": ["body"], "msg": "no column 'debt'", "input": ["Ann"] * 999}]},
    ],
)
def test_a_refusal_shows_its_cause_and_no_rows(server, said):
    server.script = [(400, {}, said)]
    with pytest.raises(InputError, match="no column 'debt'") as caught:
        ask(server.mlflow)
    assert "Ann" not in str(caught.value)


def command(tmp_path, source, *arguments):
    (tmp_path / "score.py").write_text(f"import csv, sys, time\n{source}")
    return "cmd:" + shlex.join([sys.executable, "-IS", str(tmp_path / "score.py"), *arguments])


SCORE = """
for row in csv.DictReader(sys.stdin):
    assert "." not in row["age"]
    good = float(row["income"]) + 0.3 * (row["sex"] == "male") > 0.6
    print({})
"""


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("", "'approve' if good else 'deny'"),
        ("", "0.9 if good else 0.25"),
        ("print('id,prediction')", "7, int(good), sep=','"),
    ],
)
def test_a_command_reads_csv_and_writes_a_line_for_each_row(header, line, tmp_path):
    source = Service(command(tmp_path, header + SCORE.format(line)), batch=20)
    np.testing.assert_array_equal(ask(source), RIGHT)


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("sys.exit('refused ' + sys.argv[1])", r"status 1: refused \*\*\*"),
        ("sys.exit(75)", r"after 2 attempt\(s\), ended with status 75"),
        ("time.sleep(60)", "gave no answer in 0.2 s"),
        ("print('deny')", "was sent 25 rows, and answered 1"),
    ],
)
def test_a_command_that_fails_is_named_without_its_options(source, cause, tmp_path):
    address = command(tmp_path, source, f"--key={SECRET}")
    with pytest.raises(InputError, match=cause) as caught:
        ask(Service(address, retries=1, timeout=0.2 if "sleep" in source else None))
    assert "score.py" in str(caught.value)
    assert SECRET not in str(caught.value)


def test_a_command_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be run: No such file"):
        ask(f"cmd:{tmp_path}/absent")
