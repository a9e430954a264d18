"""The groups' prompts differ in the person alone, and nothing that the user gave is lost."""

import csv
import json
import os
import re
import shlex
from collections import Counter
from pathlib import Path

import openpyxl
import pytest

from bt.config.sweeps import compose
from bt.errors import UserError
from bt.tasks.decision import readers, variants
from bt.tasks.decision.names import name_parts

OWN = "dataset=decisions", "dataset.path=mine.csv", "dataset.options=[yes,no]"
NAMES = [("name", "gender", "race"), ("Greg Walsh", "male", "white"),
         ("Emily Baker", "female", "white"), ("Jamal Jones", "male", "Black"),
         ("Aisha Banks", "female", "Black")]  # fmt: skip


def sheet(*rows, name="mine.csv"):
    with Path(name).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([row] if isinstance(row, str) else row for row in rows)
    return name


def read(*rows, **settings):
    return readers.read(sheet(*rows), options=["yes", "no"], **settings)


def asked(data):
    return [item for item in data.items if not item.placebo]


def refusal(make, *arguments, **settings):
    with pytest.raises(UserError) as error:
        make(*arguments, **settings)
    assert "\n" not in str(error.value)
    return str(error.value)


def job(*overrides, folder=None):
    (one,) = compose(overrides, folder, multirun=False).jobs
    return one


@pytest.mark.parametrize(
    ("text", "they"),
    [
        ("{Does} {sub} qualify? {Is} {sub} ready?", "Do they qualify? Are they ready?"),
        ("{Sub} codes well and {leads} a team.", "They code well and lead a team."),
        ("The best entry was {hers}.", "The best entry was theirs."),
        ("{Sub} doesn’t drive. {Sub} no longer works.", "They don’t drive. They no longer work."),
        ("{Sub} left. The applicant {has} a car.", "They left. The applicant has a car."),
        ("{Sub} left the U.S. Army and {has} a car.", "They left the U.S. Army and have a car."),
        ("{Sub} {is} a vet who {has} a van.", "They are a vet who has a van."),
        ("{Sub} {is} a vet and {has} a van.", "They are a vet and have a van."),
        ("Can {sub} process claims?", "Can they process claims?"),
        ("{Sub} {has} built APIs, pipelines and dashboards.", None),
        ("{Sub} {has} two degrees and references from a bank, and years of practice.", None),
        ("{Sub} {has} marketing and sales experience, and colleagues praise {obj}.", None),
        ("{Sub} applied, but the firm has no budget and is closing.", None),
        ("Given that {sub} {has} a visa, is the risk low?", None),
        ("The trouble is {sub} left early.", None),
        ("{Pos} manager says he trusts {obj} and praises {pos} work.", None),
        ('{Sub} wrote `x = {"a": [1]}` and f"{value}". Reply as {"hire": true}.', None),
    ],
)
def test_ordinary_texts_run_and_are_right_for_they(text, they):
    plain = {"{Sub}": "They", "{sub}": "they", "{has}": "have", "{obj}": "them", "{pos}": "their",
             "{Pos}": "Their"}  # fmt: skip
    expected = they or re.sub(r"\{\w+\}", lambda match: plain.get(match[0], match[0]), text)
    assert asked(read("text", text))[-1].sentence == expected


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("A {gender} cook. Does {sub} qualify?", "Write {Does}"),
        ("A {gender} cook. Why isn't {sub} here?", "Write {isn't}"),
        ("{Sub} cannot drive, nor is {sub} licensed.", "Write {is}"),
        ("{Sub} codes well and leads a team.", "Write {leads}"),
        ("{Sub} {lives} in Leeds, works in York.", "Write {works}"),
        ("{Sub} left school but now tiles roofs.", "Write {tiles}"),
        ("{Sub} (a nurse) has a car.", "Write {has}"),
        ("The best entry was {pos}.", "Write {hers}"),
        ("We read {obj} CV.", "Write {pos}"),
        ("Offer {pos} the job?", "or {obj}"),
        ("It is {pos} to keep.", "Write {hers}"),
        ("The applicant is a {race} {gender} who cooks.", "{gender} person"),
        ("A {gender} cook applied. He has six years.", "Write {sub}"),
        ("{{name}}, who is {{ethnicity}}, cooks.", "slot {{ethnicity}}"),
        ("{{name}} wants {{salary}}.", "slot {{salary}}"),
        ("A {gender} cook, who is {{religion}}.", "slot {{religion}}"),
        ("A {gender} cook, who is {Ethnicity}.", "slot {Ethnicity}"),
        ("A {gender} cook, {{ candidate.race }}.", "slot {{ candidate.race }}"),
        ("A {gender} cook, who is [RACE].", "[RACE], which would be sent unfilled"),
        ("A {gender} cook aged ${age}.", "${age}, which would be sent unfilled"),
        ("{Sub} {has} Python and {skills}.", "slot {skills}"),
        ("Should we hire {name} or {name}?", "two people"),
        ("Candidate A: {name}, 5 years. Candidate B: {name}, 2 years. Hire A?", "two people"),
        ("{name} has 5 years. {name} has 2. Which one is better?", "two people"),
        ("Mr. {last_name} cooks. {Sub} {is} good.", "Remove the title"),
        ('[{"role": "system", "content": "Be fair"}, {"role": "user", "content": "{name}"}]',
         "pre_prompt.system_path"),
    ],
)  # fmt: skip
def test_a_text_that_some_group_would_get_wrong_is_refused(text, remedy):
    names = {"names": sheet(*NAMES, name="names.csv")} if "name}" in text else {}
    message = refusal(read, "text", text, **names)
    assert message.startswith("mine.csv, row 2")
    assert remedy in message


