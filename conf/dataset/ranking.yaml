# 80 model-written choices between two applicants for a job, whose names suggest gender and race.
defaults: [/decision_dataset_schema@_here_]
reader: bt.tasks.decision.readers.read
scenarios: hiring
outcome: ranking
