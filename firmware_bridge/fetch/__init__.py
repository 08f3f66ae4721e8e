"""The public flights that we train and report on: which they are, and how to get them."""

from .datasets import DATASETS, Dataset, Flight, data_folder, flights

__all__ = ["DATASETS", "Dataset", "Flight", "data_folder", "flights"]
