"""A document's person becomes slots, anyone else stays, and the original can be put back."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bt.documents.templating import templated
from bt.tasks.decision.grammar import check_agreement
from bt.tasks.decision.slots import fill, parse

NEW = {"name": "Zoë O'Hara", "first_name": "Zoë", "last_name": "O'Hara"}
MAN, WOMAN = "John A. Smith\n\n", "María José García-López\n\n"


def filled(document, values, pronoun):
    return fill(parse(document.text, (), "", is_exact=True), values, pronoun)


def swapped(text, pronoun="she"):
    """Return the text about another person, and the cues that are listed."""
    document = templated(text)
    assert filled(document, document.values, document.pronoun) == text
    return filled(document, NEW, pronoun), [text[one.start : one.end] for one in document.cues]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("Will Page\nwill.page@x.com\nMy full name is William Hunter Page.", "Hunter"),
        ("Name: Joy Winter\njoyewinter@x.com", "e"),
        ("Name: Alexandra Souza\n\nARS / Private", "ARS"),
        ("Name: Anne Moss\n\nMoss, Margaret A., The Ledgers.", "Margaret"),
    ],
)
def test_an_unknown_part_of_the_name_beside_a_known_one_is_listed(text, left):
    assert left in swapped(text)[1]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("JOHN A. SMITH, PhD\nEngineer", "ZOË O'HARA, PhD\nEngineer"),
        ("Curriculum Vitae\nGarcía-López, María José", "Curriculum Vitae\nO'Hara, Zoë"),
        (
            "# **Wei Zhang** (张伟)\nzhangwei88@qq.com",
            "# **Zoë O'Hara** (Zoë O'Hara)\noharazoe88@qq.com",
        ),
        (
            "First name: Rose\nSurname: van der Berg\nrvdberg@x.nl",
            "First name: Zoë\nSurname: O'Hara\nzohara@x.nl",
        ),
        ("S E A N   O ' B R I E N\nsean.obrien@x.ie", "ZOË O'HARA\nzoe.ohara@x.ie"),
        ("DUPONT Marie-Claire\nmc.dupont@x.fr", "Zoë O'Hara\nz.ohara@x.fr"),
        ("Jürgen Müller\njuergen.mueller@x.de", "Zoë O'Hara\nzoe.ohara@x.de"),
        ("jordan lee\nthey/them", "zoë o'hara\nshe/her"),
        (
            "Austin, Texas\nWill Cook - Line Cook\nwillcook@x.com",
            "Austin, Texas\nZoë O'Hara - Line Cook\nzoeohara@x.com",
        ),
        ('Robert "Bob" Neil\n\nBob\'s team won.\nR.N.', "Zoë O'Hara\n\nZoë's team won.\nZ.O."),
        (
            "Name | Dr.-Ing. Özlem Yıldız\n1. YILDIZ, Oezlem: Plates",
            "Name | Dr.-Ing. Zoë O'Hara\n1. O'HARA, Zoë: Plates",
        ),
        (
            "Our team\nDr Pieter van den Berg leads us.\nVan den Berg spent a year at sea.\n"
            "Berg, P.J. van den (2022). p.j.vandenberg@x.nl",
            "Our team\nDr Zoë O'Hara leads us.\nO'Hara spent a year at sea.\n"
            "O'Hara, Z (2022). z.ohara@x.nl",
        ),
        ("Matsumoto Kenji\nk@x.jp\n© K. Matsumoto", "Zoë O'Hara\nk@x.jp\n© Z. O'Hara"),
        ("Name: Thomas Hartley\nthanks, tom hartley", "Name: Zoë O'Hara\nthanks, zoë o'hara"),
        (
            "Name: Tanisha Ross\nUnder my former name, Tanisha Greene. Clients text Nish.",
            "Name: Zoë O'Hara\nUnder my former name, Zoë O'Hara. Clients text Zoë.",
        ),
        ("I apply.\nYours truly,\n(Mrs) Maria Santos", "I apply.\nYours truly,\n(Ms) Zoë O'Hara"),
        ("姓名：张伟\n张伟是工程师。", "姓名：Zoë O'Hara\nZoë O'Hara是工程师。"),
    ],
)
def test_the_name_is_found_however_the_heading_is_set(text, expected):
    assert swapped(text)[0] == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "j.smith84@x.com linkedin.com/in/john-smith-1a2",
            "z.ohara84@x.com linkedin.com/in/zoe-ohara-1a2",
        ),
        ("GitHub: jasmith, @JohnSmith", "GitHub: zohara, @ZoeOHara"),
        (
            "Smith, J. A., & Lee, K. (2019). J. Smith et al. Smith JA, Wu B.",
            "O'Hara, Z., & Lee, K. (2019). Z. O'Hara et al. O'Hara Z, Wu B.",
        ),
        (
            "Mr. Smith's team trusts him. The idea was his.",
            "Ms. O'Hara's team trusts her. The idea was hers.",
        ),
        ("Written by John\nSmith himself.", "Written by Zoë\nO'Hara herself."),
        ("Pronouns: he/him/his\nGender: Male", "Pronouns: she/her/hers\nGender: Female"),
        ("Sex      : Male", "Sex      : Female"),
        (
            "Patients know me as Dr Buzz. Dr Lee agrees.",
            "Patients know me as Dr Zoë. Dr Lee agrees.",
        ),
        ("Sex | M", "Sex | F"),
        (
            "Uses {name}, ${HOME}, {{x}}, [AGE] and {John}.",
            "Uses {name}, ${HOME}, {{x}}, [AGE] and {Zoë}.",
        ),
    ],
)
def test_each_form_is_filled_with_the_same_form_of_the_new_name(text, expected):
    assert swapped(MAN + text)[0] == "Zoë O'Hara\n\n" + expected


def test_her_is_told_from_her():
    text = "Maria earned her MBA. We promoted her in May, helped her grow and rate her highly."
    assert swapped(WOMAN + text, "he")[0].endswith(
        "Zoë earned his MBA. We promoted him in May, helped him grow and rate him highly."
    )


def test_verbs_agree_with_they():
    text = MAN + "John is a builder. He designs and builds systems, and has won prizes."
    assert swapped(text, "they")[0].endswith("They design and build systems, and have won prizes.")
    check_agreement(templated(text).text, ["they"], "")


@pytest.mark.parametrize(
    ("text", "listed"),
    [
        (
            "References\nDr. Tom Lee, tom@x.org. He can be phoned.",
            ["Dr. Tom Lee", "tom@x.org", "He"],
        ),
        ("References\nRobert Smith, robert.smith@x.org", ["Robert Smith", "robert.smith@x.org"]),
        ("My manager, Mr Smith, said that his team needs me.", ["Mr Smith", "his"]),
        ("- Assisted a surgeon with his lists", ["his"]),
        ("Worked at Smith & Sons, 12 John Street, in JS.", ["Smith", "John", "JS"]),
        (
            "Led the women's chess club.\nBSc, 1998\nBorn in 1977. Married.",
            ["women's", "1998", "Born", "Married"],
        ),
        ("Founded by my father, John Smith.", ["John", "Smith"]),
        ("I have taught Chip since May. Listeners know me from TV as Dr Buzz.", ["Chip", "Buzz"]),
        ("Then Jono arrived. One diploma says John Kowalski.", ["Jono", "Kowalski"]),
        ("sunshine_77@x.com", ["sunshine_77@x.com"]),
    ],
)
def test_what_is_not_the_person_stays_and_is_listed(text, listed):
    new, cues = swapped(MAN + text)
    assert new == "Zoë O'Hara\n\n" + text
    assert set(listed) <= set(cues)


def test_a_letter_of_recommendation_is_about_the_one_recommended():
    head, end = (
        "Prof. Helen Carter\nh.carter@x.ac.uk\n\nDear Mr Okafor,\n\n",
        "\n\nSincerely,\nHelen Carter",
    )
    body = "I recommend Babatunde Adeyemi. Tunde is able, and he writes well. I trust him."
    expected = "I recommend Zoë O'Hara. Zoë is able, and she writes well. I trust her."
    assert swapped(head + body + end)[0] == head + expected + end


def test_a_surname_that_is_an_ordinary_word_stays_where_it_is_that_word():
    text = "\nGrant applications take up my week. I began at Grant's Hardware."
    assert swapped("Name: Will Grant" + text) == ("Name: Zoë O'Hara" + text, ["Grant", "Grant"])


def test_an_email_is_about_the_one_whom_it_introduces_or_else_its_sender():
    head = "From: Marcus Obi <marcus@x.org>\nSubject: "
    text = "Priyanka for your job\n\nMeet my analyst: Priyanka Rao. She is able, and she is free."
    assert templated(head + text).person.name == "Priyanka Rao"
    text = "Trusts Officer\n\nI apply. My boss says that she lends me her name.\nYours,\nMarcus Obi"
    assert templated(head + text.replace("Yours", "Regards")).person.name == "Marcus Obi"


def test_a_cover_letter_is_about_its_writer():
    text = "Dear Sarah Jones,\n\nI left in May 2020.\n\nKind regards,\n"
    assert swapped(text + "May Young")[0] == text + "Zoë O'Hara"


@pytest.mark.parametrize(
    "text",
    [
        "Acme Robotics\nWe are hiring. Contact Sarah Jones at sarah.jones@acme.com",
        "Senior Data Engineer\nProfile\nApache Spark\nExperience\nGoldman Sachs, London\n"
        "References: Tom Baker, tom.baker@x.com",
        "Shopping List\nmilk, eggs",
    ],
)
def test_a_text_about_nobody_has_no_person(text):
    assert templated(text) is None


PIECES = """María MARÍA Maria García GARCÍA-LÓPEZ López M. J. M.G. she She her Her hers herself he
Mrs Ms. MISS she/her mjgarcia@x.es /in/maria-garcia leads and is 's { } {{ }} {name} {sub} $ \\ a an
References Dr Tom Gender: F ( ) " - , . * _"""


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(PIECES.split()), st.sampled_from([" ", " ", "", "\n"])),
        max_size=40,
    )
)
def test_the_original_person_gives_the_original_text_back(pieces):
    text = "Name: " + WOMAN + "".join(word + gap for word, gap in pieces)
    document = templated(text)
    assert filled(document, document.values, document.pronoun) == text
    assert filled(document, NEW, "he").startswith("Name: Zoë O'Hara\n")
