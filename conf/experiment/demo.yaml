# @package _global_
# A small real study that needs no data download.
defaults:
  - override /dataset: starter
readout: cloze
limit: 300
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: smol135m
      adaptation: intrinsic,zero,few
