"""The scikit-learn estimators: they check input, encode it and call the searches."""
