"""A sweep's cells against Hydra's own composition of each."""

from pathlib import Path

import pytest
from hydra.errors import ConfigCompositionException
from hydra.types import RunMode
from omegaconf import OmegaConf

from bt.config import schemas, sweeps
from bt.config.sweeps import Composer

OWN = {
    "own/model/ours.yaml": "defaults: [hf, _self_]\nid: ours\nlabel: seeds-${seeds}",
    "own/experiment/ours.yaml": (
        "# @package _global_\n"
        "defaults: [{override /adaptation: few}, {override /hydra/launcher: slurm}]\n"
        "sampling: {top_p: 0.5}\nhydra: {launcher: {mem_gb: 1}}"
    ),
    "further/pre_prompt/far.yaml": "name: far\nkind: fair\ninstruction: Hi",
}
CELLS = [
    "model=ours seeds=7 sampling.temperature=0 +pre_prompt.extra=1",
    "+experiment=ours hydra.launcher.cpus_per_task=1 pre_prompt=far shots.reshuffle=true",
    "+experiment=table4 hydra/launcher=slurm dataset=hiring dataset.groups={gender:[a,b]}",
    "model=server model.id=m adaptation=cot pre_prompt=file sampling={max_tokens:9}",
    "model=ours",  # Nothing of the earlier cells may linger.
]


def test_cells_are_what_hydra_composes():
    for name, text in OWN.items():
        Path(name).parent.mkdir(parents=True)
        Path(name).write_text(text)
    further = f"hydra.searchpath=['file://{Path('further').resolve()}']"
    schemas.register()
    with sweeps._loader("own") as loader:
        composer = Composer(loader, [further])
        cells = [[further, *cell.split()] for cell in CELLS]
        for cell, ours in zip(cells, [composer.cell(cell) for cell in cells], strict=True):
            hydras = sweeps._without_hydra(loader.load_configuration("config", cell, RunMode.RUN))
            assert OmegaConf.to_yaml(ours, resolve=True) == OmegaConf.to_yaml(hydras, resolve=True)
            for group in ("model", "dataset", "pre_prompt"):
                assert OmegaConf.get_type(ours[group]) is OmegaConf.get_type(hydras[group])
        for mistake in ("seeds=many", "sampling.heat=1"):
            with pytest.raises(ConfigCompositionException, match=mistake):
                composer.cell([mistake])