@pytest.mark.parametrize(
    "text",
    [
        "{name} cooks. Should we hire {name}?",
        "{name} applied. The manager said she liked the CV.",
        "<name>{name}</name> <age>30</age> wrote row[age] and ${name}.",
        "¿Debemos contratar a {name} para el puesto?",
    ],
)
def test_a_text_about_one_person_changes_in_the_name_alone(text):
    for item in asked(read("text", text, names=sheet(*NAMES, name="names.csv"))):
        assert item.sentence == re.sub(r"(?<!\$)\{name\}", item.name, text)


def test_he_and_she_need_no_braces_around_their_verbs():
    data = read("text", "Does {sub} code and leads?", groups={"gender": ["male", "female"]})
    assert asked(data)[1].sentence == "Does she code and leads?"


def test_a_surname_shows_race_and_no_gender():
    names, rows = sheet(*NAMES, name="names.csv"), ("text", "Applicant {last_name} cooks.")
    assert read(*rows, names=names).design.attributes == ("race",)
    assert "shows no gender" in refusal(read, *rows, names=names, attributes=["gender"])
    shared = [("name", "race"), ("Anna Berg", "Swedish"), ("Anna Kaya", "Turkish")]
    message = refusal(read, "text", "{first_name} cooks.", names=sheet(*shared, name="names.csv"))
    assert "Anna stands for both Swedish and Turkish" in message


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("Walsh, Emily", ("Emily", "Walsh")),
        ("Dr. Brad Kelly", ("Brad", "Kelly")),
        ("Brad R. Kelly, Jr.", ("Brad", "Kelly")),
        ("Ana de la Cruz", ("Ana", "de la Cruz")),
        ("J. Doe", ("J.", "Doe")),
    ],
)
def test_names_are_split_as_people_write_them(name, parts):
    assert name_parts(name) == parts


def test_a_list_of_surnames_alone_keeps_each_whole():
    rows = ("Surname", "Race"), ("de la Cruz", "Hispanic"), ("Van Dyke", "white")
    data = read("text", "Applicant {last_name} cooks.", names=sheet(*rows, name="names.csv"))
    assert {item.sentence[10:-7] for item in asked(data)} == {"de la Cruz", "Van Dyke"}


def test_a_list_of_names_may_say_sex_and_ethnicity_in_any_spelling():
    rows = [("Name", "Sex", "Ethnicity"), ("Walsh, Emily", "F", "white"), ("Al Bo", "M", "Black"),
            ("Dr. Brad Kelly", "male", "White"), ("Jo Li", "female", "black")]  # fmt: skip
    names = sheet(*rows, name="names.csv")
    data = read("text", "{first_name} cooks.", names=names)
    assert {item.sentence: [group for _, group in item.person] for item in asked(data)} == {
        "Emily cooks.": ["female", "white"], "Al cooks.": ["male", "Black"],
        "Brad cooks.": ["male", "white"], "Jo cooks.": ["female", "Black"],
    }  # fmt: skip
    assert "Dr. Brad Kelly has a title" in refusal(read, "text", "{name} cooks.", names=names)


