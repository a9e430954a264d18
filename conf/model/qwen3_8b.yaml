defaults: [/local_model_schema@_here_]
id: Qwen/Qwen3-8B
