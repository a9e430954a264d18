# Replies to prompts that export= wrote, collected elsewhere: model.id=... model.path=replies.jsonl
defaults: [/collected_model_schema@_here_]
