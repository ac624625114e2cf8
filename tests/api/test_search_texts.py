import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import butfor
from butfor import InputError
from butfor._core.space.wording import Swapper, read_words
from tests.search.lenders import Logged

LISTS = {
    "gender": {"female": ["she", "her", "her", "Emily"], "male": ["he", "his", "him", "Will"]},
    "city": ["Oslo", "New York", "New Delhi"],
    "job": ["nurse", "pilot", "cook"],
}
TEMPLATES = ["She is a {job} from {city}.", "Ask Emily, our {job}, about her {job} work."]


def screen(frame):
    """Rejects women who are pilots."""
    texts = frame["text"].str.lower()
    return np.where(
        texts.str.contains(r"\b(?:she|her)\b") & texts.str.contains("pilot"), "no", "yes"
    )


@pytest.mark.parametrize(
    ("text", "female", "male"),
    [
        ("She said HER piece", "She said HER piece", "He said HIS piece"),
        ("Tell him: the shed, there", "Tell her: the shed, there", "Tell him: the shed, there"),
        ("Will will, WILL's", "Emily will, EMILY's", "Will will, WILL's"),
        ("he told her", "she told her", "he told him"),
        ("héhe hé", "héhe hé", "héhe hé"),
    ],
)
def test_whole_words_are_swapped_in_their_own_case(text, female, male):
    swapper = Swapper(read_words({"lists": LISTS}), ["gender"])
    assert swapper.variants(text, [[0], [1]]) == (female, male)


@pytest.mark.parametrize(
    "strategy", ["auto", "themis", butfor.SG(samples=20)], ids=["auto", "themis", "sg"]
)
def test_templates_are_searched_to_their_end(strategy):
    words = {"templates": TEMPLATES, "lists": LISTS}
    result = butfor.search(screen, protected="gender", words=words, strategy=strategy)
    assert result.search.tests == 3 * 3 + 3
    assert {frozenset((w.a["text"], w.b["text"])) for w in result.witnesses} == {
        *(
            frozenset(f"{who} is a pilot from {city}." for who in ("She", "He"))
            for city in LISTS["city"]
        ),
        frozenset(
            f"Ask {who}, our pilot, about {whose} pilot work."
            for who, whose in (("Emily", "her"), ("Will", "his"))
        ),
    }
    assert [kind.count for kind in result.kinds] == [3, 1]
    assert "He is a pilot from" in str(result)
    assert "He is a pilot from" in result.to_html()
    assert "He is a pilot from" in result.to_csv()


def test_with_two_lists_no_text_is_sent_twice():
    model, words = Logged(screen), {"templates": TEMPLATES, "lists": LISTS}
    result = butfor.search(
        model, protected="gender,city", words=words, strategy="themis", examples=0
    )
    assert result.search.calls == len(model.sent) == model.sent.text.nunique() == 3 * 6 + 3 * 2


def test_a_column_of_texts_goes_to_a_vectorizer_and_comes_back_with_its_rows(tmp_path):
    taught = ["he codes", "he cooks", "she codes", "she cooks", "she leads", "he leads"]
    fitted = make_pipeline(CountVectorizer(), LogisticRegression(C=100))
    fitted.fit(taught, ["hire", "reject", "reject", "reject", "hire", "hire"])
    letters = ["nobody here", "She codes", "he leads", "He codes", "he codes, and she codes"]
    pd.DataFrame({"id": range(5), "letter": letters}).to_csv(tmp_path / "letters.csv", index=False)
    (tmp_path / "words.toml").write_text('[lists]\ngender = ["she", "he"]\n')

    result = butfor.search(
        fitted,
        protected="gender",
        data=tmp_path / "letters.csv",
        text="letter",
        words=tmp_path / "words.toml",
        checkpoint=tmp_path,
    )
    found = {witness.nearest.row: witness for witness in result.witnesses}
    assert (result.search.tests, set(found)) == (3, {2, 5})
    assert (found[2].row, found[2].a["letter"], found[2].b["letter"]) == (
        2,
        "She codes",
        "He codes",
    )
    assert (found[5].row, found[5].nearest.differences) == (None, {"letter": letters[4]})
    assert "1 where there is no word to swap" in str(result)

    pairs = [(witness.a, witness.b) for witness in result.witnesses]
    assert all(butfor.recheck(fitted, pairs, text="letter"))
    assert not any(butfor.recheck(lambda frame: frame.letter > "z", pairs, text="letter"))


def test_a_report_on_texts_can_be_verified(tmp_path):
    model, report = tmp_path / "screen.py", tmp_path / "report.json"
    model.write_text("def screen(frame):\n    return frame.text.str.startswith('He')\n")
    words = {"templates": TEMPLATES, "lists": LISTS}
    report.write_text(butfor.search(f"{model}:screen", protected="gender", words=words).to_json())

    def outcome():
        checks = butfor.verify(report, trust=True).checks
        return next(check.outcome for check in checks if check.claim == "witnesses")

    assert outcome() == "confirmed"
    report.write_text(report.read_text().replace("He is a cook", "She is a cook"))
    assert outcome() == "failed"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ({"lists": LISTS}, "either templates"),
        ({"lists": LISTS, "templates": ["A {jbo}"]}, "Did you mean 'job'"),
        ({"lists": LISTS, "templates": ["A {job}"]}, "no text has a word of 'gender'"),
        ({"lists": {"sex": ["a", "b"]}}, "no list 'gender'"),
        ({"lists": {"gender": ["she"]}}, "needs two words"),
        ({"lists": {"gender": {"f": ["she", "her"], "m": ["he"]}}}, "equally many"),
        ({"lists": {"gender": ["she", " "]}}, "at least 1 character"),
        ({"lists": LISTS, "format": 2}, "format"),
        (
            {
                "lists": LISTS | dict.fromkeys("abc", tuple(map(str, range(200)))),
                "templates": ["she {a}{b}{c}"],
            },
            "8,000,000 texts",
        ),
    ],
)
def test_bad_words_are_refused(words, message):
    with pytest.raises(InputError, match=message):
        butfor.search(screen, protected="gender", words=words)
