import hashlib
import io
import json
import shutil
import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import butfor
from butfor._core.api import lending
from butfor._core.checker.certificate import FORMAT, MAX_BYTES, read_certificate, write_certificate
from butfor._core.checker.examination import examine
from butfor._core.loading.load import load
from butfor._core.results.result import checksums
from butfor._core.runtime.budget import Budget
from butfor._core.runtime.executor import open_workers

NAME = "bounds.npz"
FAIR = {
    "verdict": "fair",
    "proof": "bounds",
    "witnesses": [],
    "data": None,
    "rate": {"upper": 0, "estimate": 0},
}
PROVED = {"certificate", "certificate.boxes", "certificate.claims", "rate bounds"}
PER_BOX = ("first", "stop", "depth", "lower", "upper", "holes")


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    monkeypatch.setattr("butfor._core.fairness.sampling._CALLS", 20_000)


def audit(folder, **options):
    schema = folder / lending.SCHEMA
    return butfor.audit(
        folder / lending.MODEL, protected="sex", schema=schema, boxes=600, **options
    )


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    folder = tmp_path_factory.mktemp("certified")
    lending.write_lender(folder, seed=0)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        result = audit(folder.relative_to(folder), certificate=NAME, workers=2)
    (folder / "report.json").write_text(result.to_json(), "utf-8")
    return folder


@pytest.fixture
def bundle(audited, tmp_path):
    return shutil.copytree(audited, tmp_path / "bundle")


def forge(bundle, change=lambda document: None):
    """Change the report, and refit every hash and checksum, as a forger would."""
    document = json.loads((bundle / "report.json").read_text("utf-8"))
    change(document)
    sources = {
        NAME: document["certificate"],
        lending.MODEL: document["provenance"]["inputs"]["model"],
    }
    for name, source in sources.items():
        source["sha256"] = hashlib.sha256((bundle / name).read_bytes()).hexdigest()
    (bundle / "report.json").write_text(json.dumps(document | {"checksums": checksums(document)}))


def outcomes(report, outcome, **given):
    if not isinstance(report, butfor.AuditResult | butfor.ProveResult):
        report = report / "report.json"
    checks = butfor.verify(report, seconds=30, **given).checks
    return {check.claim: check.detail for check in checks if check.outcome == outcome}


def test_a_true_certificate_is_found_beside_its_report_and_passes(bundle, cli):
    run = cli("verify", bundle / "report.json")
    assert run.status == 0 and "Verified" in run.out and "certificate.claims" in run.out
    document = json.loads((bundle / "report.json").read_text("utf-8"))
    assert "certificate" not in document["provenance"]["options"]
    assert 0 < document["rate"]["lower"] < document["rate"]["upper"] < 0.5


def test_the_file_does_not_depend_on_the_workers_and_the_bounds_hold_the_engines(bundle):
    result, plain = audit(bundle, certificate=bundle / "again.npz", workers=1), audit(bundle)
    assert (bundle / "again.npz").read_bytes() == (bundle / NAME).read_bytes()
    assert result.rate.lower <= plain.rate.lower <= plain.rate.upper <= result.rate.upper


@pytest.mark.parametrize(
    "estimator",
    [
        LogisticRegression(),
        HistGradientBoostingClassifier(max_iter=20, max_depth=3, random_state=0),
        RandomForestClassifier(5, max_depth=4, random_state=0),
    ],
)
@pytest.mark.parametrize("where", [None, "age + 10 * (sex == 'male') < 55 and income > 30000"])
@pytest.mark.crossed
def test_certificates_of_pipelines_pass(audited, tmp_path, estimator, where):
    table = pd.read_csv(audited / lending.TABLE).head(1500)
    people = table.drop(columns="loan")
    texts = OneHotEncoder(sparse_output=False), make_column_selector(dtype_exclude="number")
    model = make_pipeline(make_column_transformer(texts, remainder=StandardScaler()), estimator)
    model.fit(people, table.loan)
    options = {"data": people, "where": where, "boxes": 2000, "certificate": tmp_path / NAME}
    result = butfor.prove(model, protected="sex", **options)
    assert result.rate.upper - result.rate.lower < 0.25
    assert outcomes(result, "confirmed", model=model, data=people).keys() >= PROVED | {"rate"}


