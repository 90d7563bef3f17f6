"""What readers call the columns and arms, and the units that columns are in."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from bayes_itr.errors import InputError, listing
from bayes_itr.study.cells import Label, by_label
from bayes_itr.study.columns import Columns, folded
from bayes_itr.study.covariates import Covariates

type Names = Mapping[Any, str] | None


@dataclass(frozen=True)
class Naming:
    """Each is keyed by the column's name or the arm's label, as text."""

    labels: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    arms: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, columns: Columns, arms: Sequence[Label], labels: Names, units: Names, arm_labels: Names) -> Self:
        def by_column(role: str, stated: Names) -> dict[str, str]:
            return {str(columns.find(name, role)): text for name, text in _texts(role, stated).items()}

        by_arm = by_label(_texts("arm_labels", arm_labels), arms, "arm_labels", "the arms")
        naming = cls(
            by_column("labels", labels), by_column("units", units), {str(arms[k]): text for k, text in by_arm.items()}
        )
        if by_arm and len({folded(naming.arm(arm)) for arm in arms}) < len(arms):
            raise InputError(f"arm_labels gives two arms one name: {listing(map(naming.arm, arms))}. Tell them apart.")
        return naming

    def arm(self, label: Any) -> str:
        """A bare code would not read as an arm."""
        text = str(label)
        return self.arms.get(text, text if any(map(str.isalpha, text)) else f"arm {text}")

    def quoted(self, label: Any) -> str:
        """An arm in a sentence."""
        name = self.arm(label)
        return name if name == f"arm {label}" else f"“{name}”"

    def label(self, column: Any) -> str:
        return self.labels.get(str(column), str(column))

    def with_unit(self, column: Any) -> str:
        unit = self.units.get(str(column))
        return f"{self.label(column)} ({unit})" if unit else self.label(column)

    def of(self, covariates: Covariates) -> Covariates:
        """For wording alone: a table cannot be read by these names."""
        return replace(covariates, names=[*map(self.with_unit, covariates.names)])

    def require_distinct(self, columns: Sequence[Any]) -> None:
        """A printed rule must say which column it reads."""
        seen: dict[str, Any] = {}
        for column in columns if self.labels else ():
            other = seen.setdefault(folded(self.with_unit(column)), column)
            if other != column and {str(other), str(column)} & self.labels.keys():
                raise InputError(f"labels gives {listing([other, column])} one name. Tell them apart.")


def _texts(role: str, stated: Names) -> dict[Any, str]:
    if not isinstance(stated, Mapping | None):
        raise InputError(f'{role} must be a mapping such as {{"old": "new"}}, not {type(stated).__name__}.')
    for key, text in (stated or {}).items():
        if not (isinstance(text, str) and text.strip()):
            raise InputError(f"In {role}, {key!r} must be given some text, not {text!r}.")
    return {key: " ".join(text.split()) for key, text in (stated or {}).items()}
