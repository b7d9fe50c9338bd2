"""Benchmarks. Run them with `make bench`, or `python -m scripts.bench --help`."""
