"""The stated limits on studies and fits, and the refusal of work that cannot fit in memory.

A size in bytes is always the least that the work must hold at once, so nothing that would have fitted is refused.
"""

from collections.abc import Iterator, Sequence, Sized
from contextlib import contextmanager

from bayes_itr.errors import InputError
from bayes_itr.study import memory

MOST_ROWS, MOST_COLUMNS = 10_000_000, 1_000_000
MOST_COVARIATES, MOST_ENCODED = 100_000, 200_000
MOST_ARMS, SMALLEST_ARM, MOST_LEVELS = 20, 3, 200
MOST_CHAINS, MOST_DRAWS = 100, 1_000_000
MOST_CURVE_VALUES = 1_000_000_000

SMALLER_STUDY = "Name fewer covariates, merge rare levels, or take a random sample of the patients"
FEWER_AT_ONCE = "Ask for fewer patients at once"
# Less than this is not worth asking the system about, and may fit in what the process has already freed.
_TRIFLING = 50_000_000


def check_table(table: object) -> None:
    """Before the table is converted or copied."""
    shape = list(getattr(table, "shape", []))
    rows, columns = shape if len(shape) == 2 else (0, 0)
    _at_most(rows, MOST_ROWS, "The table has", "rows", "Keep one row a patient, or take a random sample of them.")
    _at_most(columns, MOST_COLUMNS, "The table has", "columns", "Keep only those that the study needs.")


def check_covariates(count: int) -> None:
    way_out = "Name fewer, chosen without looking at the outcome: the markers that vary most, say."
    _at_most(count, MOST_COVARIATES, "The study has", "covariates", way_out)


def check_levels(levels: Sequence[Sized | None]) -> None:
    """By covariate, and None for a number."""
    count = sum(len(own) if own and len(own) > 2 else 1 for own in levels)
    way_out = "Each level of a category is one, so merge rare levels or name fewer covariates."
    _at_most(count, MOST_ENCODED, "The covariates make", "encoded columns", way_out)


def check_draws(chains: int, draws: int) -> None:
    _at_most(chains, MOST_CHAINS, "The model has", "chains", "Lower chains=. The default of 4 is enough.")
    way_out = "Lower draws=, which counts each chain's, or leave it unset."
    _at_most(chains * draws, MOST_DRAWS, f"{chains} chains of {draws:,} make", "draws", way_out)


def check_curves(n_values: int) -> None:
    subject, way_out = "Patients × arms × times × draws make", "Ask for fewer patients or times at once."
    _at_most(n_values, MOST_CURVE_VALUES, subject, "values", way_out)


def _at_most(count: int, most: int, subject: str, noun: str, way_out: str) -> None:
    if count > most:
        raise InputError(f"{subject} {count:,} {noun}, and the limit is {most:,}. {way_out}")


def require_memory(size: int, task: str, way_out: str) -> None:
    if size > _TRIFLING and size > (room := memory.room()).size:
        raise InputError(
            f"{task} needs at least {_in_gb(size)} more memory, and {room.bound} leaves {_in_gb(room.size)}. "
            f"{way_out}, or run it with more memory."
        )


@contextmanager
def within_memory(size: int, task: str, way_out: str) -> Iterator[None]:
    """Refuse the work at once if it cannot fit, and in the same words if it turns out not to.

    Never for use inside a refit, where an InputError counts as the method's failure and changes the results.
    """
    require_memory(size, task, way_out)
    try:
        yield
    except MemoryError as error:
        raise InputError(f"{task} ran out of memory. {way_out}, or run it with more memory.") from error


def _in_gb(size: int) -> str:
    return f"{size / 1e9:,.{2 if size < 1e10 else 0}f} GB"
