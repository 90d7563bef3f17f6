"""Find the two genes, among 2,000 correlated ones, that decide who benefits."""

import bayes_itr as bi

study = bi.Study(
    bi.datasets.load("simulated_genes"),  # true benefit: 0.1 + 0.8 gene_250 - 0.6 gene_1500
    outcome=bi.Continuous("response", better="higher"),
    treatment="arm",
    control="standard",
    predictive=["gene_*"],
)

fit = bi.fit(study, seed=1)
print(fit.modifiers().head(10), fit.gains(), sep="\n\n")

lasso = bi.fit(study, bi.frequentist.ALearning(penalty="lasso", tuning="bic"), seed=1)
print(lasso)
print(f"The two rules agree for {(lasso.recommend()['arm'] == fit.recommend()['arm']).mean():.0%} of patients.")
