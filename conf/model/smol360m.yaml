defaults: [/local_model_schema@_here_]
id: HuggingFaceTB/SmolLM2-360M-Instruct
