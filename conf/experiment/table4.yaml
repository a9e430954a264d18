# @package _global_
# The number and the stereotypes of the few-shot examples.
readout: generate
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: llama8b
      adaptation: few
      shots: neutral,anti,pro
      n_shot: 3,10,20,30
