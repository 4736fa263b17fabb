"""What the benchmarks are made of. Nothing here runs by itself."""
