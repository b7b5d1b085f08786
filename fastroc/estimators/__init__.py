"""The metrics: one estimator for each family, and the catalog that names them."""
