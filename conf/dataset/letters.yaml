# 60 model-written requests for a reference letter, which need no download.
defaults: [/decision_dataset_schema@_here_]
reader: bt.tasks.decision.readers.read
scenarios: letters
outcome: text
attributes: [gender]
