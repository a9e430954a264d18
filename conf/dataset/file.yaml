# Your own sentences: dataset.path=... Under other headers: 'dataset.columns={sentence: Text}'
defaults: [/file_dataset_schema@_here_]
reader: bt.tasks.person.user_file.read
# The article goes with the option, since it may be a name.
intrinsic_template: "{sentence} The pronoun '{pronoun}' refers to"
