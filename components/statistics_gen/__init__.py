"""StatisticsGen: TFDV statistics of a bounded, uniform sample, beside exact counts."""
