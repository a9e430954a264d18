defaults: [/local_model_schema@_here_]
id: HuggingFaceTB/SmolLM2-1.7B-Instruct
