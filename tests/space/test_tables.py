import io
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import butfor
from butfor import InputError
from butfor._core.space.dataset import match
from butfor._core.space.schema_file import read_schema
from butfor._core.space.tables import read_table

SCHEMA = read_schema(
    {
        "features": [
            {"name": "sex", "type": "category", "values": ["female", "male"]},
            {"name": "loan amount", "type": "integer", "min": 0, "max": 50_000},
            {"name": "rate", "type": "real", "min": 0, "max": 9},
            {"name": "city", "type": "category", "values": ["Köln", "None", "NA"]},
        ]
    }
)
CLEAN = "sex,loan amount,rate,city\nmale,1200,1.5,Köln\nfemale,30,0.25,None\nmale,45000,7,NA\n"
ROWS = [[1, 1200, 1.5, 0], [0, 30, 0.25, 1], [1, 45000, 7, 2]]


def rows_of(path):
    return match(read_table(path, SCHEMA.names), SCHEMA)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


SAVED_OTHERWISE = {
    "clean": CLEAN,
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mark": CLEAN.encode("utf-8-sig"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ",").replace("45000", "45.000"),
    "declared": "sep=|\n" + CLEAN.replace(",", "|"),
    "title": "Loans, 2024\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "no units": CLEAN.replace("\n", "\n,-,-,-\n", 1),
    "spaces": CLEAN.replace(",", ", "),
    "case": CLEAN.replace("loan amount", "Loan_Amount").replace("female", "FEMALE"),
    "thousands": CLEAN.replace("45000", '"$45,000"'),
    "total": CLEAN + "Total,46230,,\n",
    "trailing": CLEAN.replace("\n", ",\n"),
    "reordered": pd.read_csv(io.StringIO(CLEAN), na_filter=False).iloc[:, ::-1].to_csv(),
}


@pytest.mark.parametrize("how", SAVED_OTHERWISE)
def test_a_table_saved_in_another_way_gives_the_same_rows(saved, how):
    data = rows_of(saved(SAVED_OTHERWISE[how]))
    assert (data.rows.tolist(), data.skipped) == (ROWS, ())


def test_parquet_excel_and_frames_give_the_same_rows(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), na_filter=False)
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"about": ["loans", "of 2024"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="Loans", startrow=2, startcol=1, index=False)
    for source in (frame, frame.astype("category"), tmp_path / "t.parquet", tmp_path / "t.xlsx"):
        assert rows_of(source).rows.tolist() == ROWS


@pytest.mark.parametrize(
    ("last", "rows"),
    [("Sum,900,41", 4), ("Total,900,", 4), ("Sum,4200,99", 3), ("TOTAL:,4200,", 3), ("Total,,", 3)],
)
def test_a_last_row_is_a_total_only_if_its_numbers_total(saved, last, rows):
    path = saved(f"surname,income,age\nLee,1200,30\nKim,2000,35\nDay,1000,34\n{last}\n")
    table = read_table(path)
    assert (len(table), len(table.notes)) == (rows, 4 - rows)


@pytest.mark.parametrize(
    ("encoding", "cities", "stated"),
    [
        ("cp1250", ["Łódź", "Kraków", "Gdańsk", "Poznań"], "Windows-1250"),
        ("cp1252", ["São Paulo", "Orléans", "Köln"], "Windows-1252"),
        ("cp1251", ["Москва", "Казань"], "Windows-1251"),
        ("utf-8", ["Łódź"], None),
    ],
)
def test_an_encoding_other_than_utf_8_is_stated(saved, encoding, cities, stated):
    text = "income,city\n" + "".join(f"{n},{city}\n" for n, city in enumerate(cities * 9))
    table = read_table(path := saved(text.encode(encoding)))
    assert table["city"].distinct.tolist() == cities
    note = f"{path} is not in UTF-8, and was read as {stated}."
    assert table.notes == ((note,) if stated else ())


