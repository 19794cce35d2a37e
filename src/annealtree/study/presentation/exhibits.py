"""Show the study's figures, tables and findings in a notebook."""

from IPython.display import Image, Markdown, display

from annealtree.study.presentation.catalogue import ITEMS
from annealtree.study.presentation.files import picture
from annealtree.study.presentation.markup import Table, markdown
from annealtree.study.profile import Profile


class Exhibits:
    """The figures and tables of one profile, by name."""

    def __init__(self, profile: Profile) -> None:
        self.profile = profile

    def show(self, *names: str, save: bool = True) -> None:
        """Display figures and tables, such as "figure_3_2", and save them in all their formats."""
        if unknown := [name for name in names if name not in ITEMS]:
            raise ValueError(f"There is no {', '.join(unknown)}. Choose from {', '.join(ITEMS)}.")
        for name in names:
            if save:
                path = ITEMS[name](self.profile)[0]
                is_table = path.suffix == ".md"
                display(Markdown(path.read_text("utf-8")) if is_table else Image(path.read_bytes()))
                continue
            with ITEMS[name].made(self.profile) as made:
                display(
                    Markdown(markdown(made)) if isinstance(made, Table) else Image(picture(made))
                )


def say(finding: str) -> None:
    """Display a finding as prose."""
    display(Markdown(finding))
