"""Every method's rule for one trial, and their values in the same held-out patients."""

import bayes_itr as bi

trial = bi.datasets.load("actg175")
study = bi.Study(
    trial[trial["arms"].isin([1, 3])],
    outcome=bi.Continuous("cd420", better="higher"),
    treatment="arms",
    control=3,
    predictive=["age", "cd40", "homo"],
    prognostic=["karnof", "str2"],
    threshold=10,  # arm 1 adds a drug, so it must add 10 cells/mm³ to be worth it
)
methods = {
    "Bayesian": bi.GLM(),
    "Regression": bi.frequentist.GLM(),
    "A-learning": bi.frequentist.ALearning(),
    "IPWE search": bi.frequentist.ValueSearch("ipwe"),
    "AIPWE search": bi.frequentist.ValueSearch("aipwe"),
    "Weighted tree": bi.frequentist.WeightedClassifier("tree"),
    "Virtual twins": bi.frequentist.VirtualTwins(),
    "Outcome-weighted": bi.frequentist.OutcomeWeighted(),
    "Boosting": bi.frequentist.Boosting(),
}

fit = bi.fit(study, seed=1)
for name in list(methods)[2:]:
    print(f"{name}\n{bi.fit(study, methods[name], seed=1)}\n")

# The best-looking row is no evidence by itself. Choose a method beforehand, and test it with bi.validate.
print(bi.compare(study, methods, seed=1).table.round(2))
