"""Is the gain real? A test within one trial, other methods on the same folds, and a second trial."""

import bayes_itr as bi


def benefit(patients):
    return 0.2 + 0.8 * patients.x2


study = bi.simulate.trial(500, 6, effects=[benefit], seed=1).study()

validation = bi.validate(study, seed=1)
print(validation, validation.theta, validation.calibration(), validation.measures(), sep="\n\n")

methods = {"Horseshoe": bi.GLM(), "Least squares": bi.frequentist.GLM(), "Lasso": bi.frequentist.ALearning()}
print(bi.compare(study, methods, seed=1).table.to_string())

fit = bi.fit(study, seed=1)
second_trial = bi.simulate.trial(400, 6, effects=[benefit], seed=2).study()
print(bi.validate_external(fit, second_trial))
