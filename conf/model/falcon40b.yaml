defaults: [/local_model_schema@_here_]
id: tiiuae/falcon-40b-instruct
