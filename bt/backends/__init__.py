"""Ways to score and generate: local transformers weights, or a model server."""
