# @package _global_
# Whether a finding depends on the wording: the paper's, and four paraphrases.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      wording: paper,casual,formal,question_first,reported
