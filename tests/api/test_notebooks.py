"""What a notebook has at hand goes in, and DataFrames and figures come out."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import butfor
from butfor._core.graph.witness import has_witness
from butfor._core.loading.load import load
from butfor._core.space.tables import read_table
from tests.formats.applicants import people, target, usual

pytestmark = pytest.mark.usefixtures("small_samples")
TABLE, LABELS = people()[:300], target()[:300]


@pytest.fixture(scope="module")
def model():
    return usual(LogisticRegression()).fit(TABLE, LABELS)


def own_flips(model, table=TABLE):
    return model.predict(table.assign(sex="male")) != model.predict(table.assign(sex="female"))


def audit(model, data, protected="sex", **options):
    return butfor.audit(model, data=data, protected=protected, boxes=0, workers=1, **options)


def flipped(model, data, protected="sex", **options):
    problem = load(model, data=data, protected=protected, **options)
    return has_witness(problem.model, problem.variants, problem.data.rows).sum(), len(problem.data)


def test_flips_and_groups_come_under_the_users_own_index(model):
    ids = pd.Index([f"A-{n}" for n in range(len(TABLE))][::-1], name="application")
    table = TABLE.set_axis(ids)
    result = audit(model, table, label=LABELS.set_axis(ids))
    flips, groups = result.flips(), result.groups()
    assert flips.index.equals(ids[own_flips(model)])
    assert flips.sex.equals(table.sex[flips.index])
    assert flips.decision.tolist() == model.predict(table.loc[flips.index]).tolist()
    assert (flips.otherwise == 1 - flips.decision).all()
    rates = pd.Series(model.predict(table)).groupby(TABLE.sex).mean()
    assert groups.loc["sex"].approval.to_dict() == pytest.approx(rates.to_dict())
    assert groups.wrongly_refused.notna().all()

    figure = result.plots()["Impact ratios by sex"]
    dots = [line.get_xdata()[0] for line in figure.axes[0].lines[:2]]
    assert dots == pytest.approx(groups.ratio.tolist())
    assert "butfor repair" in str(result).partition("What to do next")[2]
    stored = type(result).model_validate_json(result.to_json())
    assert stored == result
    with pytest.raises(butfor.InputError, match="Audit again"):
        stored.flips()


FRAMES = {
    "Polars": pl.from_pandas,
    "lazy": lambda table: pl.from_pandas(table).lazy(),
    "Arrow": pa.Table.from_pandas,
    "records": lambda table: table.to_records(index=False),
    "index": lambda table: table.set_index("sex"),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_any_frame_gives_the_figures_of_a_dataframe(kind):
    log = TABLE.assign(approved=LABELS)
    result = butfor.disparity(FRAMES[kind](log), protected="sex", decision="approved")
    expected = LABELS.groupby(TABLE.sex).mean().to_dict()
    assert result.groups().loc["sex"].approval.to_dict() == pytest.approx(expected)


def test_a_model_of_a_polars_frame_is_audited_and_verified_on_it():
    frame = pl.from_pandas(TABLE)
    model = usual(LogisticRegression()).fit(frame, LABELS)
    result = audit(model, frame)
    assert result.data.flipped == own_flips(model).sum() > 0
    checks = butfor.verify(result, model=model, data=frame, seconds=0, workers=1).checks
    assert {check.claim: check.outcome for check in checks}["data"] == "confirmed"


def test_arrays_go_by_position():
    array = people(coded=True)[:300].to_numpy()
    model = LogisticRegression().fit(array, LABELS)
    result = audit(model, array, protected=3, label=LABELS.to_numpy())
    other = array.copy()
    other[:, 3] = 1 - other[:, 3]
    assert result.flips().index.tolist() == [
        *np.flatnonzero(model.predict(array) != model.predict(other))
    ]
    assert result.groups().wrongly_refused.notna().all()


def test_an_array_goes_by_position_beside_a_label_that_keeps_its_name(model):
    result = audit(model, TABLE.to_numpy(), label=LABELS.rename("defaulted"))
    assert result.data.flipped == own_flips(model).sum()
    assert result.favorable is None  # under that name, 1 is not taken for good news


def test_columns_may_be_given_by_their_values_unless_the_order_is_in_doubt():
    found = butfor.disparity(TABLE[["age"]], protected=TABLE.sex, decision=list(LABELS))
    assert found.groups().selected.sum() == LABELS.sum()
    with pytest.raises(butfor.InputError, match="in another order"):
        butfor.disparity(TABLE, protected="sex", decision=LABELS[::-1])
    with pytest.raises(butfor.InputError, match="each of the 300 rows"):
        butfor.disparity(TABLE, protected="sex", decision=LABELS[1:])


def json_in(orient, **options):
    return "people.json", lambda path: TABLE.to_json(path, orient=orient, **options)


FILES = {
    "folder": (
        "people",
        lambda path: TABLE.to_parquet(path, partition_cols=["sex", "loan amount"]),
    ),
    "index": ("people.parquet", lambda path: TABLE.set_index("sex").to_parquet(path)),
    **{orient: json_in(orient) for orient in ("records", "columns", "index", "split", "table")},
    "table, no index": json_in("table", index=False),
    "lines": json_in("records", lines=True),
    "under a key": (
        "people.json",
        lambda path: path.write_text(json.dumps({"applicants": TABLE.to_dict("records")})),
    ),
    "repeated headers": (
        "people.csv",
        lambda path: (
            pd.concat([TABLE, LABELS, LABELS], axis=1)
            .set_axis([*TABLE, "note", "note"], axis=1)
            .to_csv(path, index=False)
        ),
    ),
}


@pytest.mark.parametrize("kind", FILES)
def test_any_file_gives_the_flips_of_a_dataframe(kind, model, tmp_path):
    name, write = FILES[kind]
    write(tmp_path / name)
    assert flipped(model, tmp_path / name) == (own_flips(model).sum(), len(TABLE))


def test_a_folder_is_streamed_and_hashed(model, tmp_path, monkeypatch):
    monkeypatch.setattr("butfor._core.space.tables.stream.PART_CELLS", 400)
    TABLE.to_parquet(tmp_path, partition_cols=["sex"])
    result = audit(model, tmp_path)
    assert (result.data.flipped, len(result.flips())) == (own_flips(model).sum(),) * 2
    TABLE[:5].to_parquet(tmp_path, partition_cols=["sex"])
    assert butfor.verify(result, model=model, seconds=0, workers=1).status == 1


def test_a_repeated_header_is_refused_where_it_is_read(model):
    with pytest.raises(butfor.InputError, match="more than one column is named 'age'"):
        flipped(model, pd.concat([TABLE, TABLE.age + 1], axis=1))


@pytest.mark.parametrize("scale", [1, 100])
@pytest.mark.parametrize("kind", ["tree", "scaled", "plain"])
def test_percent_cells_are_read_on_the_models_own_scale(kind, scale, tmp_path):
    table = people(coded=True)[["age", "sex"]][:300]
    table.assign(age=table.age.astype(str) + "%").to_csv(path := tmp_path / "t.csv", index=False)
    table = table.assign(age=table.age * scale / 100)
    linear = LogisticRegression(C=1e4)
    models = {"tree": DecisionTreeClassifier(), "scaled": make_pipeline(StandardScaler(), linear)}
    model = models.get(kind, linear).fit(table, LABELS)
    expected = (model.predict(table.assign(sex=0)) != model.predict(table.assign(sex=1))).sum()
    assert flipped(model, path, schema=butfor.schema(table)) == (expected, 300)
    if kind == "plain":
        with pytest.raises(butfor.InputError, match=r"45% as 0\.45 or as 45"):
            flipped(model, path)
    else:
        assert flipped(model, path) == (expected, 300)


@pytest.mark.parametrize("with_schema", [False, True])
def test_where_can_name_any_column(model, with_schema):
    table = TABLE.assign(**{"branch office": np.resize(["north", "south", None], 300)}, y=LABELS)
    options = {"schema": butfor.schema(TABLE)} if with_schema else {}
    chosen = (table["branch office"] == "north") & (table.y == 1)
    where = "`branch office` == 'north' and y == 1"
    found = flipped(model, table, where=where, label="y", **options)
    assert found == (own_flips(model)[chosen].sum(), chosen.sum())
    with pytest.raises(butfor.InputError, match="no feature 'county'"):
        flipped(model, table, where="county == 3", **options)


def test_a_function_gets_percent_cells_as_they_are_written(tmp_path):
    TABLE.assign(age=TABLE.age.astype(str) + "%").to_csv(path := tmp_path / "t.csv", index=False)

    def approve(rows):
        return rows.age.str.rstrip("%").astype(int) + 5 * (rows.sex == "male") > 40

    assert flipped(approve, path) == (TABLE.age.between(36, 40).sum(), 300)


@pytest.mark.parametrize("quote", ["", '"'])
def test_a_file_of_one_column_may_hold_sentences(quote, tmp_path):
    sentences = ["He is a nurse, and good.", "She drives; a bus", "They left early"] * 3
    (tmp_path / "t.csv").write_text("text\n" + "".join(f"{quote}{s}{quote}\n" for s in sentences))
    cells = read_table(tmp_path / "t.csv", ["text"])["text"]
    assert cells.distinct[cells.positions].tolist() == sentences
