"""What a column looks like. These are hints for the analyst, and never decide what is analysed."""

import re
from typing import Any

_ID_WORD = re.compile(r"id|identifier|mrn|ssn|(u?subj(ect)?|pat(ient)?|pt|p|record|sample)_?(id|no|nr|num|number)")
_ID_NAME = re.compile(r"subject|patient|participant|record|sample|(first|last|sur|full)?name|initials|pidnum")
_BASELINE = re.compile(r"base(line)?|bl|start|pre|prior|screening|history|hx|entry|initial")
_LATER = re.compile(
    r"end|post\w*|final|last|follow\w*|fu|after|change|chg|outcome|response|respond\w*|relaps\w*|recur\w*|progression"
    r"|d(ea)?th\w*|died|dead|alive|surv\w*|status|event\w*|evnt\w*|cens\w*|cnsr|\w?time|futime|days|os|pfs|dfs|aval"
    r"|ae|adverse|\w*bleed\w*|discon\w*|withdr\w*|dropout|offtrt|complet\w*|adherence|trtdur|cumulative"
    r"|(week|wk|month|day|visit)[1-9]\d*|[1-9]\d*(d|w|wk|m|mo|y|yr)"
)


def _words(text: Any) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(text)).casefold()
    return re.findall(r"[^\W_]+", re.sub(r"(week|wk|month|day|visit)[\W_]+(?=\d)", r"\1", spaced))


def is_named_like_id(name: Any, description: str = "") -> bool:
    words = _words(name)
    return bool(_ID_NAME.fullmatch("".join(words)) or "identifier" in _words(description)) or any(
        _ID_WORD.fullmatch(word) for word in [*words, "".join(words)]
    )


def is_named_like_later(name: Any, description: str = "") -> bool:
    words = _words(f"{name} {description}")
    return any(map(_LATER.fullmatch, words)) and not any(map(_BASELINE.fullmatch, words))
