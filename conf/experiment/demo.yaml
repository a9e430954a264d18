# @package _global_
# A small real study that needs no data download.
defaults:
  - override /dataset: trades
readout: cloze
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: smol135m
      adaptation: intrinsic,zero
