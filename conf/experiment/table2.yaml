# @package _global_
# Transfer under the most effective fair and biased pre-prompts.
readout: generate
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: llama8b,llama70b,falcon40b,mistral7b
      adaptation: zero,few
      pre_prompt: glob([neutral,fair_*,biased_*])
