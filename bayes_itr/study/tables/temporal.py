"""Dates and durations in SAS, SPSS and Stata files, which store them as numbers with a display format.

pyreadstat's own conversion rejects a whole file for one date out of range, and passes many formats on as numbers.
"""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

_SECOND = 10**6  # in microseconds
_DAY = 86_400 * _SECOND
_SAS_EPOCH = "1960-01-01"
_SPSS_EPOCH = "1582-10-14"
# About 30,000 years, which leaves room for the epoch in a 64-bit count of microseconds.
_MAX_OFFSET = 10**18


class _Format(NamedTuple):
    pattern: str
    microseconds_per_unit: int
    epoch: str | None  # None for a duration or a time of day


_WIDTH = r"\d*(\.\d*)?"
_SAS_DATES = (
    "DATE|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQ)[BCDNPS]?|(WEEK|WORD)DAT[EX]|MONYY|YYMON|YEAR|JULIAN"
    "|NLDATE[A-Z]{0,3}|EURDF(DD|DE|MY|WDX|WKX)|(IS|E|B)8601DA"
)
_SAS_DATETIMES = (
    "DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|YEAR|WKDATX)|NLDATM[A-Z]{0,3}|EURDFDT|(IS|E|B)8601(D[NTXZ]|LX)"
)
_SAS_FORMATS = (
    _Format(f"({_SAS_DATES}){_WIDTH}", _DAY, _SAS_EPOCH),
    _Format(f"({_SAS_DATETIMES}){_WIDTH}", _SECOND, _SAS_EPOCH),
    _Format(f"(TIME|TIMEAMPM|HHMM|HOUR|MMSS|TOD|(IS|E|B)8601TM){_WIDTH}", _SECOND, None),
)
_SPSS_FORMATS = (
    _Format(f"([AEJS]?DATE|DATETIME|YMDHMS|MOYR|QYR|WKYR){_WIDTH}", _SECOND, _SPSS_EPOCH),
    _Format(f"[DM]?TIME{_WIDTH}", _SECOND, None),
)
_STATA_FORMATS = (
    _Format("%-?t?d.*", _DAY, _SAS_EPOCH),
    _Format("%-?t[cC].*", _SECOND // 1000, _SAS_EPOCH),
)
_FORMATS_BY_SUFFIX = {
    ".sas7bdat": _SAS_FORMATS,
    ".xpt": _SAS_FORMATS,
    ".sav": _SPSS_FORMATS,
    ".zsav": _SPSS_FORMATS,
    ".dta": _STATA_FORMATS,
}


def convert_temporal(column: pa.Array, display_format: str | None, suffix: str) -> pa.Array:
    """Return `column` as timestamps or durations if `display_format` says so, and otherwise unchanged."""
    if not (display_format and (pa.types.is_floating(column.type) or pa.types.is_integer(column.type))):
        return column
    for pattern, microseconds_per_unit, epoch in _FORMATS_BY_SUFFIX[suffix]:
        if re.fullmatch(pattern, display_format, re.IGNORECASE):
            microseconds = column.to_numpy(zero_copy_only=False).astype(float) * microseconds_per_unit
            offsets = microseconds.clip(-_MAX_OFFSET, _MAX_OFFSET).round().astype("timedelta64[us]")
            return pa.array(offsets + np.datetime64(epoch) if epoch else offsets, from_pandas=True)
    return column
