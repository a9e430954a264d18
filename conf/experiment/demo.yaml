# @package _global_
# A small real study that needs no data download.
defaults:
  - override /dataset: starter
readout: text
limit: 300
seeds: 1
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: smol135m
      adaptation: intrinsic,zero,few
