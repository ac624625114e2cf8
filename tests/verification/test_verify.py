import json
import shutil

import h5py
import pytest

import butfor
from butfor._core.api import lending
from butfor._core.results.result import checksums
from butfor._core.search.estimate import Estimate

FILES = {"data": lending.TABLE, "schema": lending.SCHEMA}
FAR = Estimate(10**5, 1000).interval


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.sampling._CALLS", 200_000)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audited")
    lending.write_lender(folder, seed=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        result = butfor.audit(lending.MODEL, protected="sex", boxes=500, min_ratio=0.8, **FILES)
    (folder / "report.json").write_text(result.to_json(), "utf-8")
    return folder


@pytest.fixture
def bundle(audited, tmp_path):
    """The report and its inputs, as the other side gets them."""
    return shutil.copytree(audited, tmp_path / "bundle")


def forge(bundle, change, *, cover_up=True):
    document = json.loads((bundle / "report.json").read_text("utf-8"))
    change(document)
    if cover_up:
        document["checksums"] = checksums(document)
    (bundle / "report.json").write_text(json.dumps(document, sort_keys=True))


def failures(bundle):
    result = butfor.verify(bundle / "report.json", seconds=30)
    failed = {check.claim: check.detail for check in result.checks if check.outcome == "failed"}
    assert result.passed == (not failed)
    return failed


def test_a_true_report_passes_after_it_is_moved_and_laid_out_again(bundle, cli):
    forge(bundle, lambda document: None, cover_up=False)
    run = cli("verify", bundle / "report.json", "--html", bundle / "checks.html")
    assert run.status == 0
    assert "10 replayed" in run.out and "FAILED" not in run.out


def test_a_changed_model_is_named_and_so_are_the_witnesses_that_it_breaks(bundle, cli):
    with h5py.File(bundle / lending.MODEL, "r+") as file:
        file["model_weights/dense_1/dense_1/kernel:0"][0] = 0
    assert {"model", "witnesses", "data.flipped", "rate"} <= failures(bundle).keys()
    (bundle / lending.MODEL).write_bytes(b"not a model")
    run = cli("verify", bundle / "report.json")
    assert (run.status, "has changed" in " ".join(run.out.split())) == (1, True)


def test_any_edit_is_named_by_its_field(bundle):
    forge(bundle, lambda d: d["rate"].update(upper=d["rate"]["upper"] * 0.999), cover_up=False)
    assert failures(bundle) == {"report": "was edited in 'rate'"}


@pytest.mark.parametrize(
    ("change", "claim", "detail"),
    [
        (lambda d: d["witnesses"][1]["b"].update(age=79), "witnesses", "2 also differs in 'age'"),
        (lambda d: d["witnesses"][0]["b"].update(age=200), "witnesses", "outside the domain"),
        (lambda d: d["witnesses"][0].update(decision_a="approved"), "witnesses", "1 is decided"),
        (lambda d: d["witnesses"][2].update(row=1), "witnesses.row", "3 is not row 1"),
        (lambda d: d["data"].update(flipped=d["data"]["flipped"] - 1), "data.flipped", "not"),
        (lambda d: d["groupings"][0].update(ratio=0.95), "groupings", "not 0.95"),
        (lambda d: d.update(rate={"upper": 0.05}), "rate", "above the upper bound"),
        (lambda d: d.update(rate={"lower": 0.2}), "rate", "below the lower bound"),
        (
            lambda d: d.update(rate={"estimate": 0.01, "samples": 10**5, "interval": FAR}),
            "rate",
            "far from",
        ),
        (lambda d: d["rate"].update(interval=[0.115, 0.116]), "rate", "rate.interval[0] is"),
        (lambda d: d["gates"][0].update(outcome="passed"), "gates", "'failed', not 'passed'"),
        (lambda d: d.pop("gates"), "gates", "is 1, not 0"),
        (lambda d: d["groupings"][0].update(p_value=0.5), "groupings", "not 0.5"),
        (
            lambda d: d["groupings"][0]["groups"].append(d["groupings"][0]["groups"][0]),
            "groupings",
            "is 2, not 3",
        ),
        (lambda d: d.update(groupings=None), "form", "groupings"),
        (lambda d: d.update(favorable="denied"), "question", "not 'denied'"),
        (
            lambda d: d["explanation"]["largest_change"].update(upper=0.01),
            "explanation.largest_change",
            "moves by",
        ),
        (lambda d: d.update(noisy=True), "noisy", "repeated"),
        (lambda d: d.update(command="locate"), "form", "report of locate"),
        (lambda d: d["data"].update(unchecked=1), "data.flipped", "is 0, not 1"),
        (
            lambda d: d["provenance"]["inputs"]["model"].update(sha256=None),
            "model",
            "lost its hash",
        ),
        (lambda d: d["domain"]["features"][1].update(max=99), "domain", "not 99"),
        (lambda d: d.update(verdict="fair"), "verdict", "with 10 witnesses"),
        (lambda d: d.update(verdict="fair", witnesses=[]), "verdict", "is fair, with 0"),
        (lambda d: d.update(verdict="fair", witnesses=[], proof="bounds"), "verdict", "somebody"),
    ],
)
def test_a_forgery_is_caught_though_its_checksums_fit(bundle, change, claim, detail):
    forge(bundle, change)
    failed = failures(bundle)
    assert list(failed) == [claim]
    assert detail in failed[claim]


def test_a_field_of_another_kind_of_report_switches_no_check_off(bundle):
    def change(document):
        document.update(text="housing")
        document["data"]["flipped"] = 0

    forge(bundle, change)
    assert list(failures(bundle)) == ["data.flipped"]


def test_too_little_time_is_no_pass(bundle, cli):
    assert cli("verify", bundle / "report.json", "--seconds", 0).status == 3


def test_witnesses_replay_without_the_table_and_schema(bundle):
    def forget(document):
        for role, name in FILES.items():
            (bundle / name).unlink()
            document["provenance"]["inputs"][role]["absolute"] = None

    forge(bundle, forget)
    result = butfor.verify(bundle / "report.json")
    outcomes = {check.claim: check.outcome for check in result.checks}
    assert (result.passed, result.status) == (False, 3)
    assert (outcomes["witnesses"], outcomes["data.flipped"]) == ("confirmed", "unchecked")


def test_code_that_a_report_names_runs_only_with_trust(bundle, cli):
    mark = bundle / "ran"
    source = f"open({str(mark)!r}, 'w').close()\ndef rule(people): return people.sex == 'male'\n"
    (bundle / "rule.py").write_text(source)
    report = bundle / "rule.json"
    arguments = "--protected", "sex", "--data", bundle / lending.TABLE, "--json", report
    cli("audit", f"{bundle / 'rule.py'}:rule", *arguments, "--label", "loan", "--seconds", 2)
    mark.unlink()
    refused = cli("verify", report)
    assert (refused.status, "--trust" in refused.err, mark.exists()) == (2, True, False)
    assert cli("verify", report, "--trust").status == 0


def test_a_live_model_is_verified_when_it_is_given_again(bundle):
    def rule(people):
        return people.sex == "male"

    schema = butfor.schema(bundle / lending.TABLE, label="loan")
    result = butfor.audit(rule, schema=schema, protected="sex")
    with pytest.raises(butfor.InputError, match="give it with `model`"):
        butfor.verify(result)
    assert butfor.verify(result, model=rule).passed
    assert not butfor.verify(result, model=lambda people: people.age > 40).passed


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("{", "is not valid JSON"),
        ("[" * 100_000, "nested too deeply"),
        ("[]", "is not a report"),
        ('{"command": "audit", "format": 2}', "needs a newer butfor"),
        ('{"command": "audit", "provenance": {"seed": 1}}', "provenance: versions: Field required"),
    ],
)
def test_what_is_no_report_is_refused(cli, tmp_path, content, cause):
    (tmp_path / "r.json").write_text(content)
    run = cli("verify", tmp_path / "r.json")
    assert (run.status, cause in run.err) == (2, True)
