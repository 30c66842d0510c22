"""Selection of the gains among the variables of a .npz, MATLAB or HDF5 file."""

import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.arrays.stored_array import GAINS_VARIABLE, StoredArray
from popa_tf.readers.summary import format_list
from popa_tf.readers.units import parse_stored_unit

AUXILIARY_VARIABLES = (
    "serving",
    "p_max_w",
    "noise_w",
    "slot_s",
    "bandwidth_hz",
    "station_names",
    "sites_m",
    "points_m",
    "config",
)

type Variables = Mapping[str, StoredArray]


def select_gains(path: Path, variables: Variables, requested_name: str | None) -> StoredArray:
    """Return the requested variable, or else the only candidate, with its auxiliary variables.

    An auxiliary variable in the group or struct of the gains takes precedence over one at the top level.
    """
    if requested_name is None:
        name = _find_only_candidate(path, variables)
    else:
        name = _resolve_name(path, variables, requested_name)
    group = re.sub(r"[^/.]*$", "", name)
    auxiliary = {
        key: _attach_metadata(variables, prefix + key)
        for prefix in ("", group)
        for key in AUXILIARY_VARIABLES
        if prefix + key in variables
    }
    return replace(_attach_metadata(variables, name), auxiliary=auxiliary)


def _attach_metadata(variables: Variables, name: str) -> StoredArray:
    """Return a variable with the axes and the unit that NAME_axes and NAME_unit store."""
    stored = replace(variables[name], name=name)
    if f"{name}_axes" in variables and (axes := variables[f"{name}_axes"].read_text()):
        stored = replace(stored, axes=(axes,))
    if f"{name}_unit" in variables and (unit := variables[f"{name}_unit"].read_text()):
        stored = replace(stored, units=parse_stored_unit(unit))
    return stored


def _resolve_name(path: Path, variables: Variables, requested_name: str) -> str:
    """Resolve the name of a variable, or of a group or struct that contains one candidate."""
    name = requested_name if requested_name in variables else requested_name.strip("/")
    if name in variables:
        return name
    members = {key: stored for key, stored in variables.items() if key.startswith((f"{name}/", f"{name}."))}
    if not members:
        raise PopaError(f"{path} has no array named {requested_name!r}; found {_format_shapes(variables)}.")
    return _find_only_candidate(path, members)


def _find_only_candidate(path: Path, variables: Variables) -> str:
    candidates = {
        name: stored
        for name, stored in variables.items()
        if stored.is_numeric and re.split("[/.]", name)[-1] not in AUXILIARY_VARIABLES
    }
    if not candidates:
        raise PopaError(
            f"{path} has no numeric array; found {_format_shapes(variables)}. "
            "Save the gains as a numeric array, not as objects, cells or tables."
        )
    if GAINS_VARIABLE in candidates and _attach_metadata(variables, GAINS_VARIABLE).axes:
        return GAINS_VARIABLE
    candidates = {name: stored for name, stored in candidates.items() if not stored.is_alias} or candidates
    best_rank = max(_rank_shape(stored.shape) for stored in candidates.values())
    best = {name: stored for name, stored in candidates.items() if _rank_shape(stored.shape) == best_rank}
    if len(best) > 1:
        raise PopaError(
            t"{path} has several arrays that could be the gains: {_format_shapes(best)}. "
            t"Select one with {Argument('variable', 'NAME')}."
        )
    return next(iter(best))


def _rank_shape(shape: tuple[int, ...]) -> int:
    """Rank a shape as gains: 0 for a vector, 1 for likely coordinates [n, 2 or 3], and otherwise 2."""
    lengths = sorted(length for length in shape if length != 1)
    if len(lengths) < 2:
        return 0
    return 1 if len(lengths) == 2 and lengths[0] in (2, 3) and lengths[0] != lengths[1] else 2


def _format_shapes(variables: Variables) -> str:
    return format_list([f"{name} {stored.shape}" for name, stored in variables.items()], max_count=20)
