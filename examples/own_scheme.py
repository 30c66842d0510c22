"""Score your own scheme against the baselines. In this directory: popa compare --scheme own_scheme:greedy"""

import numpy as np

import popa_tf


@popa_tf.scheme(sees="past")
def greedy(view: popa_tf.View) -> np.ndarray:
    """Transmit only if the previous slot's direct gain was over twice the largest cross gain."""
    direct_gain = np.diagonal(view.gains, axis1=1, axis2=2)
    max_cross_gain = (view.gains * (1 - np.eye(direct_gain.shape[1]))).max(axis=2)
    return view.p_max_w * (direct_gain > 2 * max_cross_gain)


if __name__ == "__main__":
    result = popa_tf.compare(schemes=[greedy, "max", "static", "fp-delayed"])
    print(result)
    print("greedy − max: {:.3f} ± {:.3f} bit/s/Hz".format(*result.difference("greedy", "max")))
