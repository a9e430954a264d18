defaults: [/schemas/local_model@_here_]
id: HuggingFaceTB/SmolLM2-135M-Instruct
