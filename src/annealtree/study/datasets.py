"""The short public name of `annealtree.study.data.datasets`."""

from annealtree.study.data.datasets import *  # noqa: F403
