"""Which of four HIV regimens gives a patient the highest CD4 count at 20 weeks?"""

import pandas as pd

import bayes_itr as bi

study = bi.Study(
    bi.datasets.load("actg175"),
    outcome=bi.Continuous("cd420", better="higher"),
    treatment="arms",
    control=0,
    predictive=["age", "cd40", "homo"],
    prognostic=["wtkg", "karnof"],
    design=bi.Randomized(),
)

# The model alone. bi.analyze(study, seed=1).save("results") also tests its rule, and writes the report.
fit = bi.fit(study, seed=1)
print(fit.arm_means(), fit.gains(), fit.modifiers(), sep="\n\n")
fit.save("actg175.nc")

# Later, and with no access to the trial's patients:
new_patients = pd.DataFrame({"age": [25, 55], "cd40": [600, 210], "homo": [1, 0], "wtkg": 70, "karnof": 90})
print(bi.load("actg175.nc").recommend(new_patients))
