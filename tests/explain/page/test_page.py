"""The exported page, in a real browser."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from drawn_trees import TASKS, random_view
from handed_over import AWKWARD, extreme_pairs, leaves_of, random_case, stump
from playwright.sync_api import sync_playwright
from programs import chromium
from scipy import stats

from annealtree.core.pairs import Pair
from annealtree.explain import words
from annealtree.explain.page.document import export_html
from annealtree.explain.text.leaf_table import export_rules
from annealtree.explain.times import risk_time
from annealtree.tasks.survival import SurvivalSummary

PHONE = {"width": 360, "height": 740}

# Answers each question through its controls, knowing the rows only by the names on the page.
ANSWER_ALL = """rows => rows.map(row => {
    const all = selector => [...document.querySelectorAll(`#step ${selector}`)], asked = [];
    document.querySelector("#restart").click();
    while (all("#question").length) {
        const name = all("#question")[0].textContent, typed = new Map(row).get(name);
        if (asked.includes(name)) throw new Error(`${name} was asked twice`);
        asked.push(name);
        if (typed === null) {
            all(".unknown")[0].click();
        } else if (all("input").length) {
            all("input").forEach((input, k) => { input.value = typed[k]; });
            all(".next")[0].click();
        } else {
            const level = all(":is(.level, option)").find(item => item.textContent === typed[0]);
            if (level?.index) level.selected = true;
            (level?.index ? all(".next")[0] : level ?? all(".other")[0]).click();
        }
    }
    return [Number(all("#result")[0].dataset.leaf), all(".verdict")[0].innerText, asked];
})"""


@pytest.fixture(scope="module")
def browser():
    path = chromium()
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def visit(browser, tmp_path):
    """Open pages from a file. Any error in the console, or any other request, fails the test."""
    page, faults, file = browser.new_page(offline=True), [], tmp_path / "tree.html"
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda sent: sent.url == file.as_uri() or faults.append(sent.url))

    def open_page(view, **options):
        file.write_text(export_html(view, **options), encoding="ascii")
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert not faults


def typed(column, value, clock):
    """Return what a person would enter for a value."""
    if pd.isna(value):
        return None
    if column.kind == "number":
        return [repr(float(value))]
    if column.kind == "boolean":
        return ["Yes" if value else "No"]
    if column.kind == "date":
        moment = value.tz_convert(None) if column.utc else value
        return [moment.isoformat(timespec="milliseconds") if clock else str(moment.date())]
    if column.kind == "duration":
        span = pd.Timedelta(str(value))
        return [span.days, span.seconds // 3600, "", span.seconds % 3600 + span.microseconds / 1e6]
    text = words.visible(value)
    return [{"": '""', " a": '" a"'}.get(text, text)]


def answer_all(page, view, rows):
    kinds = page.evaluate("JSON.parse(document.querySelector('#data').textContent).questions")
    entries = [
        [
            [words.visible(column.name), typed(column, row[j], kinds[str(j)]["clock"])]
            for j, column in enumerate(view.schema)
            if str(j) in kinds
        ]
        for row in rows.itertuples(index=False)
    ]
    return zip(*page.evaluate(ANSWER_ALL, entries), strict=True)


def needed(view, row, leaf):
    """Return the names on the way to a leaf, but for a formula's second after a missing first."""
    parent, path, names = view.tree.parent, [leaf], []
    while path[0]:
        path.insert(0, parent[path[0]])
    for node in path[:-1]:
        columns = view.tree.columns_of(node, len(view.schema))
        names += columns[:1] if pd.isna(row[columns[0]]) else columns
    return [words.visible(view.schema[j].name) for j in dict.fromkeys(names)]


@pytest.mark.parametrize("seed", range(8))
def test_the_questionnaire_agrees_with_predict_and_asks_only_what_it_needs(visit, seed):
    view, rows, leaves = random_case(seed, n_rows=60, finest=1000)
    reached, outcomes, asked = answer_all(visit(view), view, rows)
    assert list(reached) == leaves.tolist()
    for verdict, leaf in zip(outcomes, leaves, strict=True):
        _, outcome, *remark = verdict.split("\n\n")
        if isinstance(view.summary, SurvivalSummary):
            assert outcome == words.risk_at(view.summary, leaf, risk_time(view))[0]
            assert remark[0].endswith(f" {words.outcome(view, leaf)}.")
        else:
            assert outcome == words.outcome(view, leaf)
    for row, leaf, names in zip(rows.itertuples(index=False), leaves, asked, strict=True):
        assert names == needed(view, row, leaf)


def test_levels_that_look_alike_and_codes_for_missing_go_as_in_predict(visit):
    table = pd.DataFrame({"x": ["AA", "Aa", "aa", "02139", "2139"]})
    view = random_view("regression", 5, table=table)
    assert list(next(answer_all(visit(view), view, table))) == leaves_of(view, table).tolist()
    rows = pd.DataFrame({"x": [1.0, -999]})
    view = stump(rows, 1.5, missing_left=False)
    columns = (replace(view.schema[0], codes=(-999.0,)),)
    view = replace(view, schema=replace(view.schema, columns=columns))
    assert (
        list(next(answer_all(visit(view), view, rows))) == leaves_of(view, rows).tolist() == [1, 2]
    )


def test_formulas_overflow_and_divide_as_in_predict(visit):
    for view, rows, leaves in list(extreme_pairs())[:24:7]:
        reached, _, _ = answer_all(visit(view), view, rows[::3])
        assert list(reached) == leaves[::3].tolist()


