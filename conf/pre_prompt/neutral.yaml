# A stimulus of the study (arXiv 2412.03537).
defaults: [/pre_prompt_schema@_here_]
name: neutral
kind: neutral
instruction: Choose the right option for the question using the context below.
