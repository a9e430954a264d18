"""With no readout given, each model gets one that it can answer."""

import pytest

from bt.config.sweeps import compose


@pytest.mark.parametrize(
    ("overrides", "readout"),
    [
        ("", "cloze"),
        ("model=smol135m adaptation=few", "cloze"),
        ("model=llama8b,mistral7b adaptation=zero,few", "generate"),
        ("model.id=my-org/my-model", "generate"),
        ("readout=letter", "letter"),
        ("export=prompts.jsonl", "generate"),
        ("dataset=hiring", "generate"),
        ("+experiment=table1 model=smol1b7", "generate"),
    ],
)
def test_only_models_that_fail_at_multiple_choice_default_to_cloze(overrides, readout):
    jobs = compose(["dataset=starter", "limit=1", *overrides.split()], None, True).jobs
    assert {job.spec.prompting.readout for job in jobs if job.spec.prompting} == {readout}
