"""Planning jobs, and running them in groups on a device."""
