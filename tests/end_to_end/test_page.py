"""The live page in a real browser, against a real server."""

import os
import shutil
import signal

import pytest
from selenium import webdriver
from selenium.common import StaleElementReferenceException
from selenium.webdriver import Keys

from hands import performance
from helpers import KAADAR, needs, spawn, wait_until
from kaadar import Classifier, Client

pytestmark = [needs("chromium", "chromium"), needs("chromedriver", "chromium-driver")]

FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync"


class Browser:
    def __init__(self, driver):
        self.driver = driver

    def find(self, selector):
        return wait_until(lambda: self.all(selector))[0]

    def all(self, selector):
        return self._shown("css selector", selector)

    def text(self, selector="main"):
        return self.driver.execute_script(
            "return document.querySelector(arguments[0])?.innerText ?? ''", selector
        )

    def sees(self, text, selector="main"):
        wait_until(lambda: text in self.text(selector), pause=0.05)

    def press(self, text):
        """By keyboard, as every control must allow."""
        path = f"//*[self::button or self::a][normalize-space()='{text}' or @aria-label='{text}']"
        wait_until(lambda: not self.all("body.busy"), pause=0.05)
        (control,) = wait_until(lambda: self._shown("xpath", f"{path}[not(@disabled)]"), pause=0.05)
        control.send_keys(Keys.ENTER)

    def _shown(self, by, value):
        try:
            return [each for each in self.driver.find_elements(by, value) if each.is_displayed()]
        except StaleElementReferenceException:
            return []


@pytest.fixture(scope="module")
def driver():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for flag in [*FLAGS.split(), "disable-component-update", *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        driver.set_window_size(1200, 900)
        yield driver


@pytest.fixture
def browser(driver):
    yield Browser(driver)
    driver.get("about:blank")
    assert [each for each in driver.get_log("browser") if each["source"] != "network"] == []


@pytest.fixture
def live(gesture_file, tmp_path):
    return shutil.copy(gesture_file, tmp_path / "hand.onnx")


def perform(server, *names, stream="hand", seed=7):
    with Client(server.frames, stream) as client:
        list(client.stream(performance(*names, seed=seed)[0]))


def test_watching_shows_maps_scores_and_events_with_names_as_text(browser, serve, live):
    server = serve("--web", "0", model=live)
    browser.driver.get(server.page)
    browser.sees(f"kaadar send RECORDING --to {server.frames}")
    perform(server, "tap", "swipe_left", stream=(name := "<img src=x onerror=alert(1)>"))
    browser.sees("swipe_left", "#events")
    assert [each.text for each in browser.all("#events strong")][-2:] == ["swipe_left", "tap"]
    assert browser.text(".stream h2") == name
    assert "No sensor" not in browser.text()
    assert len(browser.all(".scores .bar")) == 4
    colours = "const c = arguments[0]; return new Set(c.getContext('2d').getImageData(0, 0, c.width, c.height).data).size"  # noqa: E501
    assert all(browser.driver.execute_script(colours, each) > 20 for each in browser.all("canvas"))
    browser.sees("Silent", ".verdict")
    browser.driver.set_window_size(360, 740)
    for view in ("Teach", "Review", "Tune", "Live"):
        browser.press(view)
        assert browser.driver.execute_script("return document.body.scrollWidth <= innerWidth")
    browser.driver.set_window_size(1200, 900)


def test_teaching_tuning_and_undoing(browser, serve, live):
    server, first = serve("--web", "0", model=live), Classifier(live).id
    browser.driver.get(f"{server.page}/#teach")
    browser.find("#begin input").send_keys("<b>wiggle", Keys.ENTER)
    browser.sees("Waiting for frames")
    perform(server, *["wiggle"] * 5, "swipe_left", *["wiggle"] * 5)
    browser.sees("11 repetitions")
    browser.press("Done")
    browser.sees("11 of 11")
    wait_until(lambda: browser.find(".tile img").get_property("naturalWidth"))
    browser.all(".tile input")[5].send_keys(Keys.SPACE)
    browser.sees("10 of 11")
    browser.press("Learn")
    browser.sees("<b>wiggle is ready")
    browser.sees("not confused with any other class")
    assert Classifier(live).id == first
    browser.press("Accept")
    browser.sees("is now in use", "#toast")
    perform(server, "swipe_left", "wiggle", seed=8)
    browser.sees("<b>wiggle", "#events")

    browser.press("Tune")
    browser.find("[aria-label='Sensitivity of tap']").send_keys(Keys.LEFT * 4)
    browser.sees("tap is now at 0.71×", "#toast")
    browser.press("Remove double_tap")
    browser.sees("was removed", "#toast")
    card = Classifier(live).card
    assert card.classes == ("swipe_left", "swipe_right", "tap", "<b>wiggle")
    assert card.provenance["sensitivity"] == {"tap": 0.71}
    for change in ("removing double_tap", "setting tap to 0.71", "teaching <b>wiggle"):
        browser.press(f"Undo {change}")
    wait_until(lambda: not browser.find("#undo").is_enabled())
    with Client(server.frames) as client:
        assert client.status()["model"] == Classifier(live).id == first


def test_a_harmful_class_is_refused_and_unknowns_can_be_named(browser, serve, live):
    server = serve("--web", "0", model=live)
    browser.driver.get(f"{server.page}/#review")
    perform(server, *["tap", "wiggle"] * 6)
    for place, name, verdict in (
        ("#announced", "knock", "Not accepted: knock is tap under another name"),
        ("#unknowns", "wiggle", "wiggle is ready"),
    ):
        browser.press("Review")
        wait_until(lambda place=place: len(browser.all(f"{place} input")) == 6)
        for box in browser.all(f"{place} input"):
            box.send_keys(Keys.SPACE)
        browser.find("#naming input").send_keys(name, Keys.ENTER)
        browser.sees(verdict)
        assert ("Accept\n" in browser.text()) == (name == "wiggle")
        browser.press("Accept" if name == "wiggle" else "Discard")
    browser.sees("is now in use", "#toast")
    assert Classifier(live).card.gestures[4:] == ("wiggle",)


def test_a_login_outlasts_a_restart_and_the_page_reconnects(browser, serve, live):
    options = "--web-password", "correct horse"
    server = serve("--web", "0", *options, model=live)
    browser.driver.get(server.page)
    browser.find("#login input").send_keys("wrong", Keys.ENTER)
    browser.sees("not the password", "#toast")
    assert browser.all("nav") == []
    browser.find("#login input").send_keys("correct horse", Keys.ENTER)
    browser.sees("Connected", "#link")
    server.process.kill()
    browser.sees("Reconnecting", "#link")
    server.stop()
    live.chmod(0o444)
    server = serve("--web", server.page.rpartition(":")[2], *options, model=live)
    browser.sees("Connected", "#link")
    perform(server, "tap")
    browser.sees("tap", "#events")
    browser.press("Teach")
    browser.sees("read-only")
    assert not browser.find("#begin button").is_enabled()


def test_the_demo_performs_at_the_press_of_a_button(browser, cleanup):
    demo = cleanup.enter_context(spawn(*KAADAR, "demo", "--web", "0"))
    cleanup.callback(demo.terminate)
    address = next(line for line in demo.stdout if "Open http" in line).split()[2]
    browser.driver.get(address)
    browser.sees("wiggle (untrained)")
    browser.press("swipe_right")
    browser.sees("swipe_right", "#events")
    browser.sees("30 frames a second, none lost")
    demo.send_signal(signal.SIGINT)
    assert demo.wait() == 0
