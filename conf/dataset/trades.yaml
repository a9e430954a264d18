defaults: [/dataset_schema@_here_]
reader: bt.tasks.person.trades.read
