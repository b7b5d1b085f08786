"""How sure a value is: the sampling design, variances, intervals and the bootstrap. Nothing here knows a metric."""
