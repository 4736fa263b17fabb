"""Arrays in, arrays out: examples, networks, training, prediction, scores and mock homes."""
