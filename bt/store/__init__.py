"""Where runs are kept: MLflow for finished ones, `.bt/` for work under way."""
