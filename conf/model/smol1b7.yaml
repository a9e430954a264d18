defaults: [/schemas/local_model@_here_]
id: HuggingFaceTB/SmolLM2-1.7B-Instruct
