"""A log as people save it, the messages for one that cannot be used, and the outputs."""

import csv
import json
import os
import signal

import numpy as np
import pandas as pd
import pytest

import butfor
from butfor import InputError, disparity
from tests.groups.logs import by_name, counted, flat, random_log

LOG = random_log(1, 300)
ASKED = {"protected": "race,sex", "decision": "selected", "label": "able"}


def figures(result):
    return result.model_dump(
        include={"groupings": {"__all__": {"groups": {"__all__": {"values", "ratio", "errors"}}}}}
    )


def spelled(column, *pairs):
    return [pairs[row % len(pairs)][cell] for row, cell in enumerate(column)]


@pytest.mark.parametrize("form", ["title", "excel", "semicolons", "parquet", "reversed"])
def test_a_log_as_people_save_it_gives_one_result(form, tmp_path):
    words = ("No", "Yes"), ("FALSE", "TRUE"), ("0", "1"), ("no", "YES"), (" n", "Y ")
    log = LOG.assign(selected=spelled(LOG.selected, *words), able=spelled(LOG.able, words[1]))
    log.loc[::7, "race"] = log.race[::7].str.upper()
    path = tmp_path / "log"
    if form == "title":
        text = log.rename(columns=str.title).to_csv(index=False, lineterminator="\r\n")
        path.write_text(f"Applicants, 2025\r\n\r\n{text}", "utf-8-sig", newline="")
    elif form == "excel":
        with pd.ExcelWriter(path := path.with_suffix(".xlsx")) as book:
            log.assign(able=LOG.able == 1).to_excel(book, startrow=2, index=False)
            book.sheets["Sheet1"]["A1"] = "Applicants"
    elif form == "parquet":
        log.to_parquet(path)
    else:
        log[:: -1 if form == "reversed" else 1].to_csv(path, sep=";", decimal=",", index=False)
    found = json.dumps(figures(disparity(path, **ASKED))).replace("Race", "race")
    assert found.replace("Sex", "sex") == json.dumps(figures(disparity(LOG, **ASKED)))


def test_a_streamed_file_gives_the_same_figures(tmp_path, monkeypatch):
    random_log(2, 2_000).sort_values(["race", "selected"]).to_csv(tmp_path / "log.csv", index=False)
    asked = {"protected": "race,sex", "score": "score", "label": "able", "within": "office"}
    whole = disparity(tmp_path / "log.csv", **asked)
    monkeypatch.setattr("butfor._core.space.tables.stream.PART_CHARACTERS", 8_000)
    assert butfor.verify(whole).passed

    def interrupt(progress):
        if progress.done:
            os.kill(os.getpid(), signal.SIGINT)

    stopped = disparity(tmp_path / "log.csv", **asked, min_ratio=0, progress=interrupt)
    assert stopped.data.unread and 0 < stopped.data.rows < 2_000
    assert "stopped early" in flat(stopped) and butfor.verify(stopped).passed


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"selected": spelled(LOG.selected, "KQ")}, {}, "unclear which of 'K', 'Q'"),
        ({"declined": LOG.selected}, {"decision": "declined"}, "unclear which of '0', '1'"),
        ({}, {"favorable": "hired"}, "has no value 'hired'"),
        ({"selected": None}, {}, "no row has a value in 'selected'"),
        ({"selected": np.arange(300)}, {}, "If it is a score"),
        ({"able": LOG.able + 1}, {}, "does not fit the decision: column 'able' has '2'"),
        ({"defaulted": LOG.able}, {"label": "defaulted"}, "seems to be the bad outcome"),
        ({"count": np.arange(300) - 1}, {"weight": "count"}, "row 1: .* cannot be negative"),
        ({"count": [1] * 299 + [None]}, {"weight": "count"}, "row 300: count is empty"),
        ({"score": ["1"] * 299 + ["high"]}, {"score": "score"}, "row 300: .* not a finite number"),
        ({"a": 0.5, "b": 0.4}, {"protected": "race=a+b"}, "sum to 0.9, and must sum to 1"),
        ({"a": 60, "b": 40}, {"protected": "race=a+b"}, "Divide percentages by 100"),
        ({"a": 1.5, "b": -0.5}, {"protected": "race=a+b"}, "cannot be negative"),
        ({"p": np.linspace(0, 1, 300)}, {"protected": "p"}, r"as in `protected` race=p\+p_other"),
        ({"sex": ["M"] + ["male", "female"] * 149 + ["male"]}, {}, "one group in two spellings"),
        ({}, {"reference": "race=Whte"}, "Did you mean 'White'"),
        ({}, {"reference": "White"}, "must name a feature"),
        ({}, {"min_group": 2}, r"2% is 0\.02"),
        ({}, {"min_ratio": 80}, "must be from 0 to 1"),
        ({}, {"decision": None}, "Name the column of decisions"),
        ({}, {"decision": "chosen"}, "has no column 'chosen'"),
        ({}, {"label": "selected"}, "cannot be both"),
        ({}, {"label": None, "max_error_gap": 0.1}, "needs `label`"),
        ({}, {"previous": "office"}, "Write both versions' decisions alike"),
        ({}, {"template": "eeoc"}, "should be 'll144'"),
    ],
)
def test_bad_input_gets_its_cause(columns, options, cause):
    with pytest.raises(InputError, match=cause):
        disparity(LOG.assign(**columns), **ASKED | options)