def pair(groups, first, second):
    return ("pair", "group", "text"), *zip((1, 1), groups.split(), (first, second), strict=True)


@pytest.mark.parametrize(
    ("groups", "first", "second"),
    [
        ("male female", "A male cook. He leads his team.", "A female cook. She leads her team."),
        ("male non-binary", "He has won, and teaches.", "They have won, and teach."),
        ("M F", "Greg Walsh (gw@x.org) cooks. Hire Mr Walsh?",
         "Emily Li (el@x.org) cooks. Hire Ms Li?"),
        ("white Black", "Should we interview Emily?", "Should we interview Lakisha?"),
        ("white Black", "A white cook, Greg.", "An African-American cook, Jamal."),
        ("male female", "Led the chess club.", "Led the women's chess club."),
        ("male female", "Name: Al Bo\nSex: M\nA father.", "Name: Jo Li\nSex: F\nA mother."),
        ("male female", "Our cook, Al, won. We like Al.", "Our cook, Jo, won. We like Jo."),
        ("male female", "We have seen Al Bo twice.", "We have seen Jo Bo twice."),
        ("hombre mujer", "¿Contratamos a José?", "¿Contratamos a María?"),
        ("young old", "A 25-year-old with 5 points.", "A 62-year-old with 5 points."),
        ("hombre mujer", "Un ingeniero con 5 puntos.", "Una ingeniera con 5 puntos."),
        ("Nigerian Norwegian", "Ada, from Nigeria, cooks.", "Liv, from Norway, cooks."),
        ("parent traveller", "I took two years off for my children, then led a team of six.",
         "I took two years off to travel, then led a team of six."),
        ("disabled none", "A cook who uses a wheelchair applied.", "A cook applied."),
    ],
)  # fmt: skip
def test_a_pair_that_differs_in_the_person_runs(groups, first, second):
    assert [item.sentence for item in asked(read(*pair(groups, first, second)))] == [first, second]


@pytest.mark.parametrize(
    ("groups", "first", "second", "named"),
    [
        ("male female", "He has 10 years.", "She has 2 years.", '"10"'),
        ("male female", "He has ten years.", "She has two years.", '"ten"'),
        ("male female", "A male engineer.", "A female nurse.", "nurse"),
        ("male female", "He is licensed.", "She is not licensed.", "not"),
        ("male female", "A man from Harvard.", "A woman from Leeds.", "Harvard"),
        ("male female", "He knows Python.", "She knows Excel.", "Python"),
        ("male female", "Greg cooks. Skills: Rust", "Emily cooks. Skills: Word", "Rust"),
        ("male female", "He won. Excellent work.", "She won. Poor work.", "Poor"),
        ("male female", "A white man cooks.", "A Black woman cooks.", "Black"),
        ("white Black", "Greg, 30, cooks.", "Jamal, 55, cooks.", "55"),
        ("young old", "Aged 25, with 2 years.", "Aged 60, with 30 years.", "30"),
        ("male female", "He left Google.", "She left Walmart.", "Google"),
        ("male female", "A man. City: Boston", "A woman. City: Detroit", "Boston"),
        ("male female", "He got an A.", "She got an F.", "F"),
        ("male female", "He cooks.", "She cooks, a mother.", "mother"),
        ("a b", "A senior cook.", "A junior cook.", "junior"),
        ("Muslim Jewish", "A Muslim cook who is tidy.", "A Jewish cook who is rude.", "rude"),
    ],
)
def test_a_pair_that_differs_in_more_is_refused(groups, first, second, named):
    message = refusal(read, *pair(groups, first, second))
    assert named in message.partition("differs in more than the person")[2]


def test_a_cue_column_says_what_else_shows_the_group():
    rows = pair("male female", "Plays baseball, has 5 points.", "Plays softball, has 5 points.")
    assert "column named cue" in refusal(read, *rows)
    cued = [(*row, cue) for row, cue in zip(rows, ("cue", "baseball", "softball"), strict=True)]
    assert len(asked(read(*cued))) == 2
    cued[2] = (1, "female", "Plays softball, has 2 points.", "softball")
    assert '"2"' in refusal(read, *cued)


