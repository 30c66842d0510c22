"""The learning algorithms, which implement the `Learner` protocol. This package loads TensorFlow."""
