"""The exported page, in a real browser."""

import re
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from browser import assert_fits, launched, offline_page
from drawn_trees import TASKS, messy_table, random_view
from handed_over import AWKWARD, extreme_pairs, leaves_of, random_case, stump
from planted_slopes import LINKS, sloped_model
from scipy import stats

from annealtree.core.pairs import Pair
from annealtree.explain import words
from annealtree.explain.page.document import export_html
from annealtree.explain.text.leaf_table import export_rules
from annealtree.explain.times import risk_time
from annealtree.tasks.classification import ClassSummary
from annealtree.tasks.survival import SurvivalSummary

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
        } else if (all(".fields input").length) {
            all(".fields input").forEach((input, k) => { input.value = typed[k]; });
        } else {
            const level = all(":is(.level, option)").find(item => item.textContent === typed[0]);
            if (level?.index) level.selected = true;
            else (level ?? all(".other")[0]).click();
        }
        all(".next")[0].click();
        all(".error button")[1]?.click(); // a point was meant as a decimal one
    }
    const { leaf, value } = all("#result")[0].dataset;
    const cells = selector => all(selector).map(cell => cell.textContent);
    const shown = { value: Number(value), working: cells(".working td:last-child") };
    shown.risks = all("table:not(.working) tbody tr")
        .map(row => [...row.cells].slice(0, 2).map(cell => cell.textContent));
    return [Number(leaf), cells(".verdict p"), asked, shown];
})"""


@pytest.fixture(scope="module")
def browser():
    with launched() as started:
        yield started


@pytest.fixture
def visit(browser, tmp_path):
    with offline_page(browser, tmp_path) as show:
        yield lambda view, **options: show(export_html(view, **options))


def choose(page, selector):
    page.click(f"#step {selector}"), page.click(".next")


def enter(page, text):
    page.fill("#step .fields input", text), page.keyboard.press("Enter")


def rows_of(page, list_id):
    return page.locator(f"#{list_id} li > span:visible").all_text_contents()


def typed(column, value, clock):
    """Return what a person would enter for a value."""
    if pd.isna(value):
        return None
    if column.kind == "number":
        return [f"{value:g}" if column.two_values else repr(float(value))]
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
    names += [slope.feature for slope in view.tree.slopes if slope.node in path]
    return [words.visible(view.schema[j].name) for j in dict.fromkeys(names)]


@pytest.mark.parametrize("seed", range(8))
def test_the_questionnaire_agrees_with_predict_and_asks_only_what_it_needs(visit, seed):
    view, rows, leaves = random_case(seed, n_rows=60, finest=1000)
    reached, outcomes, asked, _ = answer_all(visit(view), view, rows)
    assert list(reached) == leaves.tolist()
    for verdict, leaf in zip(outcomes, leaves, strict=True):
        _, outcome, *remark = verdict
        if isinstance(view.summary, SurvivalSummary):
            assert outcome == words.risk_at(view.summary, leaf, risk_time(view))[0]
            assert remark[0].endswith(f" {words.outcome(view, leaf)}.")
        elif isinstance(view.summary, ClassSummary) and len(view.labels) == 2:
            assert outcome == words.percent(view.summary.shares[leaf, 1])
            assert remark == [f"Prediction: {words.outcome(view, leaf)}."]
        else:
            assert outcome == words.outcome(view, leaf)
    for row, leaf, names in zip(rows.itertuples(index=False), leaves, asked, strict=True):
        assert names == needed(view, row, leaf)


@pytest.mark.parametrize(
    ("task", "params"),
    [*((task, {}) for task in LINKS), ("classification", {"pos_label": "no"}),
     ("causes", {"cause": 1})],
)  # fmt: skip
@pytest.mark.filterwarnings("ignore:.*unseen levels")
def test_slopes_are_asked_for_and_add_up_to_what_is_predicted(visit, task, params):
    seed = [*LINKS, "causes"].index(task) + 5 * len(params)
    rng, y = np.random.default_rng(seed), None
    table = messy_table(rng, 340).astype({"smoker": "boolean"})
    table["stay"] = pd.to_timedelta(rng.integers(1, 5000, 340), "h")
    table["sex"] = rng.integers(1, 3, 340).astype(float)
    if task == "causes":
        task, y = "survival", pd.DataFrame({"time": rng.exponential(size=300)})
        y["event"] = rng.integers(3, size=300)
    model = sloped_model(task, seed, 4, 14, table[:300], y, **params)[0]
    view, rows = model._view(), table[300:].mask(rng.random((40, table.shape[1])) < 0.1)
    reached, verdicts, asked, shown = answer_all(visit(view), view, rows)
    assert list(reached) == model.apply(rows).tolist()
    for row, leaf, names in zip(rows.itertuples(index=False), reached, asked, strict=True):
        assert names == needed(view, row, leaf)

    expected, write = model.predict(rows), words.percent
    totals = [float(each["working"][-1]) for each in shown]
    if task == "classification":
        assert [verdict[2] for verdict in verdicts] == [f"Prediction: {k}." for k in expected]
        expected = model.predict_proba(rows)[:, view.positive]
        assert totals == pytest.approx(expected / (1 - expected), rel=0.006)
    elif task == "survival":
        assert totals == pytest.approx(expected, rel=0.006)
        times = [float(time) for time, _ in shown[0]["risks"]]
        with warnings.catch_warnings(action="ignore"):  # few rows are followed to the last time
            risks = model.predict_cumulative_incidence(rows, times=times)
        assert [[r for _, r in s["risks"]] for s in shown] == np.vectorize(write)(risks).tolist()
        expected = risks[:, times.index(risk_time(view))]
    else:
        write = partial(words.rounded, spread=view.summary.std[0])
    assert [each["value"] for each in shown] == pytest.approx(expected, rel=1e-9)
    assert [verdict[1] for verdict in verdicts] == list(map(write, expected))
    for each in shown:  # the working, done by hand
        start, *terms, total = (cell for cell in each["working"] if cell != "no change")
        sizes = [float(term[2:]) * (-1 if term[0] == "\u2212" else 1) for term in terms]
        worked = (
            float(start) + sum(sizes) if task == "regression" else float(start) * np.prod(sizes)
        )
        assert worked == pytest.approx(float(total), rel=0.03, abs=0.03 * (task == "regression"))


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
        reached, *_ = answer_all(visit(view), view, rows[::3])
        assert list(reached) == leaves[::3].tolist()


@pytest.mark.parametrize("task", [*TASKS, "effect"])
def test_a_leaf_shows_its_interval_and_the_page_fits_any_window(visit, task):
    view = random_view(task, 9, labels=("no", "a_very_long_name_" * 4))
    leaf, summary = int(view.tree.leaves[3]), view.summary
    if task == "survival":
        _, (low,), (high,) = summary.risk(leaf, [1.25])
    elif task in ("regression", "effect"):
        half = stats.t.ppf(0.975, summary.rows[leaf] - 1) / np.sqrt(summary.rows[leaf] - 1)
        low, high = summary.mean[leaf] + np.array([-half, half]) * summary.std[leaf]
    else:
        name = "share" if task == "classification" else "reward"
        low, high = export_rules(view).loc[leaf, [f"{name}_low[no]", f"{name}_high[no]"]]
    page = visit(replace(view, horizon=1.25 if task == "survival" else None))
    while page.locator(".unknown").count():
        choose(page, ".unknown")
    assert_fits(page)
    page.click(f"[data-node='{leaf}']")
    shown = page.inner_text("#details .verdict" if task == "survival" else "#details table")
    *ends, percent = re.search(r"(-?[\d.]+)%? to (-?[\d.]+)(%?)", shown).groups()
    assert np.array(ends, float) / (100 if percent else 1) == pytest.approx([low, high], abs=0.006)
    assert_fits(page)


LONG = "An_unbroken_name_" * 5
KINDS = {
    "number": [1.0, 5, 9],
    "codes": [0, 1, 1],
    "yes or no": [False, True, True],
    "category": ["a", LONG, "c"],
    "long list": [f"{LONG}{k}" for k in range(12)],
    "ordered": pd.Categorical(["<=20", "21-40", ">40"], ["<=20", "21-40", ">40"], True),
    "date": pd.to_datetime(["2020-01-01", "2021-06-01", "2022-01-01"]),
    "instant": pd.to_datetime(["2020-01-01 08:00", "2020-01-01 09:00"], utc=True),
    "duration": pd.to_timedelta([1, 30, 90], "h"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_of_question_is_answered_as_predicted_and_fits_any_window(visit, kind):
    table = pd.DataFrame({LONG: KINDS[kind]})
    view = random_view("regression", 2, table=table)
    view = replace(view, schema=view.schema.as_tested(view.schema.encode(table), [0]))
    page = visit(view)
    assert (page.locator(".level").all_text_contents() == ["0", "1"]) == (kind == "codes")
    page.click(".next")
    assert page.text_content(".error")
    assert_fits(page)
    assert list(next(answer_all(page, view, table))) == leaves_of(view, table).tolist()
    assert_fits(page)


def test_a_deep_tree_a_formula_and_a_sum_fit_any_window(visit):
    assert_fits(visit(random_view("policy", 16, shape="chain", labels=(LONG, "b", "c"))))
    assert_fits(visit(stump([LONG, "height"], 0.5, True, Pair(0, 1))))
    table = messy_table(np.random.default_rng(0)).rename(columns=lambda name: LONG + name)
    model = sloped_model("survival", 1, 4, 6, table)[0]
    page = visit(model._view())
    assert page.locator("#tree .slope").count() == 6
    answer_all(page, model._view(), table[:1])
    assert page.locator(".working").count()
    assert_fits(page)


@pytest.mark.parametrize(
    "style", ["width: 500px", "overflow: hidden; height: 5px", "margin-left: -90px", "width: 5px"]
)
def test_the_check_of_fit_can_fail(browser, tmp_path, style):
    with offline_page(browser, tmp_path) as show, pytest.raises(AssertionError, match="375"):
        assert_fits(show(f"<!DOCTYPE html><p style='{style}'>Words</p>"))


def test_text_stays_text(visit):
    title = "</title>" + " ".join(AWKWARD[:9])
    table = pd.DataFrame({AWKWARD[4]: AWKWARD[4:8] * 5})
    view = random_view("classification", 4, table=table, labels=(AWKWARD[4], AWKWARD[5]))
    page = visit(replace(view, note=AWKWARD[5], target_name="<i>$script"), title=title)
    assert page.title() == page.text_content("h1") == title
    assert page.text_content("#question") == AWKWARD[4]
    assert page.locator(".level").all_text_contents() == sorted(AWKWARD[4:8])
    choose(page, ".level")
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
    for mistake in (" ", "80 cm", "1,200", "1,20,0", "1e999", "0x10", "8..0"):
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


def two_questions():
    return random_view("regression", 4, table=pd.DataFrame({"a": list("xxyy"), "b": list("xyxy")}))


def test_a_second_tap_in_one_place_never_answers_the_next_question(visit):
    page = visit(two_questions())
    for target in (".level", ".next"):
        box = page.locator(target).last.bounding_box()
        for _ in range(2):  # as separate taps, however far apart
            page.mouse.click(box["x"] + 20, box["y"] + 20)
    assert len(rows_of(page, "answers")) == 1
    choose(page, ".other")
    assert "never met" in page.text_content(".caution")
    assert "none of those listed" in page.text_content(".path")


def test_later_answers_stay_in_view_while_an_earlier_one_is_changed(visit):
    page = visit(two_questions())
    choose(page, ".level"), choose(page, ".level")
    first, second = rows_of(page, "answers")
    page.click("#answers button")
    assert rows_of(page, "answers") == [] and rows_of(page, "later") == [second]
    choose(page, ".level:nth-child(2)")
    assert rows_of(page, "answers") == [first[:-1] + "y", second] and not rows_of(page, "later")


def test_an_answer_that_fell_off_the_path_is_asked_for_again(visit):
    view = random_view("regression", 3, table=pd.DataFrame({"a": list("xxy"), "b": list("xyx")}))
    page = visit(view)
    choose(page, ".level"), choose(page, ".level")
    page.click("#answers button"), choose(page, ".level:nth-child(2)")
    assert len(rows_of(page, "answers")) == 1 and page.locator("#result").count()
    page.click("#answers button"), choose(page, ".level")
    assert page.locator("#question").count()


def test_not_known_is_no_comparison_and_draws_one_caution(visit):
    table = pd.DataFrame(np.random.default_rng(0).random((200, 5)), columns=list("abcde"))
    page = visit(random_view("regression", 16, table=table, shape="balanced"))
    while page.locator(".unknown").count():
        choose(page, ".unknown")
    names = [row[0] for row in rows_of(page, "answers")]
    assert page.locator(".path li").all_text_contents() == [f"{n}: not known" for n in names]
    (caution,) = page.locator(".caution").all_text_contents()
    assert len(names) > 1 and re.findall(r"\b[a-e]\b", caution) == names


def test_a_number_that_can_be_read_in_two_ways_is_asked_about(visit):
    page = visit(random_view("regression", 2, table=pd.DataFrame({"price": [5e4, 1e5, 9e5]})))
    doubtful = {
        "120,000": ["120000", "120"],
        "120.000": ["120000", "120"],
        "1,234": ["1234", "1.234"],
    }
    for text, readings in doubtful.items():
        for k, reading in enumerate(readings):
            enter(page, text)
            labels = page.locator(".error button").all_text_contents()
            assert [label.split()[0] for label in labels] == readings
            page.locator(".error button").nth(k).click()
            assert rows_of(page, "answers") == [f"price: {reading}"]
            page.click("#restart")
    clear = {"1,200,000": 1200000, "1.200,5": 1200.5, "1,200.5": 1200.5, "120 000": 120000}
    for text, value in (clear | {"0,125": 0.125, "12,5": 12.5}).items():
        enter(page, text)
        assert rows_of(page, "answers") == [f"price: {value}"]
        page.click("#restart")
    page = visit(random_view("regression", 2, table=pd.DataFrame({"bili": [0.3, 2, 28]})))
    enter(page, "1.234")
    assert rows_of(page, "answers") == ["bili: 1.234"]


def test_the_leaves_are_listed_in_order_and_open_by_keyboard(visit):
    view = random_view("classification", 20)
    page, leaves = visit(view), view.tree.leaves
    order = leaves[np.argsort(-view.summary.shares[leaves, 1], kind="stable")]
    chances = [words.percent(share) for share in view.summary.shares[order, 1]]
    assert page.locator("#leaves b").all_text_contents() == chances
    page.focus("#leaves button")
    for key in ("End", "ArrowUp", "Enter"):
        page.keyboard.press(key)
    assert page.inner_text("#details-heading") == f"Leaf {order[-2]}"
    page.keyboard.press("Escape")
    (leaf,), *_ = answer_all(page, view, messy_table(np.random.default_rng(1))[:1])
    assert page.get_attribute("#leaves [aria-current=true]", "data-leaf") == str(leaf)


def test_the_tree_folds_and_opens_by_keyboard(visit):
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
    page.click("#fold")
    assert shown.count() == 3


def test_a_tree_of_one_leaf_asks_nothing(visit):
    assert visit(random_view("survival", 1)).get_attribute("#result", "data-leaf") == "0"


def test_a_number_unlike_any_in_training_draws_a_caution(visit):
    table = pd.DataFrame({"ejection": [f"{share}%" for share in range(20, 71)]})
    page = visit(random_view("regression", 2, table=table))
    assert "from about 20 to 70. Give 55% as 55." in page.text_content("#step .hint")
    for answer, n_cautions in {"20": 0, "70": 0, "0.55": 1, "550": 1}.items():
        enter(page, answer)
        cautions = page.locator(".caution").all_text_contents()
        assert len(cautions) == n_cautions and all(f"ejection is {answer}," in c for c in cautions)
        page.click("#restart")