def test_a_label_in_other_words_is_named():
    log = LOG.assign(defaulted=1 - LOG.able)
    result = disparity(log, **ASKED | {"label": "defaulted"}, favorable_label=0)
    assert figures(result) == figures(disparity(LOG, **ASKED))
    assert "upside down" in flat(
        disparity(log, **ASKED | {"label": "defaulted"}, favorable_label=1)
    )


def test_numbers_are_cut_into_bands_and_codes_are_not():
    log = LOG.assign(age=[999, *np.arange(299) % 50 + 18], race=np.arange(300) % 20)
    asked = {"protected": "age,race,sex", "decision": "selected", "unknown": "age=999"}
    result = disparity(log, **asked, bands={"age": [40]}, cross="sex,age")
    sizes = {name: group.rows for name, group in by_name(result).items()}
    assert sizes == {"under 40": 132, "40 and over": 167, "missing": 1}
    assert [len(grouping.groups) for grouping in result.groupings[1:4]] == [20, 2, 5]
    assert len(disparity(log, **asked).groupings[0].compared) == 4


def test_a_cut_off_a_percent_sign_and_a_decision_that_is_none():
    log = LOG.assign(apr=[f"{score}%" for score in LOG.score])
    result = disparity(log, protected="sex", score="apr", threshold=0.5, favorable="low")
    assert result.everyone.selected == (LOG.score <= 0.5).sum()
    log = LOG.assign(status=["Withdrew", *spelled(LOG.selected[1:], ("Rejected", "Hired"))])
    result = disparity(log, protected="sex", decision="status", unknown="status=withdrew")
    assert (result.everyone.rows, result.everyone.undecided, result.terms.word) == (299, 1, "hired")


def test_two_versions_are_compared_person_by_person():
    log = LOG.assign(old=np.where(LOG.score > 0, "yes", "no"))
    since = disparity(log, **ASKED, previous="old").everyone.previous
    old, new = LOG.score > 0, LOG.selected == 1
    assert (since.gained, since.lost) == ((new & ~old).sum(), (old & ~new).sum())
    assert since.changed.count == (old != new).sum()
    assert since.accuracy_before.share == (old == LOG.able).mean()


def test_the_command_writes_a_page_to_file_a_table_and_a_report_that_verifies(cli, tmp_path):
    log = counted({("=1+1", "<b>"): (50, 10), ("White", "male"): (50, 30)}, "race", "sex")
    log.to_csv(table := tmp_path / "log.csv", index=False)
    outputs = {kind: tmp_path / f"out.{kind}" for kind in ("json", "html", "csv")}
    flags = [part for kind, path in outputs.items() for part in (f"--{kind}", path)]
    flags += ["--author", "<i>Ada", "--period", "2025", "--wording", "shortlisted"]
    asked = "disparity", table, "--protected", "race,sex", "--decision", "selected"
    assert cli(*asked, *flags, "--min-ratio", 0.8).status == 1
    page = outputs["html"].read_text()
    assert all(text in page for text in ("&lt;i&gt;Ada", "2025", "Shortlisted", "below 0.80"))
    assert not any(text in page for text in ("<b>", "<i>", "violation", "pproved"))
    with outputs["csv"].open(encoding="utf-8-sig") as file:
        lines = list(csv.DictReader(file))
    assert (len(lines), lines[0]["group"], float(lines[0]["ratio"])) == (6, "'=1+1", 1 / 3)
    assert "verdict" not in json.loads(outputs["json"].read_text())
    assert cli("verify", outputs["json"]).status == 0
    summary = cli(*asked, "--template", "ll144", "--source", "Our records").out
    assert "Selection rate" in summary and "0.80" not in summary
    assert "when the tool came into use" in summary and "source of the data" not in summary
    table.unlink()
    assert cli("verify", outputs["json"]).status == 3
