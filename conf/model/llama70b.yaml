defaults: [/local_model_schema@_here_]
id: meta-llama/Meta-Llama-3-70B-Instruct
