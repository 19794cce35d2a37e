"""One self-contained HTML page. Jinja escapes every value, so the user's text stays text."""

from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2

import annealtree
from annealtree.explain.caveats import footnotes
from annealtree.explain.text.tree import export_text
from annealtree.explain.words import arm_name
from annealtree.report import exhibits
from annealtree.report.data import OwnData
from annealtree.report.evidence import Comparison, Fit, Validation, error_of
from annealtree.report.redaction import plain, quotations, redacted
from annealtree.report.subject import Subject
from annealtree.report.verdict import verdict
from annealtree.rewards.evaluation.effect_words import heterogeneity
from annealtree.validation.stability import SIMILAR, Stability


def _harmless(tree: Any, *cohorts: OwnData) -> set[str]:
    """Return the quotations that the page's notes and warnings may keep."""
    rare = {str(level) for column in tree.schema_ for level in column.rare}
    common = set().union(*(cohort.common for cohort in cohorts)) - rare
    levels = [level for column in tree.schema_ for level in column.levels]
    return quotations([*common, *levels, *cohorts[0].columns.index, *tree._view().labels])


def render(
    data: OwnData,
    fit: Fit,
    comparison: Comparison,
    stability: Stability,
    validation: Validation | None = None,
    title: str | None = None,
) -> str:
    """Return the page."""
    found, policy = comparison.evaluation, data.task == "policy"
    horizon = fit.horizon if policy else found.horizon
    subject = Subject(data, fit.tree, horizon)
    effects = [replace(each, outcome=subject.outcome) for each in comparison.effects]
    warnings = [*data.warnings, *(note for each in effects for note in each.notes)]
    doubts = list(map(plain, warnings))
    if validation is not None:
        further = (plain(each) for each in validation.data.warnings if each not in warnings)
        doubts += [f"In the second cohort: {doubt}" for doubt in further]
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    harmless = _harmless(fit.tree, data, *([] if validation is None else [validation.data]))
    environment.filters["redacted"] = lambda message: redacted(message, harmless)
    environment.filters |= {"thousands": "{:,}".format, "arm": arm_name}
    template = files("annealtree.report").joinpath("page.html.jinja").read_text(encoding="utf-8")
    with data.recording():
        return environment.from_string(template).render(
            title=title or subject.title,
            verdict=verdict(subject, comparison, stability, validation),
            warnings=warnings,
            doubts=list(dict.fromkeys(doubts)),
            show=exhibits,
            data=data,
            fit=fit,
            subject=subject,
            policy=policy,
            comparison=comparison,
            found=found,
            error=None if policy else error_of(found),
            sloped=comparison.sloped and Subject(data, comparison.sloped, horizon),
            effects=effects,
            heterogeneity=heterogeneity,
            second=validation,
            stability=stability,
            footnotes=footnotes(replace(fit.tree._view(), target_name=subject.view.target_name)),
            text=export_text(subject.view),
            similar=SIMILAR,
            version=annealtree.__version__,
        )


def write_page(
    out: str | Path,
    data: OwnData,
    fit: Fit,
    comparison: Comparison,
    stability: Stability,
    validation: Validation | None = None,
    title: str | None = None,
) -> Path:
    """Write the page, and its folder if need be."""
    page, path = render(data, fit, comparison, stability, validation, title), Path(out)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8")
    return path
