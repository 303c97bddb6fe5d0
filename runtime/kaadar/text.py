"""Users' names and our shapes, as text that is safe to show."""

from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Escape whatever a terminal or a log would act on rather than show."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def dimensions(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape)) or "a single number"


def percent(share: float | None, digits: int = 2) -> str:
    return "" if share is None else f"{share:.{digits}%}"


def some(items: Iterable[str], most: int = 8, separator: str = ", ") -> str:
    """List the first few items and count the rest."""
    items = list(items)
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest


def table(rows: Iterable[Sequence[object]]) -> str:
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
