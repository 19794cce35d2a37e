"""What a plain install must do: read a file, then fit, draw, export, save and load trees."""

import sys
from pathlib import Path

from sklearn.datasets import load_diabetes, load_iris

import annealtree

assert Path(annealtree.__file__).is_relative_to(sys.prefix), "This is not the installed copy."
for name in annealtree.__all__:
    getattr(annealtree, name)  # none may need an extra just to be imported

load_iris(as_frame=True).frame.to_parquet("iris.parquet")
X = annealtree.read_table("iris.parquet")
y = X.pop("target")
tree = annealtree.OptimalTreeClassifier(max_depth=2, random_state=0).fit(X, y)
print(tree.export_text())
tree.plot().figure.savefig("tree.png")
assert "petal" in tree.export_html(), "The page's own files must be in the wheel."
assert "def predict(row)" in tree.export_python()
tree.save("tree.json")
assert annealtree.load("tree.json").score(X, y) == tree.score(X, y) > 0.9

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
tree = annealtree.OptimalTreeRegressor(slopes=True, random_state=0).fit(X, y)
print(tree.export_text())
assert len(set(tree.predict(X))) > tree.n_splits_ + 1, "Slopes must vary within a leaf."
tree.plot().figure.savefig("slopes.png")
assert "bmi" in tree.export_html()
tree.save("slopes.json")
assert annealtree.load("slopes.json").score(X, y) == tree.score(X, y) > 0.4