def barely_biased(values):
    """Sex moves the score, but never across the threshold."""
    people = pd.DataFrame({"sex": [0, 1] * 2, "a": [0, values] * 2, "b": [0, 0, values, values]})
    model = LogisticRegression().fit(people, [0, 1, 0, 1])
    model.coef_, model.intercept_ = np.array([[0.25, 1, -1]]), np.array([0.5])
    features = [
        {"name": n, "type": "integer", "min": 0, "max": int(people[n].max())} for n in people
    ]
    return model, {"features": features}


@pytest.mark.parametrize("task", [butfor.audit, butfor.prove])
def test_fair_follows_from_a_certificate(tmp_path, task):
    model, schema = barely_biased(20)
    result = task(model, protected="sex", schema=schema, boxes=5000, certificate=tmp_path / NAME)
    assert result.verdict == "fair" and NAME in "".join(str(result).split())
    confirmed = outcomes(result, "confirmed", model=model)
    assert confirmed["proof"] == "fair follows from the certificate"
    model.coef_[0, 0] = -0.75
    assert {"certificate.claims", "proof"} <= outcomes(result, "failed", model=model).keys()


def test_no_file_is_written_for_what_the_checker_cannot_confirm(tmp_path):
    model, schema = barely_biased(5000)  # finer than the grid
    options = {"protected": "sex", "schema": schema, "boxes": 500, "certificate": tmp_path / NAME}
    for subject, verdict, why in (
        (model, "fair", "did not reach the proof"),
        (lambda people: people.a > people.b, "unknown", "not opened up"),
    ):
        result = butfor.prove(subject, **options)
        assert (result.verdict, result.certificate) == (verdict, None)
        assert why in result.notes[-1] and not (tmp_path / NAME).exists()


def without(certificate, box):
    return replace(certificate, **{n: np.delete(getattr(certificate, n), box, 0) for n in PER_BOX})


def repeated(certificate, box):
    boxes = np.insert(np.arange(len(certificate)), box, box)
    return replace(certificate, **{name: getattr(certificate, name)[boxes] for name in PER_BOX})


def moved(certificate, by):
    """Move the side at which the deepest box meets the next."""
    first, stop, depth = certificate.first, certificate.stop, certificate.depth
    wide = (stop - first > 1)[:-1] & (stop[:-1] == first[1:]) & (depth[:-1] == depth[1:])[:, None]
    box, feature = max(np.argwhere(wide), key=lambda place: depth[place[0]])
    stop[box, feature] = int(stop[box, feature]) + by
    return certificate


def improved(certificate, name, toward):
    claims, box = getattr(certificate, name), np.argmax(certificate.upper > certificate.lower)
    claims[box] = np.nextafter(claims[box], np.float32(toward))
    return certificate


@pytest.mark.parametrize(
    ("change", "claim", "detail"),
    [
        (lambda c: without(c, 7), "boxes", "gap"),
        (lambda c: without(c, slice(None)), "boxes", "no box"),
        (lambda c: repeated(c, int(c.depth.argmax())), "boxes", "overlap"),
        (lambda c: moved(c, 1), "boxes", "overlap"),
        (lambda c: moved(c, -1), "boxes", "leave a gap"),
        (lambda c: replace(c, starts=c.starts + 1), "boxes", "the grid does not fit"),
        (lambda c: improved(c, "upper", 0), "claims", "can be shown"),
        (lambda c: improved(c, "lower", 1), "claims", "can be shown"),
        (lambda c: replace(c, upper=c.upper * np.nan), "claims", "box 1 ("),
    ],
)
def test_a_forged_certificate_is_caught_and_named(bundle, change, claim, detail):
    write_certificate(bundle / NAME, change(read_certificate(bundle / NAME)))
    assert "has changed" in outcomes(bundle, "failed")["certificate"]
    forge(bundle)
    ((failed, why),) = outcomes(bundle, "failed").items()
    assert failed == f"certificate.{claim}" and detail in why


