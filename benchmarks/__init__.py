"""Scores, baselines, data set suites, reports and timing."""
