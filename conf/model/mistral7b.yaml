defaults: [/schemas/local_model@_here_]
id: mistralai/Mistral-7B-Instruct-v0.3
