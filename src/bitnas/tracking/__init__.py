"""Everything written to or read from MLflow, the registry included."""
