# A LoRA adapter, trained on solved examples: finetune.data=neutral|pro|anti, or finetune.path=...
name: lora
steps: 60
batch_size: 6
learning_rate: 5e-4
