"""How large a table may be. Sizes are checked before the cells are held in memory."""

from bayes_itr.errors import InputError

MOST = {"rows": 10_000_000, "columns": 200_000, "cells": 200_000_000, "bytes": 2_000_000_000}


def check_size(source: object, **sizes: int) -> None:
    """Refuse a table with too many `rows`, `columns`, `cells` or, once decompressed, `bytes`."""
    sizes.setdefault("cells", sizes.get("rows", 0) * sizes.get("columns", 0))
    for what, size in sizes.items():
        if size > MOST[what]:
            raise InputError(
                f"{source} is too large: the limit is {MOST[what]:,} {what}{' once decompressed' * (what == 'bytes')}. "
                "Save a file with only the patients and columns that the analysis needs."
            )