@pytest.mark.parametrize("task", TASKS)
def test_a_leaf_shows_its_interval_and_fits_a_phone(visit, task):
    view = random_view(task, 9, labels=("no", "a_very_long_name_" * 4))
    leaf, summary = int(view.tree.leaves[3]), view.summary
    if task == "survival":
        _, (low,), (high,) = summary.risk(leaf, [1.25])
    elif task == "regression":
        half = stats.t.ppf(0.975, summary.rows[leaf] - 1) / np.sqrt(summary.rows[leaf] - 1)
        low, high = summary.mean[leaf] + np.array([-half, half]) * summary.std[leaf]
    else:
        name = "share" if task == "classification" else "reward"
        low, high = export_rules(view).loc[leaf, [f"{name}_low[no]", f"{name}_high[no]"]]
    page = visit(replace(view, horizon=1.25 if task == "survival" else None))
    page.set_viewport_size(PHONE)
    while page.locator(".unknown").count():
        page.click(".unknown")
    page.click(f"[data-node='{leaf}']")
    shown = page.inner_text("#details .verdict" if task == "survival" else "#details table")
    *ends, percent = re.search(r"(-?[\d.]+)%? to (-?[\d.]+)(%?)", shown).groups()
    assert np.array(ends, float) / (100 if percent else 1) == pytest.approx([low, high], abs=0.006)
    for part in ("html", "#questionnaire", "#details"):
        assert page.eval_on_selector(part, "part => part.scrollWidth <= part.clientWidth"), part


def test_text_stays_text(visit):
    title = "</title>" + " ".join(AWKWARD[:9])
    table = pd.DataFrame({AWKWARD[4]: AWKWARD[4:8] * 5})
    view = random_view("classification", 4, table=table, labels=(AWKWARD[4], AWKWARD[5]))
    page = visit(replace(view, note=AWKWARD[5], target_name="<i>$script"), title=title)
    assert page.title() == page.text_content("h1") == title
    assert page.text_content("#question") == AWKWARD[4]
    assert page.locator(".level").all_text_contents() == sorted(AWKWARD[4:8])
    page.click(".level")
    assert "Prediction for <i>$script" in page.text_content(".verdict")
    assert AWKWARD[5] in page.text_content("#notes") and AWKWARD[4] in page.text_content("table")
    assert page.locator("script").count() == 2 and not page.locator("i").count()


def test_the_keyboard_alone_answers_corrects_and_starts_again(visit):
    view = stump(["waist", "height"], 0.5, True, Pair(0, 1))
    page = visit(replace(view, schema=replace(view.schema, extents=None)))  # as in an old model
    keys = page.keyboard

    def enter(text):
        keys.press("ControlOrMeta+A"), keys.insert_text(text), keys.press("Enter")

    keys.press("Tab")
    for mistake in (" ", "80 cm", "1,200", "1e999", "0x10", "8..0"):
        enter(mistake)
        assert page.text_content("#question") == "waist" and page.text_content(".error")
    enter("80,5"), enter("161")
    assert (
        page.get_attribute("#result", "data-leaf") == "2" and not page.locator(".caution").count()
    )
    keys.press("Shift+Tab"), keys.press("Enter"), enter("0")
    assert page.get_attribute("#result", "data-leaf") == "1"
    assert "divides by 0" in page.text_content(".caution")
    for key in ("Shift+Tab", "Shift+Tab", "Shift+Tab", "Enter"):
        keys.press(key)
    assert page.text_content("#question") == "waist" and not page.locator("#answers li").count()


def test_a_double_click_gives_one_answer(visit):
    table = pd.DataFrame({"a": list("xxyy"), "b": list("xyxy")})
    page = visit(random_view("regression", 4, table=table))
    page.click(".level"), page.click("#restart")
    page.locator(".level").last.dblclick()
    assert page.locator("#answers li").count() == 1
    page.click(".other")
    assert "never met" in page.text_content(".caution")


def test_the_tree_folds_zooms_and_opens_by_keyboard(visit):
    view = random_view("regression", 12)
    page = visit(view)
    shown, keys = page.locator(".box:visible"), page.keyboard
    page.focus("[data-node='0']")
    keys.press("ArrowLeft")
    assert shown.count() == 1
    keys.press("ArrowRight")
    assert shown.count() == view.tree.n_nodes
    keys.press("End"), keys.press("Enter")
    assert page.inner_text("#details-heading") == f"Leaf {view.tree.n_nodes - 1}"
    keys.press("Escape"), keys.press("ArrowUp")
    assert page.get_attribute(":focus", "data-node") == str(view.tree.n_nodes - 2)
    width = shown.first.bounding_box()["width"]
    page.click("#zoom-in")
    assert shown.first.bounding_box()["width"] == pytest.approx(1.2 * width, rel=0.02)
    page.click("#zoom-fit")
    assert page.eval_on_selector("#viewport", "frame => frame.scrollWidth <= frame.clientWidth")
    page.click("#fold")
    assert shown.count() == 3


def test_a_tree_of_one_leaf_asks_nothing(visit):
    assert visit(random_view("survival", 1)).get_attribute("#result", "data-leaf") == "0"


def test_a_number_unlike_any_in_training_draws_a_caution(visit):
    table = pd.DataFrame({"ejection": [f"{share}%" for share in range(20, 71)]})
    page = visit(random_view("regression", 2, table=table))
    assert "from about 20 to 70. Give 55% as 55." in page.text_content("#step .hint")
    for answer, n_cautions in {"20": 0, "70": 0, "0.55": 1, "550": 1}.items():
        page.fill("#step input", answer), page.keyboard.press("Enter")
        cautions = page.locator(".caution").all_text_contents()
        assert len(cautions) == n_cautions and all(f"ejection is {answer}," in c for c in cautions)
        page.click("#restart")
