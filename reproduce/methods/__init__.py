"""The reducers and classifiers that an experiment can name."""
