"""The real command, driven in a real browser."""

import os
import re
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from PIL import Image

import burnfed
from burnfed.simulation.phantoms.case import shoot_burn, shoot_hand
from burnfed.simulation.phantoms.folder import save_photo
from tests.shared.assessment.test_assessor import CASE

pytest.importorskip("gradio")
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=60_000)

PASSWORD = "a long enough password"
PATIENT = "<img src=x> {{7*7}} ${7*7}"
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
]

# The command, with each name that it looks up and each address that it connects to written down.
WATCHED_COMMAND = """
import sys
record = open(sys.argv.pop(1), "w", buffering=1)
def watch(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        print(arguments[1][0] if event == "socket.connect" else arguments[0], file=record)
sys.addaudithook(watch)
from burnfed.cli.main import main
main()
"""


@contextmanager
def served(model, folder):
    for name in ("data", "temp"):
        (folder / name).mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [folder / "contacts", "ui", model, "--data", folder / "data", "--port", port]
    environment = os.environ | {"TMPDIR": str(folder / "temp"), "BURNFED_UI_PASSWORD": PASSWORD}
    command = [sys.executable, "-c", WATCHED_COMMAND, *map(str, arguments)]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()


@contextmanager
def browser_at(url, **device):
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        page, requests = browser.new_page(**device), []
        page.set_default_timeout(60_000)
        page.on("request", lambda request: requests.append(request.url))
        assert page.request.get(f"{url}config").status == 401
        assert page.request.post(f"{url}login", form={"username": "a", "password": "wrong"}).status == 400
        assert page.request.post(f"{url}login", form={"username": "a", "password": PASSWORD}).ok
        page.goto(url)
        yield page
        assert [each for each in requests if not each.startswith((url, "data:", "blob:"))] == []
        browser.close()


@pytest.fixture(scope="module")
def site(finished_run, tmp_path_factory):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not on PATH")
    folder = tmp_path_factory.mktemp("site")
    with served(finished_run, folder) as url:
        yield SimpleNamespace(url=url, folder=folder)
    assert set((folder / "contacts").read_text().split()) <= {"127.0.0.1"}
    assert not list(folder.glob("temp/burnfed-*"))


def upload(page, button, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files(path)


def add_case(page, folder):
    burn, hand = shoot_burn(CASE, 0), shoot_hand(CASE)
    upload(page, "Add burn photos", save_photo(burn, folder / "burn.jpg"))
    expect(page.locator("#result")).to_contain_text("patient's open hand")
    upload(page, "Add hand photo", save_photo(hand, folder / "hand.jpg"))
    expect(page.locator("#result")).to_contain_text("scales cannot be related")
    page.locator("#burn-0").get_by_label("Camera to burn").fill(str(burn.scene.pose.distance_cm))
    page.get_by_label("Camera to hand").fill(str(hand.scene.pose.distance_cm))
    expect(page.locator("#result")).to_contain_text("All burns")


def confirm(page, tbsa, patient=PATIENT):
    typed = {
        "Patient id": patient,
        "Age (years)": 40,
        "Weight (kg)": "70,0",
        "Hours since injury": 2,
        "%TBSA for fluids": tbsa,
    }
    for label, value in typed.items():
        page.get_by_label(label).fill(str(value))
    page.get_by_role("button", name="I confirm").click()
    expect(page.locator(".summary")).to_contain_text(f"{tbsa} %TBSA")


def total(page):
    return float(page.locator("#result .figures b").first.inner_text().rstrip("%"))


def test_from_upload_through_correction_to_the_printed_summary(site, tmp_path):
    with browser_at(site.url, viewport={"width": 1280, "height": 900}) as page:
        add_case(page, tmp_path)
        assert not [
            path for path in site.folder.glob("temp/burnfed-*/**/*") if path.is_file() and path.stat().st_size
        ]
        drafted = total(page)
        assert drafted == pytest.approx(CASE.tbsa, rel=0.35)

        page.get_by_text("Add", exact=True).click()
        drawing = page.locator("#burn-0 .drawing image")
        drawing.scroll_into_view_if_needed()
        box = drawing.bounding_box()
        page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + 0.9 * box["height"])
        page.mouse.down()
        page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 0.9 * box["height"], steps=8)
        page.mouse.up()
        expect(page.get_by_role("button", name="Undo")).to_be_visible()
        assert total(page) > drafted

        page.get_by_role("button", name="Use the estimate").click()
        expect(page.get_by_label("%TBSA for fluids")).not_to_have_value("")
        assert float(page.get_by_label("%TBSA for fluids").input_value()) == pytest.approx(
            total(page), abs=0.06
        )
        expect(page.locator("body")).not_to_contain_text("mL/h")
        confirm(page, 30)
        for phrase in (
            PATIENT,
            "70.0 kg",
            "4,200 mL",
            "8,400 mL",
            "2,950 kcal",
            "burn.jpg, corrected",
            "not a medical device",
        ):
            expect(page.locator(".summary")).to_contain_text(phrase)
        printed = page.pdf(format="Letter")
        assert len(re.findall(rb"/Type /Page\b", printed)) == 1 and printed.count(b"/Subtype /Image") >= 2

        page.get_by_role("button", name="Save for training").click()
        expect(page.get_by_text("Saved 2 photos")).to_be_visible()
        saved = {sample.role: sample for sample in burnfed.read_dataset(site.folder / "data")}
        assert {(sample.patient, sample.model_made) for sample in saved.values()} == {(PATIENT, True)}
        height, width = saved["burn"].size
        assert saved["burn"].masks["burn"][int(0.9 * height), int(0.12 * width)]
        assert (saved["burn"].depth, saved["hand"].masks["hand"].any()) == ("second", True)

        page.get_by_role("button", name="Undo").click()
        expect(page.locator(".summary")).to_have_count(0)
        expect(page.get_by_role("button", name="Print summary")).to_be_disabled()
        assert total(page) == drafted


def test_on_a_phone_a_finger_corrects_and_a_strange_photo_gets_a_reason(site, tmp_path):
    with browser_at(site.url, viewport={"width": 375, "height": 740}, is_mobile=True, has_touch=True) as page:
        add_case(page, tmp_path)
        page.get_by_text("Erase", exact=True).tap()
        page.locator("#burn-0 .drawing").tap()
        expect(page.get_by_role("button", name="Undo")).to_be_visible()
        confirm(page, 12)
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

        Image.effect_mandelbrot((640, 480), (-2, -1, 1, 1), 50).save(tmp_path / "other.png")
        upload(page, "Add burn photos", tmp_path / "other.png")
        expect(page.locator("#result")).to_contain_text("other.png: The photo is unlike")
        expect(page.locator(".figures")).to_have_count(0)
        page.locator("#burn-1").get_by_role("button", name="Remove photo").tap()
        expect(page.locator("#result")).to_contain_text("All burns")
        page.get_by_role("button", name="New patient").tap()
        expect(page.get_by_label("Patient id")).to_have_value("")
        expect(page.locator(".drawing")).to_have_count(0)
