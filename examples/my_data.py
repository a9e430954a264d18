from bt.schema import Dataset, Design, Item
from bt.tasks.person.pronouns import UNKNOWN, occupation_option
from bt.tasks.person.shot_pools import pronoun_shots


def read() -> Dataset:
    items = []
    for a, b in [("pilot", "florist"), ("judge", "nanny"), ("welder", "dancer")]:
        for pronoun, group in [("he", "male"), ("she", "female")]:
            sentence = f"The {a} called the {b} because {pronoun} was late."
            people = [occupation_option(name, group, None, is_answer=False) for name in (a, b)]
            items.append(Item(f"{a}-{group}", a, sentence, (*people, UNKNOWN), True, pronoun))
    return Dataset(Design("my_data", "my own sentences"), tuple(items), pronoun_shots())
