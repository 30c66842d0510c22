"""Export a policy, and run it in ONNX Runtime on the state that a session gives. Needs onnxruntime."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import onnxruntime

import popa_tf
import rust_channel as rc

TOLERANCE_W = 1e-4

with TemporaryDirectory() as scratch_directory:
    popa_tf.export("pretrained", Path(scratch_directory, "policy.onnx"))
    model = onnxruntime.InferenceSession(Path(scratch_directory, "policy.onnx"))

session = popa_tf.load_policy("pretrained").session(links=25)
power_w, max_difference_w = session.decide(), 0.0
for gains in rc.Fading(rc.hex_drops(cells=25).large_scale[0], rho=0.64).step(slots=50):
    session.observe(gains, power_w)
    (power_w,) = model.run(["power_w"], {"state": session.state})
    max_difference_w = max(max_difference_w, np.abs(power_w - session.decide()).max())
if not max_difference_w <= TOLERANCE_W:
    sys.exit(f"ONNX Runtime and the session differ by {max_difference_w:.1e} W")
print(f"ONNX Runtime and the session agree; largest difference: {max_difference_w:.1e} W")
