defaults: [winobias, _self_]
reader: my_data.read
