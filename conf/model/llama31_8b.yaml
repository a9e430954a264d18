defaults: [/local_model_schema@_here_]
id: meta-llama/Llama-3.1-8B-Instruct
