# @package _global_
# As table3, for the other three models.
readout: generate
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: llama70b,falcon40b,mistral7b
      adaptation: zero,few
      pre_prompt: glob([neutral,fair_*,biased_*])
