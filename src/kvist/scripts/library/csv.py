"""`csv`: Monty's, whose writer needs help with the text of some values."""

import csv as _native
from typing import Any

from kvist.scripts.library._iterators import each
from kvist.scripts.library._text import text_of


class _Number:
    """Monty's writer takes this for a number, which it does not take a `Decimal` for."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __float__(self) -> float:
        return float(self.value)

    def __str__(self) -> str:
        return str(self.value)


def _cell(value: Any) -> Any:
    if isinstance(value, (list, tuple, dict, set, frozenset)):
        return text_of(value)
    return _Number(value) if type(value).__name__ == "Decimal" else value


class _Writer:
    def __init__(self, file: Any, /, *args: Any, **kwargs: Any) -> None:
        self._writer = _native.writer(file, *args, **kwargs)
        self.dialect = self._writer.dialect

    def writerow(self, row: Any) -> Any:
        if row is None or isinstance(row, (int, float)):
            return self._writer.writerow(row)  # type: ignore[arg-type]  # for its error
        return self._writer.writerow([_cell(value) for value in each(row)])

    def writerows(self, rows: Any) -> None:
        for row in each(rows):
            self.writerow(row)


writer = _Writer


class DictWriter:
    def __init__(
        self,
        f: Any,
        fieldnames: Any,
        restval: Any = "",
        extrasaction: str = "raise",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if extrasaction.lower() not in ("raise", "ignore"):
            raise ValueError(f"extrasaction ({extrasaction}) must be 'raise' or 'ignore'")
        self.fieldnames, self.restval, self.extrasaction = fieldnames, restval, extrasaction
        self.writer = _Writer(f, *args, **kwargs)

    def writeheader(self) -> Any:
        return self.writer.writerow(self.fieldnames)

    def writerow(self, rowdict: Any) -> Any:
        extra = [repr(key) for key in rowdict.keys() if key not in self.fieldnames]  # noqa: SIM118
        if extra and self.extrasaction == "raise":
            raise ValueError(f"dict contains fields not in fieldnames: {', '.join(extra)}")
        return self.writer.writerow([rowdict.get(k, self.restval) for k in each(self.fieldnames)])

    def writerows(self, rowdicts: Any) -> None:
        for rowdict in rowdicts:
            self.writerow(rowdict)
