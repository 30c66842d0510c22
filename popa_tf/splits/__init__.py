"""Held-out data: the train, validation and test splits of a file, and fingerprints of what a learner saw."""

from popa_tf.splits.fingerprint import TrainingDataFingerprint, pack_fingerprints, unpack_fingerprints

__all__ = ["TrainingDataFingerprint", "pack_fingerprints", "unpack_fingerprints"]
