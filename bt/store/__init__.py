"""Where runs are kept: MLflow for finished ones, `.bt/` for those under way."""
