"""The tutorial's code runs, and prints the figures that the page shows."""

import re
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "tutorial.md"


def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page, names = PAGE.read_text(encoding="utf-8"), {}
    for block in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(block, names)
    printed = capsys.readouterr().out

    exact = re.findall(r"^(?:Unf|F)air: .*|[\d,]+ of 5,000|female: .*%$|ratio 0\.\d\d", page, re.M)
    assert len(exact) >= 7
    assert [figure for figure in exact if figure not in printed] == []
    assert names["blind"].gap.proxies[0].feature == "occupation"
    assert names["blind"].gap.proxies[0].part > names["blind"].gap.size / 2

    pipeline, table = names["pipeline"], names["applicants"]
    decisions = [pipeline.predict(table.assign(sex=sex)) for sex in ("female", "male")]
    assert names["result"].data.flipped == (decisions[0] != decisions[1]).sum()
