defaults: [/local_model_schema@_here_]
id: google/gemma-3-12b-it
