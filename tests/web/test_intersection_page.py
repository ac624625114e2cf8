"""The intersection in real Chromium."""

import json

import pytest
from playwright.sync_api import expect

from tests.web.serving import assert_verifies, unpacked
from tests.web.test_pages import press, save, start


@pytest.fixture
def page(page):
    start(page, "A crash at an intersection")
    expect(page.get_by_role("heading", name="Set the scene")).to_be_visible()
    return page


def on_screen(page, x, y):
    """Where a point of the map is."""
    page.locator(".map").scroll_into_view_if_needed()
    return page.locator(".map").evaluate(
        "(map, at) => (p => [p.x, p.y])(new DOMPoint(...at).matrixTransform(map.getScreenCTM()))",
        [200 * x, 200 * y],
    )


def drag(page, origin, end):
    page.mouse.move(*on_screen(page, *origin))
    page.mouse.down()
    page.mouse.move(*on_screen(page, *end), steps=3)
    page.mouse.up()


def pose(page):
    return [float(page.locator(f"[name={name}]").input_value()) for name in ("x", "y", "angle")]


def ask(page, *said):
    press(page, "Ask")
    expect(page.locator("article .said")).to_have_text(list(said))


def test_the_crash_from_placing_cars_to_the_answer(page, look, cli, server, tmp_path):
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
    page.get_by_label("Step of the log").press("End")
    expect(page.locator(".happening")).to_contain_text("Car 1 crashes at step")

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
    expect(
        page.get_by_role("button", name="Pause").or_(page.get_by_text("is through"))
    ).to_be_visible()
    page.get_by_label("Step of the log").press("End")
    expect(page.locator(".happening")).to_contain_text(["crashes", "is through"])
    twice = "button => [1, 2].map(() => (button.click(), button.textContent))"
    assert page.get_by_role("button", name="Play", exact=True).evaluate(twice) == ["Pause", "Play"]
    page.get_by_label("Step of the log").fill("5")
    expect(page.locator(".read-back")).to_contain_text("At step 81")  # with ghosts too
    page.get_by_label("Step of the log").fill("30")
    expect(page.get_by_role("img", name="Ghost of car 1")).to_be_visible()
    expect(page.get_by_text("about its nearest, step 85")).to_be_visible()
    look("intersection-ghosts")

    page.get_by_label("Step of the log").press("Home")
    page.get_by_label("Driver of car 1").select_option("Pathological")
    expect(page.locator(".read-back")).to_contain_text("At step 76")
    expect(page.locator(".read-back")).to_contain_text("pathological")
    proved = "No, proved for every such scenario."
    ask(page, proved, "Yes.")
    press(page, "Draw a range on the road")
    drag(page, (1.0, 1.55), (1.5, 1.63))
    assert float(page.get_by_label("To: x").input_value()) == pytest.approx(1.5, abs=0.01)
    ask(page, "Yes.", proved, "Yes.")
    expect(page.locator("article").first).to_contain_text("1.17")

    page.reload()
    expect(page.locator("article .said")).to_have_text(["Yes.", proved, "Yes."])
    expect(page.get_by_label("Driver of car 1")).to_have_value("Pathological")
    expect(page.locator(".range")).to_have_count(1)
    folder = unpacked(save(page, "Download the folder of run 3", tmp_path), tmp_path)
    assert_verifies(folder, server.workspace, trust=False)
    run = cli("ask", save(page, "Download as a case file", folder), "--json", "-")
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


def test_the_loaded_crash_offers_its_questions_and_can_be_undone(page, look):
    page.locator("[name=y]").fill("2.5")
    press(page, "Load the crash")
    page.reload()
    press(page, "Undo")
    expect(page.locator("[name=y]")).to_have_value("2.5")
    press(page, "Redo")
    expect(page.locator(".car:visible")).to_have_count(2)
    press(page, "Run")
    offered, said = page.get_by_label("Questions about this crash"), page.locator(".read-back")
    offered.select_option("Any signal, and a distant third car: might it stop?")
    expect(said).to_contain_text("car 3 were on the road too (x 1.338, angle 180, speed 0.3,")
    ask(page, "Yes.")
    expect(page.locator("article tbody")).to_contain_text("on the road")
    expect(offered).to_have_value("Any signal, and a distant third car: might it stop?")

    page.get_by_label("Zoom in").uncheck()
    press(page, "Draw a range on the road")
    drag(page, (2.2, 1.3), (2.6, 1.38))
    expect(said).to_contain_text("car 3's angle were 270")
    expect(offered).to_have_value("Choose one, or write your own")
    page.get_by_label("From: y").fill("2")
    press(page, "Ask")
    expect(page.get_by_role("alert")).to_contain_text("car 3's y has an empty range")
    page.get_by_label("From: y").fill("1")
    page.get_by_role("button", name="Car 2").click()  # the first click after typing
    expect(page.get_by_role("button", name="Car 2")).to_have_attribute("aria-pressed", "true")

    page.go_back()
    page.locator("[name=y]").fill("1.85")
    press(page, "Run")
    page.get_by_label("Kind of question").select_option(index=2)
    page.get_by_label("Action").select_option("move")
    ask(page, "Yes. The log itself shows it.", "Yes.")
    scenes = page.get_by_role("heading", name="Scene ")
    expect(scenes).to_have_text(["Scene 2, which is on the road", "Scene 1"])
    look("intersection-scenes")
