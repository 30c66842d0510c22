"""Labels next to the points of a plot, positioned so that they do not overlap."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

FONT_SIZE = 5
MARKER_RADIUS_PT = 3.0
GAPS_PT = (4, 9, 15, 22, 30, 40)
"""Candidate distances from a point to its label. Beyond the first, a leader line connects them."""
DIRECTIONS = ((0, -1), (0, 1), (1, 0), (-1, 0), (1, -1), (-1, -1), (1, 1), (-1, 1))


def label_points(axes: Axes, points: np.ndarray, labels: Sequence[str]) -> None:
    """Label `points` [point, 2], in data coordinates. Call it last, as it freezes the figure's layout."""
    figure = axes.figure
    assert isinstance(figure, Figure)
    figure.draw_without_rendering()
    figure.set_layout_engine("none")
    pixels_per_pt = figure.dpi / 72
    centres = axes.transData.transform(points)
    to_data = axes.transData.inverted().transform
    occupied = [Bbox([centre, centre]).padded(MARKER_RADIUS_PT * pixels_per_pt) for centre in centres]
    for point, centre, label in zip(points, centres, labels, strict=True):
        text = axes.text(point[0], point[1], label, size=FONT_SIZE, ha="center", va="center", zorder=4)
        half_size = np.array(text.get_window_extent().size) / 2
        candidates = []
        for gap_pt, direction in product(GAPS_PT, DIRECTIONS):
            offset = np.array(direction) * (half_size + gap_pt * pixels_per_pt / np.hypot(*direction))
            candidates.append((gap_pt, Bbox([centre + offset - half_size, centre + offset + half_size])))
        free_candidates = ((gap_pt, box) for gap_pt, box in candidates if _is_free(box, axes, occupied))
        gap_pt, box = next(free_candidates, candidates[0])
        occupied.append(box.padded(pixels_per_pt / 2))
        text.set_position(tuple(to_data(box.p0 + half_size)))
        if gap_pt > GAPS_PT[0]:
            nearest = to_data(np.clip(centre, box.p0, box.p1))
            axes.plot(
                *zip(point, nearest, strict=True), color="black", linewidth=0.25, scalex=False, scaley=False
            )


def _is_free(box: Bbox, axes: Axes, occupied: list[Bbox]) -> bool:
    return axes.bbox.contains(*box.p0) and axes.bbox.contains(*box.p1) and not box.count_overlaps(occupied)
