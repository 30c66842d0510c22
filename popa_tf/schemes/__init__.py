"""Power-control schemes, and the loop that scores them. No module here imports TensorFlow."""
