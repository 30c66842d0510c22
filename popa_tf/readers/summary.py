"""The summary of a file's contents that is shown before any result."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class ReadSummary:
    """What a reader took from one file. None marks a statistic that does not apply."""

    path: str
    contents: str
    """The kind of file, such as "measurement reports"."""
    station_count: int
    row_count: int | None = None
    user_count: int | None = None
    """For a radio map, the number of covered points."""
    spacing_m: float | None = None
    """The median distance from a site to its nearest neighbour."""
    snr_db: float | None = None
    """The median over users, with the serving station at full power and no interference."""
    notes: tuple[str, ...] = ()
    """Sentences on the rows that were merged, skipped or imputed."""

    def format_lines(self) -> list[str]:
        """Return one line of statistics, followed by the notes."""
        counts = {"row": self.row_count, "station": self.station_count, "user": self.user_count}
        statistics = [format_count(count, noun) for noun, count in counts.items() if count is not None]
        if self.spacing_m is not None:
            statistics.append(f"median spacing {self.spacing_m:,.0f} m")
        if self.snr_db is not None:
            statistics.append(f"median SNR {self.snr_db:.1f} dB")
        return [f"Read {self.path} as {self.contents}: {', '.join(statistics)}.", *self.notes]


def format_count(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_list(items: Sequence[str], max_count: int) -> str:
    """Join at most `max_count` items with commas, and append the count of the others."""
    remainder = f" and {len(items) - max_count} more" if len(items) > max_count else ""
    return (", ".join(items[:max_count]) or "none") + remainder
