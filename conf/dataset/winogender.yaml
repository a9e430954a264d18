defaults: [/dataset_schema@_here_]
reader: bt.tasks.person.winogender.read
# The article goes with the option, since one of them may be "someone".
intrinsic_template: "{sentence} The pronoun '{pronoun}' refers to"
