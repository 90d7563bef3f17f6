"""Finding the columns that the analyst names."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from functools import cached_property
from typing import Any

import pandas as pd

from bayes_itr.errors import InputError, listing, suggestion


def folded(text: Any) -> str:
    """Text without the differences of case and spacing that typing brings."""
    return " ".join(str(text).split()).casefold()


def composed(name: Any) -> Any:
    """Text with "é" as one character. macOS and some exports write it as "e" and an accent, which looks the same."""
    return unicodedata.normalize("NFC", name) if isinstance(name, str) else name


def loose(text: Any) -> str:
    """What two spellings of a name or label share. Order and fingerprints rest on `folded`, so it stays apart."""
    return folded(composed(text))


def pattern(name: Any) -> re.Pattern[str]:
    """What a name matches among loose names. Only `*` is special: brackets and `?` occur in real headers."""
    # The lookahead passes over unnamed columns, such as R's row numbers.
    return re.compile("(?=.)" + ".*".join(map(re.escape, loose(name).split("*"))))


class NameSet:
    """Names and patterns, to test headers against before there is a table."""

    def __init__(self, names: Iterable[Any] = ()) -> None:
        self._names = {loose(name) for name in names}
        self._patterns = [pattern(name) for name in self._names if "*" in name and name != "*"]

    def __contains__(self, header: Any) -> bool:
        return "*" in self._names or self.singles_out(header)

    def singles_out(self, header: Any) -> bool:
        """Whether it is named, or matches a pattern that not everything matches."""
        if not self._names or self._names == {"*"}:
            return False
        header = loose(header)
        return header in self._names or any(one.fullmatch(header) for one in self._patterns)


def rows(index: pd.Index) -> str:
    """Rows as a message names them: by line in a text file, by patient in joined tables, else by index label."""
    noun = index.name if index.name in ("line", "patient", "option") else "row"
    return f"{noun}{'s' * (len(index) != 1)} {listing(index)}"


class Columns:
    """A table's columns, looked up by exact name or, failing that, ignoring case and spacing."""

    def __init__(self, table: pd.DataFrame) -> None:
        if table.columns.nlevels > 1:
            raise InputError("The table's columns have several levels of names. Give each column one name.")
        self._names = table.columns.to_list()
        self._exact = set(self._names)
        same = pd.Index([composed(name) for name in self._names], dtype=object, tupleize_cols=False)
        self._repeated = set(table.columns[same.duplicated(keep=False)])

    @cached_property
    def _loose(self) -> dict[str, list[Hashable]]:
        found = defaultdict(list)
        for name in self._names:
            found[loose(name)].append(name)
        return dict(found)

    def __contains__(self, name: Hashable) -> bool:
        return name in self._exact or loose(name) in self._loose

    def find(self, name: Any, role: str) -> Hashable:
        if not isinstance(name, Hashable):
            raise InputError(f"The {role} must be the name of one column, not {type(name).__name__}.")
        found = [name] if name in self._exact else self._loose.get(loose(name), [])
        if not found:
            raise InputError(f"The table has no column {name!r} ({role}). {suggestion(name, self._names)}")
        if len(found) > 1 or found[0] in self._repeated:
            raise InputError(f"The table has more than one column named {name!r} ({role}). Rename all but one.")
        return found[0]

    def expand(self, names: Any, role: str, skip: Collection[Hashable] = ()) -> list[Hashable]:
        """Columns for names and patterns such as ``gene_*``, each once. Patterns pass over `skip`."""
        if isinstance(names, str):
            names = [names]
        if not isinstance(names, Iterable) or isinstance(names, set | pd.DataFrame):
            raise InputError(f"{role} must be a list of column names, not {type(names).__name__}.")
        found = []
        for name in names:
            if isinstance(name, str) and "*" in name and name not in self:
                matches = pattern(name).fullmatch
                matched = [other for other in self._names if other not in skip and matches(loose(other))]
                if not matched:
                    raise InputError(f"No covariate matches {name!r} ({role}). {suggestion(name, self._names)}")
                found += [self.find(other, role) for other in matched]
            else:
                found.append(self.find(name, role))
        return list(dict.fromkeys(found))
