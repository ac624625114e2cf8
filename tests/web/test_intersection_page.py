"""The intersection in real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.web.test_pages import press, save


@pytest.fixture
def page(page):
    press(page, "Start: A crash at an intersection")
    expect(page.get_by_role("heading", name="Set the scene")).to_be_visible()
    return page


def on_screen(page, x, y):
    """Where a point of the map is."""
    page.locator(".map").scroll_into_view_if_needed()
    return page.locator(".map").evaluate(
        "(map, at) => (p => [p.x, p.y])(new DOMPoint(...at).matrixTransform(map.getScreenCTM()))",
        [200 * x, 200 * y],
    )


def drag(page, start, end):
    page.mouse.move(*on_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def pose(page):
    return [float(page.locator(f"[name={name}]").input_value()) for name in ("x", "y", "angle")]


def ask(page, *said):
    press(page, "Ask")
    expect(page.locator("article .said")).to_have_text(list(said))


def test_the_crash_from_placing_cars_to_the_answer(page, look, cli, tmp_path):
    look("intersection-start")
    page.mouse.click(*on_screen(page, 1.585, 1.841))
    assert pose(page) == pytest.approx([1.585, 1.841, 0], abs=0.01)
    page.get_by_label("Arrival").fill("76")
    press(page, "Add a car")
    drag(page, pose(page)[:2], (1.376, 1.589))
    assert pose(page) == pytest.approx([1.376, 1.589, 90], abs=0.01)
    page.get_by_role("combobox", name="Signal").select_option("right")
    page.get_by_label("Speed").fill("0.2")
    page.get_by_label("Arrival").fill("42")
    page.get_by_label("Zoom in").check()
    look("intersection-scene")
    press(page, "Run")
    expect(page.locator(".happening")).to_contain_text("Car 1 crashes at step")
    look("intersection-crash")

    page.get_by_label("Step of the log").press("Home")
    expect(page.locator(".happening")).to_have_text("As logged: Car 1 decides to move.")
    for signal in ("none", "left", "right"):
        page.get_by_role("group", name="Set: Signal").get_by_label(signal).check()
    expect(page.locator(".read-back")).to_have_text(
        "At step 76, if car 2's signal were none, left or right, might the standard driver stop?"
    )
    ask(page, "Yes.")
    expect(page.locator("article tbody")).to_contain_text("car 2's signal")
    expect(page.get_by_role("img", name="Ghost of car 2")).to_be_visible()
    expect(page.locator(".supposed")).to_contain_text("decides to stop")
    press(page, "Play it forward")
    expect(page.locator(".happening")).to_contain_text(["crashes", "is through"])
    twice = "button => [1, 2].map(() => (button.click(), button.textContent))"
    assert page.get_by_role("button", name="Play", exact=True).evaluate(twice) == ["Pause", "Play"]
    page.get_by_label("Step of the log").fill("30")
    expect(page.get_by_role("img", name="Ghost of car 1")).to_be_visible()
    look("intersection-ghosts")

    page.get_by_label("Driver of car 1").select_option("Pathological")
    expect(page.locator(".read-back")).to_contain_text("At step 76")
    expect(page.locator(".read-back")).to_contain_text("pathological")
    proved = "No, proved for every such scenario."
    ask(page, proved, "Yes.")
    press(page, "Draw a range on the road")
    drag(page, (1.0, 1.55), (1.5, 1.63))
    assert float(page.get_by_label("To: x").input_value()) == pytest.approx(1.5, abs=0.01)
    look("intersection-range")
    ask(page, "Yes.", proved, "Yes.")
    expect(page.locator("article").first).to_contain_text("1.17")
    look("intersection-answers")

    page.reload()
    expect(page.locator("article .said")).to_have_text(["Yes.", proved, "Yes."])
    expect(page.get_by_label("Driver of car 1")).to_have_value("Pathological")
    expect(page.locator(".range")).to_have_count(1)
    for name in ("decision.c", "tables.h"):
        save(page, name, tmp_path)
    run = cli("ask", save(page, "Download as a case file", tmp_path), "--json", "-")
    said = [each["answer"] for each in json.loads(run.out)["answers"]]
    assert (run.status, said) == (0, ["yes", "no", "yes"])


def test_cars_are_moved_rotated_and_deleted_by_keys_and_by_pointer(page):
    press(page, "Add a car")
    x, y, _ = pose(page)
    for key in ("Shift+ArrowRight", "ArrowUp", "r", "r", "Shift+R"):
        page.keyboard.press(key)
    assert pose(page) == pytest.approx([x + 0.1, y - 0.01, 105], abs=0.001)
    page.keyboard.press("Shift+Tab")
    x, y, _ = pose(page)
    drag(page, (x, y - 0.26), (x - 0.3, y))
    assert pose(page) == [x, y, 270]
    page.keyboard.press("Tab")
    page.keyboard.press("Delete")
    expect(page.locator(".car:visible")).to_have_count(1)
    for _ in range(4):
        press(page, "Add a car")
    expect(page.locator(".car:visible")).to_have_count(5)
    expect(page.get_by_role("button", name="Add a car")).to_have_count(0)


def test_the_loaded_crash_offers_its_questions(page, look):
    press(page, "Load the crash")
    press(page, "Run")
    offered = page.get_by_label("Questions about this crash")
    offered.select_option("Any signal, and a distant third car: might it stop?")
    ask(page, "Yes.")
    expect(page.locator("article tbody")).to_contain_text("on the road")
    page.get_by_label("Zoom in").uncheck()
    look("intersection-third-car")
    page.get_by_label("From: y").fill("")
    press(page, "Ask")
    expect(page.get_by_role("alert")).to_contain_text("Fill in the range for car 3's y")
    offered.select_option("Did it move?")
    ask(page, "Yes. The log itself shows it.", "Yes.")