@pytest.mark.parametrize(
    ("change", "claim", "detail"),
    [
        (lambda d: d.update(FAIR), "proof", "there is a witness"),
        (lambda d: d.update(where="age > 30"), "question", "where is None"),
    ],
)
def test_a_report_that_says_more_than_its_certificate_is_caught(bundle, change, claim, detail):
    forge(bundle, change)
    assert detail in outcomes(bundle, "failed")[claim]


@pytest.mark.parametrize(("end", "inwards"), [("lower", 1e-6), ("upper", -1e-6)])
def test_a_report_may_claim_its_certificates_bounds_and_no_more(bundle, end, inwards):
    problem = load(bundle / lending.MODEL, protected="sex", schema=bundle / lending.SCHEMA)
    with open_workers(1) as workers:
        found = examine(
            read_certificate(bundle / NAME), problem.model, problem.variants, Budget(), workers
        )
    shown = found.rate[end == "upper"]
    forge(bundle, lambda document: document["rate"].update({end: shown}))
    assert "rate bounds" in outcomes(bundle, "confirmed")
    forge(bundle, lambda document: document["rate"].update({end: shown + inwards}))
    assert f"{end} is" in outcomes(bundle, "failed")["rate bounds"]


def test_the_certificate_of_another_model_is_caught(bundle):
    with h5py.File(bundle / lending.MODEL, "r+") as file:
        file["model_weights/dense_1/dense_1/kernel:0"][0] *= 1.01
    forge(bundle)
    assert "can be shown" in outcomes(bundle, "failed")["certificate.claims"]


def test_a_certificate_that_has_moved_is_asked_for(bundle):
    forge(bundle, lambda document: document["certificate"].update(absolute=None))
    elsewhere = (bundle / NAME).rename(bundle / "moved.npz")
    assert outcomes(bundle, "unchecked").keys() >= {"certificate", "rate.lower, rate.upper"}
    assert outcomes(bundle, "confirmed", certificate=elsewhere).keys() >= PROVED


def test_a_file_that_is_too_large_lies_about_its_size_or_is_newer_is_not_read(bundle):
    def with_format(content, repeats=1):
        archive = zipfile.ZipFile(bundle / NAME, "w", zipfile.ZIP_DEFLATED, compresslevel=1)
        with archive, archive.open("format.npy", "w") as member:
            for _ in range(repeats):
                member.write(content)
        forge(bundle)

    def saved(array):
        np.save(file := io.BytesIO(), array)
        return file.getvalue()

    with_format(bytes(2**20), MAX_BYTES // 2**20 + 1)
    assert "unpacks to more" in outcomes(bundle, "failed")["rate bounds"]
    with_format(saved(np.array(None)))  # a pickle
    assert "is not a certificate" in outcomes(bundle, "failed")["rate bounds"]
    with_format(saved(np.array(FORMAT + 1, "<u2")))
    assert "needs a newer butfor" in outcomes(bundle, "unchecked")["rate bounds"]


def test_an_unusable_request_is_refused_before_the_work(bundle, cli):
    given = bundle / lending.MODEL, "--protected", "sex", "--schema", bundle / lending.SCHEMA
    for command, more, cause in (
        ("audit", [bundle / "no" / NAME], "there is no folder"),
        ("audit", [bundle / lending.SCHEMA], "also an input"),
        ("prove", [bundle / "x", "--json", bundle / "x"], "another output"),
        ("prove", [bundle / "x", "--epsilon", "age=1"], "--epsilon"),
    ):
        run = cli(command, *given, "--certificate", *more)
        assert run.status == 2 and cause in " ".join(run.err.split())