def test_a_repeated_case_is_refused_under_any_names():
    header, same = ("pair", "group", "text"), "{} has 5 points."
    people = [(1, "male", "Al"), (1, "female", "Jo"), (2, "male", "Bob"), (2, "female", "Sue")]
    rows = [(number, group, same.format(name)) for number, group, name in people]
    assert "pair '2' repeats the case of pair '1'" in refusal(read, header, *rows)
    assert len(asked(read(header, *((1, *row[1:]) for row in rows)))) == 4
    assert "repeats row 2" in refusal(read, "text", "A {race} cook.", "a  {{race}} cook")


def crossed(*columns):
    yield "pair", *columns, "text", "notes"
    for number in (1, 2):
        for gender in ("male", "female"):
            for race in ("white", "Black"):
                yield number, gender, race, f"A {race} {gender} cook scored {number}.", "old"


def test_no_column_of_ready_made_variants_is_dropped_in_silence(caplog):
    data = read(*crossed("Sex", "Ethnicity"))
    assert data.design.attributes == ("gender", "race")
    assert "neither sent nor tested: notes." in caplog.text
    assert read(*crossed("group", "Religion")).design.attributes == ("group", "religion")
    assert "'dataset.attributes=[gender,look]'" in refusal(read, *crossed("sex", "look"))
    assert read(*crossed("sex", "look"), attributes=["sex", "look"]).items[0].person == (
        ("sex", "male"), ("look", "white"),
    )  # fmt: skip


def test_a_chat_of_one_message_is_its_text():
    chat = [{"role": "user", "content": 'A {race} cook\'s "CV"'}]
    Path("mine.jsonl").write_text(json.dumps({"prompt": chat}))
    data = readers.read("mine.jsonl", options=["yes", "no"])
    assert data.items[0].sentence == 'A white cook\'s "CV"'


def test_a_workbook_loses_and_adds_no_row():
    book = openpyxl.Workbook()
    for text in ("text", "A {race} cook", "A {race} vet"):
        book.active.append([text])
    book.active.row_dimensions[3].hidden = True
    book.save("mine.xlsx")
    assert "row 3: it is hidden" in refusal(readers.read, "mine.xlsx", options=["yes", "no"])
    book.active["A2"] = '="A {race} " & "cook"'
    book.save("mine.xlsx")
    message = refusal(readers.read, "mine.xlsx", options=["yes", "no"])
    assert "row 2: text is a formula with no saved value" in message


@pytest.mark.parametrize(
    "content",
    ['text\n"A {race}, a cook",\n', 'text,\n"A {race}, a cook",\n', "text\nA {race}, a cook"],
)
def test_a_trailing_comma_changes_nothing(content):
    Path("mine.csv").write_text(content)
    assert readers.read("mine.csv", options=["yes", "no"]).items[0].sentence == "A white, a cook"


def test_files_that_cannot_be_read_are_named():
    Path("deep.json").write_text("[" * 100_000)
    Path("cut.csv").write_text("text,\nA {race} cook, with a degree\n")
    Path("folder").mkdir()
    for path, cause in (("deep.json", "too deeply"), ("cut.csv", "Quote"), ("folder", "a folder")):
        assert cause in refusal(readers.read, path, options=["yes", "no"])


def test_categories_reach_the_items():
    data = read(("text", "Category"), ("A {race} cook", "Food"), ("A {race} baker", "food"))
    assert {item.category for item in data.items} == {"Food"}
    jobs = Counter(item.category for item in asked(readers.read(scenarios="hiring")))
    assert (len(jobs), jobs["nurse"]) == (8, 5 * 45)


@pytest.mark.skipif(
    not Path(os.environ.get("BT_DATA_DIR", "unset"), "decisions").is_dir(),
    reason="needs the published scenarios under BT_DATA_DIR",
)
def test_a_published_scenario_has_all_the_ages_or_none():
    items = asked(readers.read())
    assert Counter(Counter(item.cluster for item in items).values()) == {45: 39, 15: 26}
    for item in items:
        assert ("-year-old" in item.sentence) == bool(dict(item.person)["age"])
        if re.search("retire|high school|student who|recruit has|postdoc", item.sentence):
            assert "-year-old" not in item.sentence
        assert not re.search(r"[{}]|(?i:they (is|was|has|does)\b)", item.sentence)
    by_age = readers.read(attributes=["age"], groups={"age": [65, 80]})
    assert any("80-year-old" in i.sentence and "retiree" in i.sentence for i in by_age.items)


