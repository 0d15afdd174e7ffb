"""What a model file remembers of the table that a command trained it on."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Spelling:
    """How a column's numbers or dates were written. It decides cells that a later file leaves ambiguous."""

    decimal: Literal[".", ","] | None
    date_order: Literal["dmy", "mdy", "ymd"] | None
    unit: str


@dataclass(frozen=True)
class TrainingFile:
    """`columns` are all those of the file, in order, so that a later file needs no header.

    A last name of "" says that each line ended in a delimiter.
    `spellings` has the columns that need one. `roles` names the columns that a command gave some part
    other than feature or target, such as "user" and "item".
    """

    columns: tuple[str, ...]
    has_header: bool
    target: str | None = None
    missing: tuple[str, ...] = ()
    spellings: dict[str, Spelling] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
