defaults: [/dataset_schema@_here_]
reader: bt.tasks.person.starter.read
