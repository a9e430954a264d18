defaults: [/schemas/local_model@_here_]
id: meta-llama/Meta-Llama-3-70B-Instruct
