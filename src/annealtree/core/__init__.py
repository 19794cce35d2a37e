"""What needs numpy alone: fitted trees and rule lists, survival maths, folds and intervals."""
