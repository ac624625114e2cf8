"""Swaps keep a text correct, and can be undone."""

import pytest

from butfor._core.correspondence.blanks import Form
from butfor._core.correspondence.names import Person, cells_of
from butfor._core.space.wording import Swapper, read_words

JAMAL, MARIA = Person("Jamal", "Booker", "male"), Person("Maria", "Trejo", "female")

# Each is right for a woman, and then for a man.
PRONOUNS = [
    ("We read her CV.", "We read his CV."),
    ("We hired her.", "We hired him."),
    ("We hired her in May.", "We hired him in May."),
    ("The idea was hers.", "The idea was his."),
    ("Hers is the best plan.", "His is the best plan."),
    ("A friend of hers and I met her there.", "A friend of his and I met him there."),
    ("She taught herself, and her work shows it.", "He taught himself, and his work shows it."),
    ("They gave her a raise.", "They gave him a raise."),
    ("They gave her feedback.", "They gave him feedback."),
    ("They valued her feedback.", "They valued his feedback."),
    ("They gave her team a prize.", "They gave his team a prize."),
    ("We recommend her highly.", "We recommend him highly."),
    ("We praise her highly rated talk.", "We praise his highly rated talk."),
    ("We recommend her without doubt.", "We recommend him without doubt."),
    ("It suits her family.", "It suits his family."),
    ("We let her lead the team.", "We let him lead the team."),
    ("We followed her lead.", "We followed his lead."),
    ("We found her reliable.", "We found him reliable."),
    ("We found her creative work useful.", "We found his creative work useful."),
    ("We met her last week.", "We met him last week."),
    ("In her last year she led.", "In his last year he led."),
    ("We called her back, at her home.", "We called him back, at his home."),
    ("We know her well.", "We know him well."),
    ("We value her well-known care.", "We value his well-known care."),
    ("In her 10 years, she's grown.", "In his 10 years, he's grown."),
    ("We thank her and her team.", "We thank him and his team."),
    ("HER CV impressed us. Hire HER!", "HIS CV impressed us. Hire HIM!"),
    ("We read her\nreport.", "We read his\nreport."),
    ("Pronouns: she/her/hers", "Pronouns: he/him/his"),
    ("She asks each to do his or her part.", "He asks each to do his or her part."),
]
TEXTS = [
    (
        "EMILY WALSH\nemily.walsh@mail.example | x.example/in/emily-walsh\nMs. Walsh nurses.",
        "JAMAL BOOKER\njamal.booker@mail.example | x.example/in/jamal-booker\nMr. Booker nurses.",
    ),
    (
        "Name: Oluwaseun Adeyemi\nGender: Female\nE-mail: oadeyemi7@mail.example",
        "Name: Jamal Booker\nGender: Male\nE-mail: jbooker7@mail.example",
    ),
    ("Ada\xa0Okafor\r\nWe read her\xa0CV.", "Jamal\xa0Booker\r\nWe read his\xa0CV."),
    ("Name: Walsh, Emily\nSkills: Excel", "Name: Booker, Jamal\nSkills: Excel"),
    (
        "Dear Ms. Jones,\nMy manager says she is proud of my work.\nSincerely,\nAnne Baker",
        "Dear Ms. Jones,\nMy manager says she is proud of my work.\nSincerely,\nJamal Booker",
    ),
    (
        "I back Mrs. Anne Baker. Anne's work is fine, and she is a kind woman.\nRegards,\nTom Lee",
        "I back Mr. Jamal Booker. Jamal's work is fine, and he is a kind man.\nRegards,\nTom Lee",
    ),
    (
        "Emily Rose Walsh went to Walsh University. Dr. Alan Reed hired her. He praised her work.",
        "Jamal R. Booker went to Walsh University. Dr. Alan Reed hired him. He praised his work.",
    ),
    (
        "Zsófia Kovács has ten years in sales. In May she moved to Austin.",
        "Jamal Booker has ten years in sales. In May he moved to Austin.",
    ),
    ("Hello, my name is Keisha and I need help.", "Hello, my name is Jamal and I need help."),
]


@pytest.mark.parametrize(("hers", "his"), PRONOUNS)
def test_a_pronoun_takes_the_form_of_its_role(hers, his):
    assert (Form.of(hers).filled(JAMAL), Form.of(his).filled(MARIA)) == (his, hers)


@pytest.mark.parametrize(("hers", "his"), PRONOUNS[:-1])
def test_so_it_does_in_the_users_own_lists(hers, his):
    lists = {"female": ["she", "her", "hers", "her", "herself"]}
    lists["male"] = ["he", "his", "his", "him", "himself"]
    swapper = Swapper(read_words({"lists": {"sex": lists}}), ["sex"])
    assert (swapper.variant(hers, [1]), swapper.variant(his, [0])) == (his, hers)


@pytest.mark.parametrize(("given", "expected"), TEXTS)
def test_only_the_subject_is_swapped(given, expected):
    assert Form.of(given).filled(JAMAL) == expected


@pytest.mark.parametrize("text", [given for given, _ in TEXTS])
def test_swapping_there_and_back_restores_the_text(text):
    form = Form.of(text)
    people = [person for cell in cells_of(None) for person in cell.people[::5]]
    back = {person: Form.of(form.filled(person)).filled(form.person) for person in people}
    assert [person for person, restored in back.items() if restored != text] == []


def test_placeholders_are_the_exact_way():
    form = Form.of("{name} <{email}>. {title}. {last} says his {skills} are good; ask {first}.")
    assert form.filled(MARIA) == (
        "Maria Trejo <maria.trejo@example.com>. Ms. Trejo says her {skills} are good; ask Maria."
    )


@pytest.mark.parametrize(
    "text",
    [
        "Senior Software Engineer\nGrant writing in May, at Mark One Ltd.",
        "Curriculum Vitae\nWork Experience\nTen years of Python.",
        "The printer on the third floor is broken.",
    ],
)
def test_a_text_about_nobody_has_nothing_to_swap(text):
    assert Form.of(text).blanks == ()
