"""Stations that run an exported `shared` model with NumPy and ONNX Runtime, and no popa.

popa train --preset shared --out runs/shared
popa export runs/shared --out shared.onnx
python model_alone.py shared.onnx
"""

import json
import sys

import numpy as np
import onnxruntime

P_MAX_W, NOISE_W, LINK_COUNT = 1.0, 10**-17.4, 9  # The limit and the noise are those of training.

model = onnxruntime.InferenceSession(sys.argv[1])
input_names = [entry["name"] for entry in json.loads(model.get_modelmeta().custom_metadata_map["inputs"])]


def decide_power(previous_power_w: float, direct_gain: float, interferers_w: np.ndarray) -> float:
    """Return one station's next power in watts, from its user's measurements of the previous slot."""
    measurements = {
        "power_w": previous_power_w,
        "direct_gain": direct_gain,
        "interference_w": interferers_w.sum(),
    }
    for rank, received_w in enumerate(np.sort(interferers_w)[::-1], 1):
        measurements[f"interferer_{rank}_w"] = received_w
    state = np.array([[measurements.get(name, 0.0) for name in input_names]], np.float32)
    return float(model.run(["power_w"], {"state": state})[0][0])


# A stand-in for the real channel: stations 20 m apart, with constant gains [station, user].
rng = np.random.default_rng(0)
sites_m = 20.0 * np.indices((3, 3)).reshape(2, LINK_COUNT).T
users_m = sites_m + rng.uniform(3, 9, (LINK_COUNT, 2))
distance_km = np.linalg.norm(sites_m[:, None] - users_m, axis=-1) / 1000
gains = 10 ** (-12.09 - 3.76 * np.log10(distance_km) + 0.8 * rng.standard_normal((LINK_COUNT, LINK_COUNT)))

power_w = np.full(LINK_COUNT, P_MAX_W)
for slot in range(6):
    interferers_w = gains * power_w[:, None] * (1 - np.eye(LINK_COUNT))
    se = np.log2(1 + np.diag(gains) * power_w / (interferers_w.sum(axis=0) + NOISE_W))
    print(f"slot {slot}: {se.mean():.2f} bit/s/Hz per link")
    power_w = np.array(
        [decide_power(power_w[i], gains[i, i], interferers_w[:, i]) for i in range(LINK_COUNT)]
    )
