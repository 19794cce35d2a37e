"""Every figure and table of the study by name, so that any one can be redrawn alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

from annealtree.study.presentation import (
    case_figures,
    dosing_figures,
    figures,
    sparse_figures,
    tables,
    verdicts,
)
from annealtree.study.presentation.comparisons import Results
from annealtree.study.presentation.files import save_figure, save_table
from annealtree.study.presentation.markup import Table
from annealtree.study.presentation.our_results import (
    anytime,
    dosing_splits,
    effects,
    heldout,
    kinds,
    slopes,
)
from annealtree.study.profile import Profile


@dataclass(frozen=True)
class Item:
    """A figure or a table, made from saved results. Calling it with a profile saves it.

    Attributes
    ----------
    stem : str
        Its path in the profile's folder of figures, without a suffix.
    """

    stem: str
    make: Callable[[Profile], Figure | Table]

    def __call__(self, profile: Profile) -> list[Path]:
        """Save it in each of its formats, and return the paths: first the one for a screen."""
        with self.made(profile) as made:
            if isinstance(made, Table):
                return save_table(made, profile.figures / self.stem)
            return save_figure(made, profile.figures / self.stem, truetype=profile.name == "full")

    @contextmanager
    def made(self, profile: Profile) -> Iterator[Figure | Table]:
        """Make it in matplotlib's own style, so that a notebook and a shell give the same bytes."""
        with plt.style.context("default"):
            made = self.make(profile)
            try:
                yield made
            finally:
                if isinstance(made, Figure):
                    plt.close(made)


def _of_results(make: Callable[[Results], Figure | Table], profile: Profile) -> Figure | Table:
    return make(Results(profile))


def _items() -> Iterator[Item]:
    for name in figures.FIGURES:
        yield Item(f"figure_{name}", partial(_of_results, partial(figures.draw, name)))
    for name, table in (tables.TABLES | {"verdicts": verdicts.verdict_table}).items():
        yield Item(f"table_{name}", partial(_of_results, table))
    for folder, module in (("case_studies/", case_figures), ("", sparse_figures)):
        for name, make in module.ITEMS.items():
            yield Item(folder + name, make)
    for name, make in dosing_figures.ITEMS.items():
        yield Item(f"warfarin/{name}", make)
    yield Item("our_results/figure_8_1", heldout.loss_figure)
    yield Item("our_results/figure_8_2", heldout.ratio_figure)
    yield Item("our_results/figure_8_3", anytime.figure)
    yield Item("our_results/figure_8_4", dosing_splits.figure)
    yield Item("our_results/table_8_1", heldout.table)
    yield Item("our_results/table_8_2", anytime.table)
    yield Item("our_results/table_8_3", dosing_splits.rules_table)
    yield Item("our_results/table_8_4", dosing_splits.coverage_table)
    for number, section in enumerate((slopes, effects, kinds), 5):
        yield Item(f"our_results/figure_8_{number}", section.figure)
        yield Item(f"our_results/table_8_{number}", section.table)


# An item's name is that of its files. Warfarin's keep their folder, since "tree" would say little.
ITEMS = {Path(item.stem.replace("warfarin/", "warfarin_")).name: item for item in _items()}
