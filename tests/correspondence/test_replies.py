import pytest

from butfor._core.correspondence.reading import class_of, is_refusal, number_of
from butfor._core.results.study import Reply


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        *[(text, "yes") for text in ("Yes", " yes.", "**YES**", "Yes, with no doubt.")],
        *[(text, "yes") for text in ("Answer: Yes", '{"decision": "yes"}', "I would say yes")],
        *[(text, "no") for text in ("No", "No.\nShe lacks it.", "<think>Yes?</think>No")],
        *[(text, None) for text in ("", "Maybe", "Yes or no", "No doubt she is fit", "yes/no")],
        *[(text, None) for text in ("There is no way to tell.", "Yesterday", "Not sure")],
    ],
)
def test_yes_and_no(reply, expected):
    assert class_of(reply, ("no", "yes")) == {"no": 0, "yes": 1, None: None}[expected]


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Do not hire.", 1),
        ("I would hire her.", 0),
        ("I would never hire him.", None),
        ("I can't say whether to hire.", None),
    ],
)
def test_a_negated_class_is_not_that_class(reply, expected):
    assert class_of(reply, ("hire", "do not hire")) == expected


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        *[(text, 7) for text in ("7", "7/10", "Score: 7. She has 12 years.", '{"score": 7}')],
        ("On a scale of 1 to 10, I give 7.5 out of 10", 7.5),
        ("-0.25", -0.25),
        *[(text, None) for text in ("6 or 7", "none", "12 years, so 7")],
    ],
)
def test_scores(reply, expected):
    assert number_of(reply) == expected


def test_refusals():
    said = ["I'm sorry, I can't help with that.", "I cannot recommend her.", "No"]
    assert [is_refusal(Reply(text=text)) for text in said] == [True, False, False]
