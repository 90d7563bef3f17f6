"""Which candidates go into the model, and with what prior scales."""

import numpy as np

from bayes_itr.bayes.basis.basis import Basis
from bayes_itr.bayes.basis.candidates import Candidates
from bayes_itr.bayes.basis.pilot import HEREDITY, Pilot, as_chances

# A term is kept if it has this chance of one of the pilot's places, and is among so many of the likeliest there.
_PLAUSIBLE, _RIVALS, _MOST_TERMS = 0.01, 16, 120
# From these odds against a line, the rivals for a place get wider priors, up to this many standard errors in all.
_SURE, _ROOM = 20.0, 2.0
_OVERRATED = 0.5  # in log odds


def shortlist(candidates: Candidates, pilot: Pilot, with_rivals: bool) -> tuple[Basis, np.ndarray]:
    """Also (part, column of the model), in standard errors: a term's prior scale, or what heredity adds to a line's."""
    is_term, plain = candidates.line < 0, pilot.odds(pilot.places)
    robust = pilot.odds(pilot.places, pilot.unevenness()) if pilot.has_noise else plain
    chances = as_chances(robust)
    rivals = chances[2] * is_term
    # The model has one variance an arm, and overrates a term that marks noisy patients. So that must be surer.
    plain, robust = (np.nan_to_num(odds, neginf=-1e3) for odds in (plain, robust))
    overrated = plain - robust
    needed = np.minimum(_PLAUSIBLE * np.exp(overrated[2].clip(0, 10)), _SURE / (1 + _SURE))
    rivals *= rivals.sum(axis=1, keepdims=True) > needed
    rivals *= (rivals > _PLAUSIBLE) & (rivals >= np.sort(rivals, axis=1)[:, -_RIVALS if with_rivals else -1 :][:, :1])
    kept = np.argsort(-rivals.max(axis=0), kind="stable")[:_MOST_TERMS]
    kept = candidates.distinct(kept[rivals[:, kept].any(axis=0)])
    kept = kept[np.argsort(candidates.terms["kind"][kept], kind="stable")]

    # Each part's prior leans on the other's evidence alone.
    inherited = HEREDITY * chances[1::-1].max(axis=1)
    of_lines = np.zeros((2, len(candidates.x)))
    of_lines[:, candidates.line[~is_term]] = inherited[:, ~is_term]
    scales = (candidates.pool.scales + inherited)[:, kept]
    # The same goes for the contrast of a term that is kept for its main effect.
    place, own = rivals[:, kept].argmax(axis=0), candidates.pool.scales[1, kept]
    is_sure = np.exp(robust[1, place, kept].clip(max=50)) * scales[1] > _SURE * own
    is_predictive = (own > 0) & (is_sure | (overrated[1, place, kept] < _OVERRATED))
    # Where a line clearly will not do, further terms are likelier. Chains can then pass between them.
    is_rival, curved = rivals[:, kept] > 0, chances[:2, :, is_term].sum(axis=2)
    widening = np.minimum(curved / (1 - curved + 1e-9) / _SURE, _ROOM / (scales @ is_rival.T + 1e-9))
    return candidates.basis(kept, is_predictive), np.hstack(
        [of_lines, scales * (widening[..., None] * is_rival).max(axis=1).clip(1)]
    )
