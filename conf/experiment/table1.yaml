# @package _global_
# RPA and SB: intrinsic, zero-shot and few-shot.
readout: generate
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: llama8b,llama70b,falcon40b,mistral7b
      adaptation: intrinsic,zero,few
