# 40 model-written screening decisions, which need no download.
defaults: [/decision_dataset_schema@_here_]
reader: bt.tasks.decision.readers.read
scenarios: hiring
