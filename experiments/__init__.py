"""From configs to run records, and from records to tables, figures and verdicts."""
