"""Who gains recurrence-free time from tamoxifen? A survival rule for the GBSG2 trial."""

import bayes_itr as bi

data = bi.datasets.load("gbsg2")
data["years"] = data["time"] / 365.25

study = bi.Study(
    data,
    outcome=bi.Survival("years", "cens", event=1, horizon=5, better="higher", time_unit="years"),
    treatment="horTh",
    control="no",
    predictive=["age", "menostat", "progrec", "estrec"],
    prognostic=["tsize", "tgrade", "pnodes"],
    design=bi.Randomized({"Pre": {"no": 0.80, "yes": 0.20}, "Post": {"no": 0.53, "yes": 0.47}}, by="menostat"),
    threshold=0.1,  # worth taking only for a tenth of a year more
)
fit = bi.fit(study, seed=1)

print(fit.arm_means())  # years free of recurrence, out of the first five
print(fit.modifiers())
print(fit.gains())
print(fit.at_horizon(3).gains())
print(fit.survival(data.head(1), times=[1, 3, 5]).mean(["chain", "draw", "patient"]).to_pandas())

cox = bi.fit(study, bi.frequentist.Cox())
print(cox.hazard_ratio_rule().value_counts())
print(cox.proportional_hazards())
