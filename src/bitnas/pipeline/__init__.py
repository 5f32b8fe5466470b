"""The DVC pipeline: its template, its parameters, and what each stage does."""
