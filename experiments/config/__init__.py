"""Typed run configs, override precedence, run keys and tasks."""
