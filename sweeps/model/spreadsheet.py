"""Writing CSV that a spreadsheet shows as it is, and doesn't run."""

from sweeps.table.reading.notation import Notation


def as_text(cell: str) -> str:
    """Put an apostrophe before a cell that would run as a formula. Numbers such as -1 stay."""
    formula = cell.lstrip().startswith(("=", "+", "-", "@")) or cell.startswith(("\t", "\r"))
    if formula and cell not in ("+", "-") and Notation().number(cell) is None:
        return "'" + cell
    return cell
