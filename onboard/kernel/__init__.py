"""The estimator's arithmetic, compiled by numba. Each module owns one record of the state."""
