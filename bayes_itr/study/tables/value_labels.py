"""The words that a SAS, SPSS or Stata file gives to a column's codes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from bayes_itr.errors import InputError
from bayes_itr.study.cells import Label, label_key
from bayes_itr.study.tables.spelling import number_text


class ValueLabels:
    def __init__(self, column: str, stated: Mapping[Any, str]) -> None:
        self._column = column
        labels = {_tidy(code): label.strip() for code, label in stated.items() if label.strip()}
        shared = Counter(map(label_key, labels.values()))
        # Two codes with one label stay two levels.
        self.by_code = {
            code: f"{label} ({number_text(code)})" if shared[label_key(label)] > 1 else label
            for code, label in labels.items()
        }
        self._by_label = {label_key(label): code for code, label in self.by_code.items()}
        self._by_key = {label_key(code): code for code in self.by_code}

    @property
    def look_like_codes(self) -> bool:
        """Whether a label is another code, as when R numbers the levels "0" and "1" from 1."""
        return any(self._by_key.get(key, code) != code for key, code in self._by_label.items())

    def code(self, value: Any) -> Any:
        """The code that a plan means by a code or a label. Anything else is returned as it is."""
        key = label_key(value)
        if isinstance(value, str) and value in self.by_code and key not in self._by_label:
            return value
        as_code, as_label = self._by_key.get(key), self._by_label.get(key)
        if as_label is None:
            return value if as_code is None else as_code
        if as_code not in (None, as_label) and not isinstance(value, str):
            raise InputError(
                f"In {self._column!r}, {value!r} is both the code of {self.by_code[as_code]!r} and the label of the "
                f'code {as_label!r}. Write the label that you mean in quotes: "{self.by_code[as_code]}" or '
                f'"{self.by_code[as_label]}".'
            )
        return as_label

    def label(self, value: Any) -> Any:
        """The label that a plan means by a code or a label."""
        code = self.code(value)
        return self.by_code.get(code, value) if isinstance(code, str | int | float) else value


def _tidy(code: Any) -> Label:
    if isinstance(code, str):
        return code.strip()
    return int(code) if float(code).is_integer() else code
