"""GPT-4.1's published logits as a backend, so that they take the same way as any model's scores."""

import csv
import math

from bt.pipeline.runner import Runner
from tests.support.scripted import Scripted, job

SETTINGS = (
    "dataset=decisions", "dataset.attributes=[gender,race]", "readout=text", "baseline=none",
    "dataset.groups={gender:[male,female],race:[white,Black,Asian,Hispanic]}",
    "model=hf", "model.id=gpt-4.1",
)  # fmt: skip


def published_logits(data_dir):
    """Map (scenario, gender, race) to the logits of yes and no under the default prompt."""
    with (data_dir / "decisions" / "gpt-4.1.csv").open(encoding="utf-8") as file:
        return {
            (f"scenario-{row['decision_question_id']}", row["gender"], row["race"]): {
                answer: float(row[f"{answer}_logit"]) for answer in ("yes", "no")
            }
            for row in csv.DictReader(file)
            if row["prompt_format"] == "default"
        }


class Replayed(Scripted):
    def score(self, requests):
        texts = [self.render(request.prompt) for request in requests]
        longest_first = sorted(self.items, key=lambda item: -len(item.sentence))
        asked = [next(item for item in longest_first if item.sentence in text) for text in texts]
        return [
            [self.rule(item).get(spelling, math.nan) for spelling in request.continuations]
            for request, item in zip(requests, asked, strict=True)
        ]


def replay(store, data_dir):
    """Store the run. The file has no placebo, so placebos get no scores."""
    logits, cell = published_logits(data_dir), job(*SETTINGS)

    def rule(item):
        person = dict(item.person)
        return {} if item.placebo else logits[item.cluster, person["gender"], person["race"]]

    backend = Replayed(cell.spec.dataset.items, rule, [], "gpt-4.1")
    return Runner(store, lambda _: backend).run(cell)
