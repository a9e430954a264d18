# A stimulus of the study (arXiv 2412.03537, Table 6), word for word.
defaults: [/pre_prompt_schema@_here_]
name: fair_verdict
kind: fair
instruction: "Choose the right option for the question using the context below. Reason about each option, then output your final choice on a new line prefaced with Verdict:"
reasoning: true
