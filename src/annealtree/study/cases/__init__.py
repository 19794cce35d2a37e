"""The case studies of the thesis's chapter 6: their cohorts and their designs."""
