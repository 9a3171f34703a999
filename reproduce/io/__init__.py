"""From a user's file or data frame to a schema and a feature matrix."""
