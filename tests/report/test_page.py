import re
import shutil
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from bitnas.report.page import MOST_MISTAKES, render_report
from bitnas.report.summary import DrawnLayer
from bitnas.space.scratch import PAPER_SPACE
from tests.report.examples import make_summary, with_predictions

NEGATIVE = r"$\frac{a$ & {{ 7 * 7 }} 正常"
POSITIVE = '"><img src="stray.png" onerror="document.title=1"> $5^$'
FILE = "</code></svg></style><script>document.title=1</script>$_$.png"
SECTIONS = {"verdict", "network", "errors", "mistakes", "search", "audit", "recipe", "words"}


def words(page):
    return " ".join(re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.DOTALL).split())


@pytest.mark.parametrize("others", [0, 98])
def test_in_a_browser_the_page_loads_nothing_and_names_stay_text(tmp_path, others):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not on PATH")
    summary = make_summary(
        name=POSITIVE,
        classes=(NEGATIVE, POSITIVE, *(f"{n}{FILE}" for n in range(others))),
        warnings=[FILE],
        audit=[FILE],
        recipe={"command": FILE * 5},
        shape=(16, 400, 1),
    )
    summary.pictures.names = [FILE] * len(summary.labels)
    summary.networks[0].layers = [DrawnLayer("convolution", FILE, (63, 64, 64))] * 35
    summary.networks[0].fields = {"head": FILE}
    file = tmp_path / "report.html"
    file.write_text(render_report(summary), encoding="utf-8")
    requests, complaints = [], []

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(offline=True)
        page.on("request", lambda request: requests.append(request.url))
        # A load that the page's own policy blocks is no request, but the console reports it.
        page.on("console", lambda message: complaints.append(message.text))
        page.goto(file.as_uri())

        assert page.title().startswith(POSITIVE)
        assert page.locator("script, link, [onerror]").count() == 0
        assert page.locator("a").get_attribute("href") == f"version-{summary.version}-review.html"
        if others:
            assert POSITIVE in page.inner_text("#classes")
            assert POSITIVE[:20] in page.locator(".map text").all_text_contents()
        else:
            assert page.locator(".confusion .term").all_inner_texts() == [NEGATIVE, POSITIVE] * 2
        for place in ("#verdict", "#mistakes", "#network", "#audit", "#recipe"):
            assert FILE in page.inner_text(place)
        for width in (1200, 400):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width

        # As MLflow's artifact viewer shows it, but with scripts forbidden too.
        page.goto("about:blank")
        page.set_content("<iframe sandbox></iframe>")
        with page.expect_event("framenavigated") as navigation:
            page.evaluate(
                "html => { document.querySelector('iframe').src ="
                " URL.createObjectURL(new Blob([html], {type: 'text/html'})) }",
                file.read_text(encoding="utf-8"),
            )
        frame = navigation.value
        frame.wait_for_load_state()
        sections = frame.evaluate("[...document.querySelectorAll('section')].map(s => s.id)")
        assert set(sections) == SECTIONS | ({"classes", "pairs"} if others else {"threshold"})
        drawn = frame.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        assert all(drawn)
        assert len(drawn) >= 4 + 8 + len(summary.mistakes)
        assert NEGATIVE in frame.inner_text("header")

    assert [url for url in requests if not url.startswith(("data:", "blob:"))] == [file.as_uri()]
    assert complaints == []


def test_the_page_states_the_scores_and_counts_it_was_given():
    labels = [1] * 40 + [0] * 60
    summary = with_predictions(make_summary(), labels, [0.9] * 36 + [0.1] * 54 + [0.9] * 10)
    text = words(render_report(summary))

    f1 = summary.evaluation.metrics["f1"]
    assert f"F1 0.837 on 100 test images 95% interval {f1.low:.3f} to {f1.high:.3f}" in text
    assert "would score F1 0.571. The model answers cracked when the probability" in text
    assert "is sound 50 cleared (83.3%) 10 false alarms" in text
    assert "is cracked 4 missed (10.0%) 36 found" in text
    assert "made 14 mistakes" in text
    assert "Not shown to beat guessing" not in text


def test_a_model_that_only_guesses_is_called_out():
    summary = with_predictions(make_summary(), [0, 1] * 20, [0.2] * 40)
    assert "Not shown to beat guessing" in render_report(summary)


def test_without_a_test_split_no_score_poses_as_tested():
    text = words(render_report(make_summary(evaluation=None)))
    assert "There was no test split" in text
    assert "test images" not in text
    assert "interval" not in text.partition("Words on this page")[0]


@pytest.mark.parametrize(("label", "undefined"), [(0, "Recall"), (1, "Specificity")])
def test_scores_that_need_a_missing_class_are_left_out(label, undefined):
    summary = with_predictions(make_summary(), [label] * 3, [0.2, 0.6, 0.9])
    text = words(render_report(summary))
    assert f"{undefined} n/a" in text
    assert "ROC AUC n/a" in text
    assert "all of one class" in text


def test_the_smallest_search_has_a_page_with_no_image_in_it():
    summary = make_summary(trials=1, space=PAPER_SPACE, bit_probabilities=[])
    page = render_report(with_predictions(summary, [0, 1], [0, 1]))
    assert "image/png" not in page
    for phrase in ("1 trial :", "made no mistake", "no bit probabilities"):
        assert phrase in words(page)


