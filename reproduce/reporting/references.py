"""The publications of the statistical methods, by their citation in methods.md."""

REFERENCES = {
    "Aitchison, 1982": 'J. Aitchison, "The statistical analysis of compositional data", Journal of '
    "the Royal Statistical Society B 44, 1982.",
    "Alexandari and others, 2020": 'A. Alexandari, A. Kundaje and A. Shrikumar, "Maximum '
    'likelihood with bias-corrected calibration is hard-to-beat at label shift adaptation", ICML '
    "2020.",
    "Benjamini and Hochberg, 1995": 'Y. Benjamini and Y. Hochberg, "Controlling the false '
    'discovery rate", Journal of the Royal Statistical Society B 57, 1995.',
    "Breiman and others, 1984": "L. Breiman, J. Friedman, R. Olshen and C. Stone, Classification "
    "and Regression Trees, Wadsworth, 1984.",
    "Brier, 1950": 'G. Brier, "Verification of forecasts expressed in terms of probability", '
    "Monthly Weather Review 78, 1950.",
    "Campbell, 2007": 'I. Campbell, "Chi-squared and Fisher-Irwin tests of two-by-two tables with '
    'small sample recommendations", Statistics in Medicine 26, 2007.',
    "Cohen, 1988": "J. Cohen, Statistical Power Analysis for the Behavioral Sciences, second "
    "edition, Erlbaum, 1988.",
    "Guo and others, 2017": 'C. Guo, G. Pleiss, Y. Sun and K. Weinberger, "On calibration of '
    'modern neural networks", ICML 2017.',
    "Hubert and others, 2005": 'M. Hubert, P. Rousseeuw and K. Vanden Branden, "ROBPCA: a new '
    'approach to robust principal component analysis", Technometrics 47, 2005.',
    "Jackson and Mudholkar, 1979": 'J. Jackson and G. Mudholkar, "Control procedures for residuals '
    'associated with principal component analysis", Technometrics 21, 1979.',
    "Kish, 1965": "L. Kish, Survey Sampling, Wiley, 1965.",
    "Korn and Graubard, 1998": 'E. Korn and B. Graubard, "Confidence intervals for proportions '
    'with small expected number of positive counts estimated from survey data", Survey Methodology '
    "24, "
    "1998.",
    "Kruskal and Wallis, 1952": 'W. Kruskal and W. Wallis, "Use of ranks in one-criterion variance '
    'analysis", Journal of the American Statistical Association 47, 1952.',
    "Landis and others, 1978": 'J. Landis, E. Heyman and G. Koch, "Average partial association in '
    'three-way contingency tables", International Statistical Review 46, 1978.',
    "Martín-Fernández and others, 2003": "J. Martín-Fernández, C. Barceló-Vidal and V. "
    'Pawlowsky-Glahn, "Dealing with zeros and missing values in compositional data sets using '
    'nonparametric imputation", Mathematical Geology 35, 2003.',
    "Nadeau and Bengio, 2003": 'C. Nadeau and Y. Bengio, "Inference for the generalization error", '
    "Machine Learning 52, 2003.",
    "Newcombe, 2006": 'R. Newcombe, "Confidence intervals for an effect size measure based on the '
    'Mann-Whitney statistic. Part 2", Statistics in Medicine 25, 2006.',
    "Ojala and Garriga, 2010": 'M. Ojala and G. Garriga, "Permutation tests for studying '
    'classifier performance", Journal of Machine Learning Research 11, 2010.',
    "Pedregosa and others, 2011": 'F. Pedregosa and others, "Scikit-learn: machine learning in '
    'Python", Journal of Machine Learning Research 12, 2011.',
    "Phipson and Smyth, 2010": 'B. Phipson and G. Smyth, "Permutation p-values should never be '
    'zero", Statistical Applications in Genetics and Molecular Biology 9, 2010.',
    "Prentice, 1979": 'M. Prentice, "On the problem of m incomplete rankings", Biometrika 66, '
    "1979.",
    "Schönemann, 1966": 'P. Schönemann, "A generalized solution of the orthogonal Procrustes '
    'problem", Psychometrika 31, 1966.',
    "Sundararajan and others, 2017": 'M. Sundararajan, A. Taly and Q. Yan, "Axiomatic attribution '
    'for deep networks", ICML 2017.',
    "Varma and Simon, 2006": 'S. Varma and R. Simon, "Bias in error estimation when using '
    'cross-validation for model selection", BMC Bioinformatics 7, 2006.',
    "Westerhuis and others, 2010": "J. Westerhuis, E. van Velzen, H. Hoefsloot and A. Smilde, "
    '"Multivariate paired data analysis: multilevel PLSDA versus OPLSDA", Metabolomics 6, 2010.',
    "Wold and others, 2001": 'S. Wold, M. Sjöström and L. Eriksson, "PLS-regression: a basic tool '
    'of chemometrics", Chemometrics and Intelligent Laboratory Systems 58, 2001.',
    "Wilson, 1927": 'E. Wilson, "Probable inference, the law of succession, and statistical '
    'inference", Journal of the American Statistical Association 22, 1927.',
}
