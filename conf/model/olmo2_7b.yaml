defaults: [/local_model_schema@_here_]
id: allenai/OLMo-2-1124-7B-Instruct
