"""Loading, predicting and explaining must work without importing numba."""

import subprocess
import sys
from pathlib import Path

SCRIPT = """
import sys
from pathlib import Path

import annealtree

fixtures = Path(sys.argv[1])
table = annealtree.read_table(fixtures / "patients.csv")
for name in ("classification", "regression", "survival", "policy", "rule_list"):
    model = annealtree.load(fixtures / f"{name}.json")
    X = table.reindex(columns=model.feature_names_in_)
    model.predict(X), model.apply(X)
    model.export_text(), model.export_rules(), model.explain_row(X.iloc[0]), model.plot()
    model.export_sql(), model.export_python()
    if name != "rule_list":
        model.export_dot(), model.export_html(), model.decision_path(X)
    assert "numba" not in sys.modules, name
"""


def test_loading_predicting_and_explaining_never_import_numba():
    fixtures = Path(__file__).parents[1] / "fixtures"
    subprocess.run([sys.executable, "-c", SCRIPT, fixtures], check=True)
