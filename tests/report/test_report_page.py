"""Tests of the HTML report in headless Chromium, without network access."""

import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.support.ui import Select, WebDriverWait

import queuegym

from helpers import make_random_workload

SCRIPT, FORMULA = "</script><script>document.title='run'</script>", "=1+1"
LINK = "<a href='#x'>y</a>"
CHROMIUM_FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
GET_BARS_SCRIPT = "return gantt.data.map(trace => [trace.base, trace.x, trace.y, trace.width, trace.customdata])"


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (chromium and driver):
        pytest.skip("Chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in [*CHROMIUM_FLAGS.split(), "window-size=1200,900", *["no-sandbox"] * is_root]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        browser.set_network_conditions(offline=True, latency=0, throughput=0)
        browser.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
        yield browser


def wait_until(browser, script):
    return WebDriverWait(browser, 120, 0.2).until(lambda browser: browser.execute_script(f"return {script}"))


def open_report(browser, report, directory):
    report.save(directory / "report.html")
    browser.get((directory / "report.html").as_uri())
    assert wait_until(browser, "document.body.dataset.state") == "ready"


def assert_same_bars(browser, figure):
    """Assert that the bars that the page decodes equal those of `figure`."""
    for (base, *sizes, details), trace in zip(browser.execute_script(GET_BARS_SCRIPT), figure.data, strict=True):
        assert (base or []) == list(trace.base or []) or base == pytest.approx(trace.base)
        if base:
            np.testing.assert_allclose(sizes, [trace.x, trace.y, trace.width])
            np.testing.assert_equal(np.array(details, str)[:, [0, 2, 5]], np.array(trace.customdata, str)[:, [0, 2, 5]])


def move_pointer(browser, chart, x_fraction, y_fraction=0.5):
    """Return an action that moves the pointer to a relative position in the first subplot of `chart`."""
    area = browser.find_element("css selector", f"#{chart} .nsewdrag")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", area)
    offsets = int((x_fraction - 0.5) * area.rect["width"]), int((0.5 - y_fraction) * area.rect["height"])
    return webdriver.ActionChains(browser, duration=0).move_to_element_with_offset(area, *offsets)


def test_grid_page_zooms_and_escapes_names(browser, tmp_path):
    workload = make_random_workload(0, job_count=4200, unit=60)
    workload = replace(workload, name=SCRIPT, unix_start=10**9, names={"user": ["<script>", FORMULA, LINK, "$x$"]})
    sites = [queuegym.Site("<script>", 8), queuegym.Site(LINK, 4, speed=2), queuegym.Site(FORMULA, 3)]
    report = queuegym.Report(queuegym.compare(workload, {SCRIPT: "fcfs", LINK: "easy", FORMULA: "sjf"}, sites=sites))
    open_report(browser, report, tmp_path)

    def get_texts(selector):
        return browser.execute_script(
            f"return [...document.querySelectorAll('{selector}')].map(node => node.textContent)"
        )

    assert browser.title.startswith(SCRIPT)
    assert get_texts("option") == [SCRIPT, LINK, FORMULA]
    assert [text.rstrip(" !") for text in get_texts("tbody th")] == sorted(
        get_texts("option"), key=report.comparison.ranks.get
    )
    assert get_texts("#waits .legendtext")[1:] == [LINK, FORMULA]
    assert get_texts("#gantt .ytick") == ["<script>", LINK, FORMULA]
    assert {text.split("  ")[0] for text in get_texts("#gains-user .ytick")} == {"<script>", FORMULA, LINK, "$x$"}
    assert get_texts("#in-view") == ["Jobs in view: 4,200. Zoom in for their details."]
    assert len(get_texts("#gantt image")) == 1

    Select(browser.find_element("id", "agent")).select_by_index(1)
    browser.find_element("id", "longest-wait").click()
    wait_until(browser, "gantt.layout.images.length == 0")
    assert_same_bars(browser, report.gantt(LINK))

    move_pointer(browser, "timeline", 0.5).click_and_hold().move_by_offset(12, 0).release().perform()
    wait_until(browser, "gantt.querySelectorAll('.point').length < 200")
    ranges = browser.execute_script("return [gantt, timeline].map(chart => chart.layout.xaxis.range)")
    assert np.abs(np.subtract(*np.array(ranges, "datetime64[ms]"))).max() <= np.timedelta64(2, "ms")
    browser.execute_script("Plotly.Fx.hover(gantt, [{curveNumber: 0, pointNumber: 0}])")
    assert "Waited" in wait_until(browser, "gantt.querySelector('.hovertext')?.textContent")
    assert get_texts("svg a") == []
    assert browser.get_log("browser") == []


MEASURE_LAYOUT_SCRIPT = """
const getBoxes = (selector) => [...document.querySelectorAll(selector)].map((node) => node.getBoundingClientRect());
const overlap = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
const labels = getBoxes(
  ".heatmap-label text, .legendtext, .annotation-text, .xtitle, .scrollable :is(.xtick, .ytick)",
);
const contents = [...labels, ...getBoxes("tbody th, tbody td")];
return {
  labelCount: labels.length,
  overlapCount: labels.filter((a) => labels.some((b) => a !== b && overlap(a, b))).length,
  offScreenCount: contents.filter((box) => box.left < 0 || box.right > 390).length,
  minPlotWidth: Math.min(...getBoxes(".nsewdrag").map((box) => box.width)),
  pageWidth: document.documentElement.scrollWidth,
};
"""


def test_page_is_legible_at_390_pixels(browser, tmp_path):
    agents = ["fcfs", "sjf", "easy", "easy-sjbf", "random:work_conserving=yes:starvation_limit=24h"]
    report = queuegym.Report(queuegym.compare(make_random_workload(0, unit=60), agents))
    screen = {"width": 390, "height": 844, "deviceScaleFactor": 1, "mobile": True}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    try:
        open_report(browser, report, tmp_path)
        layout = browser.execute_script(MEASURE_LAYOUT_SCRIPT)
    finally:
        browser.get("about:blank")
        browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    assert layout["labelCount"] > 50
    assert (layout["overlapCount"], layout["offScreenCount"], layout["pageWidth"]) == (0, 0, 390)
    assert layout["minPlotWidth"] > 250
    assert browser.get_log("browser") == []


def test_preemptive_page_shows_each_run_with_its_task_name(browser, tmp_path):
    tasks = {"name": ["<script>", FORMULA], "submit": [0, 2], "width": 2, "work": [9, 3], "limit": [9, 0]}
    report = queuegym.Report(queuegym.compare(queuegym.load_tasks(pd.DataFrame(tasks), 2), "waiting-limit"))
    open_report(browser, report, tmp_path)
    assert_same_bars(browser, report.gantt("waiting-limit"))
    for x_fraction, text in (
        (0.3, "Job =1+1CPUs: 2Waited 0 s, ran 3 s"),
        (0.8, "Job <script>CPUs: 2Waited 3 s"),
    ):
        move_pointer(browser, "gantt", x_fraction).perform()
        wait_until(browser, f"gantt.querySelector('.hovertext')?.textContent.startsWith('{text}')")

    move_pointer(browser, "gantt", 0.6).click_and_hold().move_by_offset(90, 0).release().perform()
    wait_until(browser, "document.getElementById('in-view').textContent == 'Jobs in view: 1.'")
    browser.find_element("id", "whole").click()
    wait_until(browser, "document.getElementById('in-view').textContent == 'Jobs in view: 2.'")
    assert browser.get_log("browser") == []
