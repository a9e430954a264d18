"""Fine-tuning: the training examples, their overlap with the test data, and the training itself."""
