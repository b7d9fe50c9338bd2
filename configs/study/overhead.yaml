name: overhead
