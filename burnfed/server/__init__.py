"""The coordinator: stages, aggregation, runs, evaluation and the report."""
