"""How well does wild-type KRAS pick out the colorectal cancer patients who benefit from cetuximab?

The response rates and the prevalence are those of Bokemeyer et al. (J Clin Oncol 2009), as quoted by Simon (2015).
"""

import bayes_itr as bi

kras = bi.markers.from_rates(
    positive_treated=0.607,
    positive_control=0.37,
    negative_treated=0.327,
    negative_control=0.489,
    prevalence=0.575,
)
print(kras)
print(kras.copula([-0.5, 0, 0.5, 0.9]).round(3))

# Counts give intervals. These reproduce all five of the figures above.
counted = bi.markers.from_rates(
    positive_treated=(37, 61),
    positive_control=(27, 73),
    negative_treated=(17, 52),
    negative_control=(23, 47),
)
print(counted)
counted.plot().savefig("kras.png", dpi=150)
