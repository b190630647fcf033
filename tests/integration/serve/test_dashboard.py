"""The dashboard, in Chromium."""

import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness import Writers, rows, wait_until

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def browser(tmp_path):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run",
                 "--disable-background-networking", "--disable-component-update", "--disable-sync",
                 "--window-size=1920,1200", f"--user-data-dir={tmp_path}",
                 *(["--no-sandbox"] if os.geteuid() == 0 else [])]:
        options.add_argument(flag)
    with webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options) as driver:
        yield driver


def wait_for(browser, panel, text):
    wait_until(lambda: text in browser.find_element(By.ID, panel).text, f"{text!r} in {panel}")


def click(browser, label):
    path = f"//button[text()='{label}']"
    wait_until(lambda: browser.find_elements(By.XPATH, path), f"the button {label}")
    browser.find_element(By.XPATH, path).click()


def colors_in(browser, canvas):
    return browser.execute_script("""
        const canvas = document.getElementById(arguments[0]);
        const pixels = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
        return new Set(new Uint32Array(pixels.data.buffer)).size""", canvas)


def test_an_operator_approves_pauses_resumes_and_aborts(lab, serve, browser):
    fleet = lab.standard_fleet(rows_per_key=100)
    fleet.set(max_rate="20rows", throttle_latency=0)
    fleet.catalog.sql("INSERT INTO ballast.map_version VALUES (0, now(), 'x', %s, '{}', '{}')",
                      MARKUP)
    with Writers(fleet, keys=[250, 251, 7], rate=50):
        served = serve(fleet)
        browser.get(served.url)
        wait_for(browser, "hot", "250")
    wait_for(browser, "history", MARKUP)
    wait_for(browser, "schemes-table", "modulo")
    assert all(colors_in(browser, canvas) > 10 for canvas in ("heat", "plan", "schemes-moved"))

    browser.execute_script("""
        const form = document.getElementById("schemes-form");
        form.elements.from.value = form.elements.to.value = 3;
        form.dispatchEvent(new Event("input"))""")
    wait_for(browser, "schemes-table", "modulo 0.0%")
    assert not [entry for entry in browser.get_log("browser") if entry["level"] == "SEVERE"]

    click(browser, "Approve")
    browser.switch_to.alert.accept()
    for token in "wrong", served.token:
        wait_until(browser.find_element(By.ID, "token").is_displayed, "the question for the token")
        assert not fleet.json("status")["moves"]
        browser.find_element(By.ID, "token").send_keys(token + "\n")
    wait_for(browser, "moves", "capped at 20 rows/s")
    wait_for(browser, "moves", "ETA")
    click(browser, "Pause")
    wait_until(lambda: fleet.json("status")["moves"][0]["paused"], "the pause")
    click(browser, "Resume")
    wait_until(lambda: not fleet.json("status")["moves"][0]["paused"], "the move to go on")
    fleet.set(max_rate="200rows")
    click(browser, "Abort")
    browser.switch_to.alert.accept()
    wait_for(browser, "moves", "aborted")
    assert not rows(fleet["b"], "t", "k < 200")
