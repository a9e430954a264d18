defaults: [/dataset_schema@_here_]
reader: bt.data.starter.read
