"""The metrics of choosing a person: accuracy, selection bias and its transfer."""
