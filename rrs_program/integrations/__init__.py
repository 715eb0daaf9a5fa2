"""MLflow, and SGLang's frontend."""
