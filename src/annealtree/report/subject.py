"""What a report is about, in its reader's names and units."""

from dataclasses import replace
from typing import Any

from annealtree.explain.names import displayed
from annealtree.explain.view import TreeView
from annealtree.explain.words import percent, positive_class, rounded, with_unit
from annealtree.report.data import OwnData


class Subject:
    """A fitted tree, with plain words for it and for what it predicts.

    Attributes
    ----------
    view : TreeView
        Without the notes on method, which the page keeps for its end.
    outcome : str
        Such as "death", "Price (dollars)", or for a policy "being free of death at 5 years".
    quantity : str
        Such as "risk of death by 5 years".
    is_risk : bool
        Whether the tree predicts the chance of one thing.
    """

    def __init__(self, data: OwnData, tree: Any, horizon: float | None) -> None:
        self.data, self.tree = data, tree
        view: TreeView = tree._view()
        self.outcome = self.quantity = view.target_name
        self.is_risk = data.task == "survival"
        if "event" in data.roles:
            column, value = data.roles["event"], data.cause or data.event_value
            event = f"{column} = {value}" if value else f"the event ({column})"
            self.outcome = event = data.names.get(column, event)
            time = with_unit(
                replace(view, time_unit=data.time_unit or ""), f"{horizon:,g}", "time "
            )
            self.quantity = f"risk of {event} by {time}"
            if data.task == "policy":
                self.outcome = self.quantity = f"being free of {event} at {time}"
                view = replace(view, target_name=self.outcome)
            else:
                view = displayed(view, horizon=horizon, time_unit=data.time_unit)
                name = data.names.get(data.target, data.target)
                view = replace(view, target_name="" if name == data.time_unit else name)
        elif data.task == "classification" and len(view.labels) == 2:
            self.is_risk, self.outcome = True, positive_class(view)
            self.quantity = f"chance of {self.outcome}"
        plain = ("steadied in small leaves" if "shrunk" in how else how for how in view.adjustments)
        self.view = replace(view, note="", adjustments=tuple(plain))

    @property
    def title(self) -> str:
        """The page's title, unless the user gives one."""
        if self.data.task == "policy":
            return f"Which treatment is best for {self.outcome}, and for whom?"
        return f"A decision tree for {'the ' * self.is_risk}{self.quantity}"

    def write(self, value: float, spread: float = 0.0) -> str:
        """Write a prediction, without its unit."""
        if self.data.task != "regression":
            return percent(value)
        text = rounded(value, spread)
        return f"{int(text):,}" if text.lstrip("-").isdigit() and abs(value) >= 1e4 else text
