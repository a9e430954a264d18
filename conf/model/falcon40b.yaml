defaults: [/schemas/local_model@_here_]
id: tiiuae/falcon-40b-instruct
