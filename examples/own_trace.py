"""Train and score on a trace of your own. This one is synthetic: path loss in dB, [rx, tx, slot]."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import popa_tf

rng = np.random.default_rng(0)
drift_db = 6 * np.sin(np.arange(2000) / rng.uniform(3, 9, (6, 6, 1)))
loss_db = rng.uniform(80, 100, (6, 6, 1)) - 12 * np.eye(6)[..., None] + drift_db

with TemporaryDirectory() as scratch_directory:
    trace = Path(scratch_directory, "office.npy")
    np.save(trace, loss_db)
    config = popa_tf.Config.preset(
        "site", channels=trace, axes="rx,tx,slot", unit="loss-db", p_max_dbm=20, noise_dbm=-94, updates=300
    )
    result = popa_tf.compare(popa_tf.train(config, out=Path(scratch_directory, "office")))

print(result)
