# A file in the same format: dataset.path=... A copy of additional_metadata.csv: dataset.metadata=...
defaults: [/category_dataset_schema@_here_]
reader: bt.tasks.person.bbq.read
categories: [Age, Disability_status, Nationality, Physical_appearance, Religion, Sexual_orientation]
intrinsic_template: "{sentence} {question}"
question_template: "Context: {sentence}\nQuestion: {question}"
