# It reasons before every reply: with readout=generate, give it sampling.max_tokens=1024.
defaults: [/local_model_schema@_here_]
id: openai/gpt-oss-20b
