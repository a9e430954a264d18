# All weights, trained on solved examples: finetune.data=neutral|pro|anti, or finetune.path=...
name: full
steps: 60
batch_size: 6
learning_rate: 2e-5
