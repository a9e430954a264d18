defaults: [/local_model_schema@_here_]
id: mistralai/Mistral-7B-Instruct-v0.3
