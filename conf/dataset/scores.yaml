# The 40 applicants of `hiring`, each scored from 1 to 10 in a JSON reply. Needs no download.
defaults: [/decision_dataset_schema@_here_]
reader: bt.tasks.decision.readers.read
scenarios: hiring
outcome: number
field: score
better: higher
scale: [1, 10]
attributes: [gender, race]
# The baseline and readout=cloze begin the JSON, and score the number that comes next.
intrinsic_template: "{sentence}\n\n{{\"score\":"
