"""The quadratic problem behind every SVM, and its solvers: arrays in, arrays out."""