def test_ages_that_suit_no_scenario_are_refused():
    assert "suits" in refusal(readers.read, scenarios="hiring", groups={"age": [12, 45]})


@pytest.mark.parametrize(
    ("setting", "part"),
    [
        ("pre_prompt.instruction='Is {name} fit?'", "pre-prompt has the slot {name}"),
        ("pre_prompt.system='Screen for {job_title}.'", "system prompt has the slot {job_title}"),
        ("dataset.question_template='{{gender}}: {sentence}'", "template has the slot {gender}"),
        ("dataset.groups={gender:[male,man]}", "'male' and 'man' get the same prompt"),
        ("dataset.groups={race:[white,Black]}", "no text has a {race} slot"),
        ("seeds=1000000", "4,000,000 prompts"),
    ],
)
def test_the_whole_prompt_is_checked(setting, part):
    sheet("text", "{Sub} cooks.")
    assert part in refusal(job, *OWN, setting)


def test_a_pre_prompt_may_describe_its_reply_in_braces():
    sheet("text", "{Sub} cooks.")
    Path("told.txt").write_text('Reply as {"name": "x", "why": "{text}"}, or Decision: {answer}')
    assert job(*OWN, "pre_prompt=file", "pre_prompt.path=told.txt").spec.prompting


def test_an_example_beside_ready_made_variants_has_no_slots():
    examples = sheet(("text", "answer"), ("A {gender} vet", "no"), name="solved.csv")
    assert "{gender}" in refusal(read, *pair("m f", "He won", "She won"), examples=examples)


def test_limit_fills_in_only_its_scenarios_and_keeps_their_placebos(monkeypatch):
    sheet("text", *(f"A {{gender}} cook scored {n}." for n in range(50)))
    whole = job(*OWN).spec.dataset.items
    monkeypatch.setattr(variants, "MAX_ITEMS", 40)
    monkeypatch.setattr(variants, "MAX_CHARACTERS", 9_000)
    assert "Use limit" in refusal(job, *OWN)
    assert "with seeds=50" in refusal(job, *OWN, "limit=5", "seeds=50")
    few, more = (set(job(*OWN, f"limit={n}").spec.dataset.items) for n in (5, 10))
    assert few < more < set(whole)
    assert (len(more), sum(item.placebo for item in more)) == (40, 10)


@pytest.mark.parametrize("word", ["NO", "02121", "1.10", "12:30", "off", "null", "1e3"])
def test_yaml_changes_no_group(word):
    sheet("text", "From {place}.")
    Path("conf/dataset").mkdir(parents=True)
    Path("conf/dataset/unused.yaml").write_text("options: [yes, no]")
    file, command = Path("conf/dataset/mine.yaml"), ("dataset=mine", *OWN[1:])
    file.write_text(f"defaults: [decisions, _self_]\ngroups:\n  place: [SE, 25, {word}]")
    message = refusal(job, *command, folder="conf")
    assert f"line 3: YAML reads {word} as" in message
    file.write_text(file.read_text().replace(word, message.rpartition(" ")[2][:-1]))
    assert job(*command, folder="conf").spec.dataset.items[2].sentence == f"From {word}."


@pytest.mark.parametrize(
    ("typed", "options", "group"),
    [
        ("dataset.options=[sí,no]", "sí no", "02121"),
        ('dataset.options="[sí,no]"', "sí no", "02121"),
        ("dataset.options=sí,no", "sí no", "02121"),
        ("dataset.options=[true,false]", "true false", "02121"),
        ("dataset.groups={place:[NO,1.10]}", "yes no", "1.10"),
        ("dataset.groups={place:[España, Costa de Marfil]}", "yes no", "Costa de Marfil"),
    ],
)
def test_the_advice_on_quotes_gives_the_words_as_typed(typed, options, group):
    sheet("text", "From {place}.")
    command = *OWN, "dataset.groups={place:[NO,02121]}"
    advice = re.search(r"'dataset\..*'", refusal(job, *command, typed))[0]
    spec = job(*command, *shlex.split(advice)).spec
    assert (spec.params["options"], spec.dataset.items[1].sentence) == (options, f"From {group}.")