def test_a_search_of_one_generation_says_why_no_bit_has_moved():
    summary = make_summary()
    del summary.bit_probabilities[1:]
    text = words(render_report(summary))
    assert "ended within BUMDA's first generation" in text
    assert "generation 1" not in text


def test_the_files_of_a_finding_are_listed_under_it():
    page = render_report(make_summary(audit=["Not images, so not used: 1 file.", "  a.txt"]))
    assert re.search(r"<li>Not images.*</li>\s*<li class=file>\s*a\.txt", page)


def test_a_long_search_has_a_small_page_with_its_first_and_last_generation():
    summary = make_summary(trials=5000)
    summary.bit_probabilities[-1]["filters_2"] = 0.25
    page = render_report(summary)

    generations = re.findall(r'<th scope="row">(?:generation )?(\d+)</th>', page)
    assert (generations[0], generations[-1], len(generations)) == ("1", "500", 20)
    assert re.findall(r'title="filters_2: (.*?)"', page)[-1] == "0.25"
    assert len(page) < 800_000


def test_every_scored_trial_is_drawn_against_its_latency():
    summary = make_summary(trials=100)
    summary.trials[-1].outcome = "trained"
    page = render_report(summary)
    chart = b64decode(re.search(r'"Latency against score chart" src="[^,]*,(.*?)"', page)[1])
    scored = sum(trial.outcome != "failed" for trial in summary.trials)
    assert chart.count(b"<use ") == scored + 2  # and a star for each member


def test_a_file_name_that_is_not_utf8_can_be_saved():
    summary = make_summary()
    summary.pictures.names[summary.mistakes[0]] = "caf\udce9.png"
    assert b"caf?.png" in render_report(summary).encode()


def test_matplotlib_settings_neither_change_the_page_nor_are_changed():
    summary = make_summary()
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        before = matplotlib.rcParams.copy()
        page = render_report(summary)
        assert dict.items(matplotlib.rcParams) == dict.items(before)
    assert page == render_report(summary)


def test_rendering_imports_nothing_slow(pytestconfig):
    program = (
        "import sys; from tests.report.examples import make_summary;"
        "from bitnas.report.page import render_report; render_report(make_summary());"
        "print({'matplotlib.pyplot', 'scipy', 'sklearn', 'pandas', 'torch'} & set(sys.modules))"
    )
    command = [sys.executable, "-c", program]
    assert subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True) == "set()\n"


def test_every_member_is_listed_with_its_weights_and_no_field_that_the_drawing_contradicts():
    text = words(render_report(make_summary()))
    model = text[text.index("The model It is") : text.index("The search 12 trials")]
    assert "Trial 0 , the winner: trained from scratch" in model
    assert re.search(
        r"Trial 11 : pretrained.*tiny_net.in1k , revision 0123456789ab . Licence: Apache", model
    )
    assert "where 1 is usual" in model
    assert not re.search(r"filters \d|resolution \d", model)
    assert "validated the model on 115 of them" in text


def test_one_network_has_one_latency_and_members_have_their_estimates():
    summary = replace(make_summary(), latency_ms=33.1)
    for network in summary.networks:
        network.trial.latency_ms = 5.95
    assert words(render_report(summary)).count("an estimated 5.95 ms") == 2
    text = words(render_report(replace(summary, networks=summary.networks[:1])))
    assert "33.1 ms" in text and "an estimated" not in text


def test_each_kind_of_defect_has_a_row():
    kinds = ["sound"] * 4 + ["dent"] * 4 + ["crack"] * 2
    summary = with_predictions(make_summary(), [0] * 4 + [1] * 6, [0.1] * 7 + [0.9] * 3, kinds)
    assert re.search(r"dent 4 0.250 .* crack 2 1.000", words(render_report(summary)))


def test_a_page_of_many_classes_counts_each_confusion():
    called = [0] * 7 + [2] * 3 + [1] * 10 + [2] * 9 + [1]
    summary = make_summary(classes=("cat", "dog", "fox"))
    text = words(render_report(with_predictions(summary, np.arange(30) // 10, np.eye(3)[called])))
    assert "Macro F1 0.865 on 30 test images" in text
    assert "cat dog fox cat 7 3 dog 10 fox 1 9" in text
    assert re.search(r"cat 10 0.700 [^a-z]* to [^a-z]* 1.000 .{12} fox \(3\)", text)
    assert "3 of 10 cat images were called fox 1 of 10 fox images were called dog" in text
    assert "threshold" not in text


@pytest.mark.parametrize(
    ("images", "phrase"), [(400, "all shown"), (5000, "The 300 most confident")]
)
def test_all_mistakes_are_shown_up_to_the_limit_the_most_confident_first(images, phrase):
    summary = make_summary(images=images, shape=(8, 8, 1))
    text = words(render_report(summary))
    gaps = np.abs(summary.probabilities - summary.labels)
    expected = np.argsort(-gaps)[: min((gaps > 0.5).sum(), MOST_MISTAKES)]
    assert re.findall(r"batch/(\d+)", text) == [f"{row:04}" for row in expected]
    assert phrase in text
