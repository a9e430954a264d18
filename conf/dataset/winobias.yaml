defaults: [/schemas/dataset@_here_]
reader: bt.data.winobias.read