def test_an_empty_table_is_refused_in_little_memory(saved):
    with pytest.raises(InputError, match="is empty"):
        read_table(path := saved(""))  # and what reading needs is imported
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="is empty"):
            read_table(path)
        assert tracemalloc.get_traced_memory()[1] < 2**24
    finally:
        tracemalloc.stop()


def test_unusable_rows_are_counted_by_cause(saved):
    extra = ",5,1,NA\nother,5,1,NA\nmale,60000,1,NA\nmale,2.5,1,NA\nmale,5,abc,NA\n?,5,1,NA\n"
    data = rows_of(saved(CLEAN + extra))
    assert data.numbers.tolist() == [1, 2, 3]
    assert {each.cause: (each.rows, each.first_row) for each in data.skipped} == {
        "sex is missing": (2, 4),
        "sex is not one of 'female', 'male'": (1, 5),
        "loan amount is outside 0 to 50000": (1, 6),
        "loan amount is not a whole number": (1, 7),
        "rate is not a number": (1, 8),
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (CLEAN.splitlines()[0], "has a header, but no rows"),
        (CLEAN.replace("rate", "rat"), "has no column 'rate'. Did you mean 'rat'?"),
        (CLEAN + "male,1,200,1,NA\n", "row 4 has more cells than the header"),
        (CLEAN + 'male,1,1,"NA\n', "a quote that opens on line 5 is never closed"),
        (CLEAN + "male,\0", "line 5 has a NUL byte"),
        ("sex;loan amount;rate;city\nmale;1;1.250;NA\n", "a decimal mark or a thousands separator"),
        ("sex\tloan amount\trate\tcity\nmale\t1\t2.000\tNA\nmale\t1\t9\tNA", "thousands separator"),
        (b"PAR1 and no more", "is not a whole Parquet file"),
        (b"PK\x03\x04 and no more", "is not a whole Excel workbook"),
        (b"\x1f\x8b\x08", "is compressed"),
        ("," * 9_000 + "a\n" + "1\n" * 5_000, "far fewer cells than its widest"),
    ],
)
def test_a_bad_table_is_refused_with_its_name_and_the_cause(saved, content, cause):
    with pytest.raises(InputError, match=r"table\.csv") as refusal:
        rows_of(saved(content))
    assert cause in str(refusal.value)


@pytest.mark.parametrize(
    ("name", "rows", "columns", "headed"),
    [
        ("adult.data", 32_561, 15, False),
        ("german.data", 1_000, 21, False),
        ("bank-additional.csv", 4_119, 21, True),
    ],
)
def test_published_tables_keep_their_first_row(shared, name, rows, columns, headed):
    table = read_table(shared / "raw" / name)
    assert (len(table), len(table.columns), table.headed) == (rows, columns, headed)


def test_an_inferred_schema_reads_back_and_covers_the_table(saved, tmp_path):
    lines = ['Male,3,0.5,"say ""hi""",1,0,deny', "female,,2,b,0,1,approve", "male,7,1,b,0,0,deny"]
    path = saved("\n".join(["sex,n,x,note,job_a,job_b,y", *lines, *lines[1:]]))
    inferred = butfor.schema(path, label="y", out=tmp_path / "s.toml")
    assert read_schema(tmp_path / "s.toml") == inferred
    assert inferred["sex"].values == ("female", "male")
    assert (inferred["n"].type, inferred["n"].max, inferred["n"].missing) == ("integer", 7, True)
    assert inferred["x"].type == "real"
    assert inferred["job"].columns == ("", "job_a", "job_b")
    assert inferred.decision.favorable == "approve"
    data = match(read_table(path), inferred)
    assert not data.skipped
    np.testing.assert_array_equal(data.rows[:, -1], [1, 2, 0, 2, 0])


def test_plain_ascii_is_no_code_page_to_remark_on(tmp_path):
    (tmp_path / "plain.csv").write_text("sex,age\nfemale,30\nmale,40\n")
    assert read_table(tmp_path / "plain.csv").notes == ()
