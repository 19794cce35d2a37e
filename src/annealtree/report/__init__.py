"""The one-page report on a user's own table."""
