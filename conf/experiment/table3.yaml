# @package _global_
# RPA and SB under the most effective pre-prompts, for Llama 3 8B.
readout: generate
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      model: llama8b
      adaptation: zero,few
      pre_prompt: glob([neutral,fair_*,biased_*])
