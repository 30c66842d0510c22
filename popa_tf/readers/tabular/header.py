"""The role of each column of a table: matched by its name, or assigned by the user with `columns`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from popa_tf.errors import Argument, PopaError
from popa_tf.readers.summary import format_list

POWER_ROLES = ("power", "power_dbm", "power_dbw", "power_mw", "power_w", "power_kw")
POSITION_ROLES = ("lat", "lon", "x", "y")
SITE_ROLES = ("name", *POSITION_ROLES, "azimuth", "height", "tilt", *POWER_ROLES, "reference")
REPORT_ROLES = ("user", "time", "cell", "rsrp", "serving", "carrier", *(f"user_{r}" for r in POSITION_ROLES))
IGNORED = "none"

type ColumnRoles = Mapping[str, str]
"""The user's assignments: for each role, a column name, a 1-based position, or `IGNORED`."""


def normalise_name(name: str) -> str:
    """Remove case and punctuation, so that "Gain (dB)" equals "gain_db"."""
    return re.sub(r"[\W_]", "", name.casefold())


def parse_column_roles(text: str | None, selected_roles: tuple[str, ...]) -> ColumnRoles:
    """Parse text such as "lat=8,lon=7", and return the assignments of `selected_roles`.

    A column name may contain a comma if no = follows it.
    """
    roles: dict[str, str] = {}
    for assignment in re.split(r",(?=[^,=]*=)", text) if text else ():
        role, _, column = (part.strip() for part in assignment.partition("="))
        role = role.lower()
        if role not in SITE_ROLES + REPORT_ROLES or not column or role in roles:
            raise PopaError(
                t"{Argument('columns')} takes pairs such as lat=8,lon=Longitude, each role once; got "
                t"{assignment!r}. Roles in a site list: {', '.join(SITE_ROLES)}. Roles in reports: "
                t"{', '.join(REPORT_ROLES)}."
            )
        roles[role] = IGNORED if column.lower() == IGNORED else column
    return {role: column for role, column in roles.items() if role in selected_roles}


@dataclass(frozen=True)
class Header:
    """A table's column names. Every pattern is a regular expression for a whole normalised name."""

    source: str
    """The file, as error messages name it."""
    names: list[str]
    roles: ColumnRoles

    def match_columns(self, *patterns: str) -> list[int]:
        """Return the indices of the columns that match any of `patterns`."""
        pattern = "|".join(patterns)
        return [index for index, name in enumerate(self.names) if re.fullmatch(pattern, normalise_name(name))]

    def has_role(self, role: str, *patterns: str) -> bool:
        """Return whether these names provide `role`, which distinguishes a header from a title row."""
        if role not in self.roles:
            return bool(self.match_columns(*patterns))
        names = [name for name in self.roles.values() if name != IGNORED and not name.isdecimal()]
        has_all_names = all(self.match_columns(normalise_name(name)) for name in names)
        return self.roles[role] != IGNORED and bool(names) and has_all_names

    def find_column(self, role: str, *patterns: str) -> int | None:
        """Return the column assigned to `role`, or else the match of the first pattern that has a match."""
        if role in self.roles:
            return self._find_assigned_column(role)
        assigned = {self._find_assigned_column(other_role) for other_role in self.roles}
        for pattern in patterns:
            columns = [column for column in self.match_columns(pattern) if column not in assigned]
            if len(columns) > 1:
                names, argument = self.format_names(columns), Argument("columns", f"{role}=NAME")
                hint = t"Select one with {argument}" if role in SITE_ROLES + REPORT_ROLES else "Keep one"
                raise PopaError(t"{self.source}: columns {names} could each be the {role}. {hint}.")
            if columns:
                return columns[0]
        return None

    def format_names(self, columns: Iterable[int] | None = None) -> str:
        """List the names of `columns` (by default, of all columns) for an error message."""
        names = self.names if columns is None else [self.names[column] for column in columns]
        return format_list([repr(name[:40]) for name in names], max_count=12)

    def _find_assigned_column(self, role: str) -> int | None:
        if (requested := self.roles[role]) == IGNORED:
            return None
        if requested.isdecimal():
            columns = [int(requested) - 1] if 1 <= int(requested) <= len(self.names) else []
        else:
            exact_matches = [column for column, name in enumerate(self.names) if name == requested]
            columns = exact_matches or self.match_columns(normalise_name(requested))
        if len(columns) != 1:
            raise PopaError(
                t"{Argument('columns', f'{role}={requested}')} matches {len(columns)} columns of "
                t"{self.source}, which has {self.format_names()}. Give a unique name, or a position from 1 "
                t"to {len(self.names)}."
            )
        return columns[0]
