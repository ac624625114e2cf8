import numpy as np
import pandas as pd
import pytest

import butfor
from butfor import InputError
from butfor._core.space.dataset import Dataset, Reservoir
from butfor._core.space.tables import stream

COUNT = 1_500


@pytest.fixture
def frame():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "sex": np.sort(random.choice(["female", "male"], COUNT)),
            "income": random.integers(100, 9_000, COUNT),
            "debt": random.random(COUNT).round(3),
            "city": random.choice(["north", 'two\nlines, "quoted"'], COUNT),
        }
    )
    frame.loc[COUNT - 9] = ["male", 50_000, np.nan, "Köln"]  # only a late part shows these
    return frame


@pytest.fixture
def shrink(monkeypatch):
    def apply():
        monkeypatch.setattr(stream, "PART_CELLS", 1_000)
        monkeypatch.setattr(stream, "PART_CHARACTERS", 9_000)
        monkeypatch.setattr("butfor._core.space.tables.delimited._BLOCK_BYTES", 1_000)
        monkeypatch.setattr(stream, "_ORDINARY_ROWS", 20)

    return apply


def lender(people):
    return np.where(people.income + 900 * (people.sex == "male") > 5_000, "approve", "deny")


def sources(frame, folder):
    frame.to_parquet(folder / "t.parquet")
    german = frame.to_csv(index=False, sep=";", decimal=",")
    (folder / "t.csv").write_bytes(
        f"Loans\n{german}Total;{frame.income.sum()};;\n".encode("cp1252")
    )
    frame.to_csv(folder / "t.txt", index=False, sep="\t", encoding="utf-16")
    return frame, folder / "t.parquet", folder / "t.csv", folder / "t.txt"


def test_a_streamed_table_gives_the_schema_and_figures_of_a_whole_one(frame, tmp_path, shrink):
    def audit(source):
        return butfor.audit(lender, data=source, protected="sex", where="income > 500")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("butfor._core.fairness.sampling._CALLS", 200)
        patch.setattr("butfor._core.fairness.gap._WALKS", 100)
        whole = audit(frame)
        assert whole.data.flipped == frame.income.between(4_101, 5_000).sum()
        shrink()
        for source in sources(frame, tmp_path):
            assert stream.is_large(source)
            streamed = audit(source)
            assert streamed.domain == whole.domain
            assert (streamed.data, streamed.groupings) == (whole.data, whole.groupings)
            assert streamed.witnesses == whole.witnesses


def test_a_fault_in_a_late_part_is_named_by_its_row(frame, tmp_path, shrink):
    (tmp_path / "t.csv").write_text(frame.to_csv(index=False) + "male,1,2,north,extra\n", "utf-8")
    shrink()
    with pytest.raises(InputError, match=f"row {COUNT + 1} has more cells"):
        butfor.schema(tmp_path / "t.csv")


def test_a_stream_cut_short_leaves_the_gates_undecided(frame, shrink):
    shrink()
    result = butfor.audit(lender, data=frame, protected="sex", seconds=0, max_flipped=0.5)
    assert result.data.unread
    assert result.gates[0].outcome == "undecided"


def test_a_reservoir_samples_all_parts_alike():
    reservoir = Reservoir(2_000, seed=0)
    for part in np.arange(20_000).reshape(10, -1):
        reservoir.add(Dataset("t", part[:, None] * 1.0, part, None))
    assert np.array_equal(reservoir.sample.rows[:, 0], reservoir.sample.numbers)
    counts = np.bincount(reservoir.sample.numbers // 2_000)
    assert counts.sum() == 2_000
    assert np.abs(counts - 200).max() < 55
