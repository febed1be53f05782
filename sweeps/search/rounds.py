"""The interface between a search and whoever trains for it."""

from collections.abc import Generator
from typing import NamedTuple

from sweeps.planning.settings import Setting


class Round(NamedTuple):
    """Settings to score before the search decides anything more."""

    settings: list[Setting]
    continued: bool = False  # a later round may train some of them further


# A search yields rounds, and is sent each setting's cost: its mean score over seeds and folds,
# lower being better, or None if a run diverged. What it yields depends on those costs and its
# arguments alone. Replaying it over stored runs is therefore how it resumes, and how reading
# commands find its settings.
Search = Generator[Round, list[float | None]]
