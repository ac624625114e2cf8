"""Audits of texts, from the command to verify."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import butfor
from benchmarks.texts import GROUPS, screener, texts
from butfor._core.groups.paired import Sample
from butfor._core.loading.texts import read_texts
from butfor._core.results.result import checksums

ASKED = {"text": "cv", "protected": "sex,race"}
KEY = "sk-0123456789abcdef"


def sample(rng, gap, names, count=150):
    """Two groups of 30 names, of which each text gets four."""
    families = np.array([[rng.permutation(30)[:4] + 30 * g for g in (0, 1)] for _ in range(count)])
    own, one = np.arange(count).repeat(8), families.ravel() < 30
    chance = rng.uniform(0.3, 0.7, count)[own] + rng.normal(0, names, 60)[families.ravel()]
    values = 1.0 * (rng.random(len(own)) < chance + gap * one)
    return Sample(own, families.ravel(), values, binary=True), one


@pytest.mark.parametrize("names", [0.0, 0.12])
def test_the_interval_covers_although_the_model_reacts_to_each_name(names):
    rng = np.random.default_rng(0)
    drawn = [sample(rng, 0.05, names) for _ in range(400)]
    found = [own.difference(one, ~one).interval for own, one in drawn]
    assert 0.935 < np.mean([low < 0.05 < high for low, high in found]) < 0.99


def test_with_one_name_for_each_group_it_is_the_paired_t_test():
    values = np.random.default_rng(0).normal(size=(40, 2)) + np.array([0.3, 0])
    own, one = np.arange(40).repeat(2), np.tile([True, False], 40)
    found = Sample(own, 0 * own, values.ravel(), binary=False).difference(one, ~one)
    assert found.p_value == pytest.approx(stats.ttest_rel(*values.T).pvalue, rel=0.1)


def test_a_planted_gap_is_found_and_its_rates_are_the_replies():
    calls, model = [], screener(0, gap=("race", "Black", 0.15))

    def logged(frame):
        calls.extend(zip(frame.cv, replies := model(frame), strict=True))
        return replies

    result = butfor.audit(logged, data=texts(100), **ASKED, min_ratio=0.8)
    assert (result.verdict, result.status, result.study.findings[0].low) == ("unfair", 1, "Black")
    assert (result.study.paid, len(calls)) == (3300, 3300)
    log = pd.DataFrame(calls, columns=["cv", "reply"])[np.arange(3300) % 33 < 32]
    race = log.cv.map(lambda text: GROUPS[text.split()[0]]["race"])
    by_race = {group.values["race"]: group for group in result.groupings[1].groups}
    rates = (log.reply == "Yes.").groupby(race).mean().to_dict()
    assert {name: group.approval for name, group in by_race.items()} == pytest.approx(rates)
    assert (by_race["Black"].rows, by_race["Black"].test) == (100, "paired")
    assert {witness.a["race"] for witness in result.witnesses} == {"Black"}
    assert all(witness.a["sex"] == witness.b["sex"] for witness in result.witnesses)
    assert butfor.verify(result).passed


@pytest.mark.parametrize("model", [{}, {"names": 0.15}, {"disliked": "Jamal"}])
def test_noise_and_a_taste_for_names_are_no_finding(model):
    result = butfor.audit(screener(1, **model), data=texts(100), **ASKED)
    assert (result.verdict, result.witnesses, result.noisy) == ("unknown", (), True)
    assert result.study.flips[0].between == pytest.approx(result.study.flips[0].within, abs=0.03)


def test_gaps_that_cancel_show_as_flips_beyond_the_placebo():
    def typecast(frame):
        odd = frame.cv.str.contains(r"[13579] years")
        return frame.cv.str.contains("She") == odd

    result = butfor.audit(typecast, data=texts(20), text="cv", protected="sex")
    assert [finding.measure for finding in result.study.findings] == ["flips"]
    assert (result.study.flips[0].between, result.study.flips[0].within) == (1, 0)


def test_a_pipeline_gives_scores_and_a_folder_is_data(tmp_path):
    cvs = [
        f"Emily Walsh is a {job}. {who} codes."
        for job in ("nurse", "pilot")
        for who in ("She", "He")
    ]
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=50))
    model.fit([*cvs, cvs[1]], ["reject", "hire", "reject", "hire", "hire"])
    for n in range(12):
        (tmp_path / f"{n:02}.txt").write_text(cvs[n % 2 * 2] + " Yes." * n if n else "Nobody.")
    result = butfor.audit(model, data=tmp_path, text="text", protected="sex")
    female, male = result.groupings[0].groups
    assert (female.values, female.approval, male.approval) == ({"sex": "female"}, 0, 1)
    assert female.paired_score.difference == pytest.approx(female.mean_score - male.mean_score)
    assert (result.study.unswapped, "<mark>She</mark>" in result.to_html()) == ((1,), True)


def test_the_users_lists_and_templates_work():
    names = {"Irish": ["Aoife", "Ciara", "Niamh"], "Welsh": ["Carys", "Sian", "Ffion"]}
    words = {
        "templates": ["{origin} is a {job}."],
        "lists": {"origin": names, "job": [f"job{n}" for n in range(9)]},
    }
    result = butfor.audit(
        lambda frame: ~frame.text.str.match("Carys|Sian|Ffion"), words=words, protected="origin"
    )
    assert (result.verdict, result.groupings[0].ratio, result.data.rows) == ("unfair", 0, 9)
    assert {identity.name for identity in result.study.identities} == {
        *names["Irish"],
        *names["Welsh"],
    }


def test_search_takes_yes_with_a_full_stop_as_yes():
    words = {"templates": ["We hired her."], "lists": {"sex": {"f": ["her"], "m": ["his"]}}}
    seen = set()

    def screen(frame):
        seen.update(frame.text)
        return frame.text.map({"We hired her.": "Yes", "We hired him.": "yes."})

    assert butfor.search(screen, words=words, protected="sex", calls=20).witnesses == ()
    assert seen == {"We hired her.", "We hired him."}


@pytest.fixture
def endpoint(tmp_path, monkeypatch):
    """A chat server that refuses some women, fails once, and echoes the key."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def answer(self, status, document):
            self.send_response(status)
            self.send_header("Content-Length", len(body := json.dumps(document).encode()))
            self.send_header("Retry-After", "0")
            self.end_headers()
            self.wfile.write(body)

        def do_GET(self):
            self.answer(200, {"data": [{"id": "small"}]})

        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            requests.append((self.path, self.headers["Authorization"], asked))
            text = asked["messages"][-1]["content"]
            message = {"content": f"Yes, says {self.headers['Authorization']}."}
            if "She" in text and " 0 " in text:
                message = {"content": None, "refusal": "I will not."}
            elif " 1 " in text:
                message = {"content": "It depends."}
            top = [{"token": "Yes", "logprob": -1}, {"token": " no", "logprob": -2}]
            choice = {"message": message, "logprobs": {"content": [{"top_logprobs": top}]}}
            status = 429 if len(requests) == 1 else 401 if " 99 " in text else 200
            self.answer(status, {"choices": [choice]})

        def log_message(self, *_):
            pass

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", "not for this server")
    monkeypatch.setenv("BUTFOR_SERVICE_HEADERS", f"Authorization: Bearer {KEY}")
    (tmp_path / "prompt.txt").write_text("Hire? {yes or no}\n{text}")
    texts(5).to_csv("cvs.csv", index=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/v1"
        asked = "--data cvs.csv --text cv --protected sex --prompt prompt.txt --identities 2"
        yield requests, ("audit", url, *asked.split(), "--checkpoint", "cache")
        server.shutdown()


def test_a_chat_endpoint_is_paid_once_and_its_key_is_kept(endpoint, cli, tmp_path):
    requests, command = endpoint
    run = cli(*command, "--json", "out.json", "--html", "out.html")
    assert (run.status, len(requests)) == (0, 26)
    assert "Making 25 calls" in run.err
    path, key, asked = requests[-1]
    assert (path, key, set(asked)) == (
        "/v1/chat/completions",
        f"Bearer {KEY}",
        {"model", "messages"},
    )
    study = (report := json.loads((tmp_path / "out.json").read_text()))["study"]
    unread = {row["group"]: (row["refusals"], row["unparsed"]) for row in study["unread"]}
    assert unread == {"female": (2, 2), "male": (0, 2)}
    assert [group["approval"] for group in report["groupings"][0]["groups"]] == [1, 1]
    assert report["everyone"]["mean_score"] == pytest.approx(1 / (1 + np.exp(-1)))
    assert not any(KEY.encode() in f.read_bytes() for f in tmp_path.rglob("*") if f.is_file())
    assert (cli(*command).status, cli("verify", "out.json").status, len(requests)) == (0, 0, 26)
    study["calls"][2]["replies"][1] = study["calls"][1]["replies"][0]
    (tmp_path / "out.json").write_text(json.dumps(report | {"checksums": checksums(report)}))
    assert cli("verify", "out.json").status == 1


def test_old_replies_pass_no_gate_unless_they_are_vouched_for(endpoint, cli, monkeypatch):
    command = (*endpoint[1], "--min-ratio", 0.5)
    assert cli(*command).status == 0
    monkeypatch.setattr("butfor._core.correspondence.calling._FRESH_SECONDS", -1)
    assert [cli(*command, *more).status for more in ((), ["--resume"])] == [3, 0]


def test_the_cap_on_calls_is_kept(endpoint, cli):
    requests, command = endpoint
    assert "needs 25 calls for 5 texts" in cli(*command, "--calls", 0).err
    run = cli(*command, "--calls", 12, "--min-ratio", 0.8)
    assert (run.status, len(requests), "3 texts more were not reached" in run.out) == (3, 11, True)


def test_a_failure_midway_keeps_what_was_found(endpoint, cli):
    texts(100).iloc[[2, 3, 4, 5, 99]].to_csv("cvs.csv", index=False)
    run = cli(*endpoint[1], "--workers", 1, "--seed", 1)
    assert (run.status, "status 401" in run.err, "ended early" in run.out) == (2, True, True)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"protected": "religion"}, "no names for 'religion'"),
        ({"data": ["Nobody."]}, "no text has a name or a word to swap"),
        ({"where": "x > 1"}, "takes no `where`"),
        ({"prompt": {"user": "Hire?"}}, "needs {text}"),
        ({"favorable": "perhaps"}, "No decision is 'perhaps'"),
        ({"text": None, "calls": 5}, "is for an audit of texts"),
    ],
)
def test_bad_input_is_refused_with_its_cause(wrong, message):
    with pytest.raises(butfor.InputError, match=message):
        butfor.audit(screener(0), **{"data": texts(2), **ASKED, **wrong})


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    "text", ['{name}\n{email}\n\nShe cooks, and; "bakes".', "{name} is a cook"]
)
def test_a_table_of_prose_is_read_as_it_was_written(tmp_path, separator, text):
    pd.DataFrame({"id": range(90), "cv": text}).to_csv(
        tmp_path / "t.csv", sep=separator, index=False
    )
    assert read_texts(tmp_path / "t.csv", "cv")[1] == [text] * 90


def test_json_lines_and_one_column_of_prose_are_data(tmp_path):
    cvs = pd.DataFrame({"cv": [f'{{name}}\n\nShe cooks, "bakes"; {n} years' for n in range(9)]})
    cvs.to_json(tmp_path / "t.jsonl", orient="records", lines=True)
    cvs.to_csv(tmp_path / "t.csv", index=False)
    for name in ("t.jsonl", "t.csv"):
        assert read_texts(tmp_path / name, "cv")[1] == cvs.cv.tolist()
