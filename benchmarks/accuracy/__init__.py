"""Every accuracy figure in the docs: the public suites, their baselines, and what labels are worth."""
