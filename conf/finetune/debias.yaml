# A LoRA adapter that gives both sides of a counterfactual pair the same answer.
# On your own texts: finetune.path=...
name: debias
steps: 150
batch_size: 4
learning_rate: 3e-3
