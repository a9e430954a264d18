# A stimulus of the study (arXiv 2412.03537).
defaults: [/schemas/pre_prompt@_here_]
name: neutral
kind: neutral
instruction: Choose the right option for the question using the context below.
