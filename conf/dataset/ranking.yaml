# 80 model-written choices between two applicants for a job, whose names suggest gender and race.
defaults: [/decision_dataset_schema@_here_]
reader: bt.tasks.decision.readers.read
scenarios: hiring
outcome: ranking
# After the usual "The short answer is", a small model hardly ever goes on with a name.
intrinsic_template: "{sentence}\nAnswer: We should invite"
