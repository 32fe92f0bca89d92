"""Drives the viewer and a replay page in headless Chromium."""

import contextlib
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import flybots
from flybots.render.playlist import make_playlist
from flybots.viewer import Viewer

MARKUP = '<img id=bad src="bad.png"> **a** {1}</title>'
PATIENCE = 60  # s; software rendering on a busy machine is slow
FLAGS = [
    "--use-angle=swiftshader",
    "--enable-unsafe-swiftshader",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
]
FEW_FRAMES = """
window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 200);
window.cancelAnimationFrame = clearTimeout;
"""
"""With no GPU, drawing as often as it can would take all the processor."""
COARSE = "?fixedDpr=0.25"
"""viser's own switch, for a picture of fewer pixels."""
DESKTOP, PHONE = {"width": 800, "height": 480}, {"width": 390, "height": 700}
PLAY = "button:has([class*=player-play])"
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@contextlib.contextmanager
def new_page(browser):
    """It fails the test if the page asks for anything beyond loopback, or throws."""
    urls, errors = [], []
    with browser.new_page(viewport=DESKTOP) as tab:
        tab.add_init_script(FEW_FRAMES)
        tab.set_default_timeout(1000 * PATIENCE)
        tab.context.on("request", lambda request: urls.append(request.url))
        tab.on("websocket", lambda socket: urls.append(socket.url))
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
    assert urls and not errors
    for url in map(urlsplit, urls):
        assert url.scheme in ("blob", "data", "file") or url.hostname == "127.0.0.1", url


@pytest.fixture
def page(browser):
    with new_page(browser) as tab:
        yield tab


@contextlib.contextmanager
def playing(viewer):
    """Runs a viewer's clock on a thread."""
    stop = threading.Event()

    def run():
        while not stop.wait(0.1):
            viewer.tick(0.1)

    with viewer, ThreadPoolExecutor(1) as pool:
        clock = pool.submit(run)
        try:
            yield viewer.url
        finally:
            stop.set()
            clock.result()


@contextlib.contextmanager
def serving(*words):
    """Runs the command as a user would, and stops it with Ctrl-C."""
    command = [sys.executable, "-m", "flybots", *words, "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield next(
                found[0] for line in process.stdout if (found := re.search(r"http\S+", line))
            )
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == 0
        finally:
            process.kill()


def until(page, condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        page.wait_for_timeout(100)


def position_of(page, node):
    poses = page.evaluate("window.__viserMutable?.nodePoseData ?? {}")
    return np.array(poses.get(node, {}).get("position", [0, 0, 0]))


def camera(page):
    orbit, tilt, distance, target = page.evaluate(
        """() => { const c = __viserMutable.cameraControl;
        return [c.azimuthAngle, c.polarAngle, c.distance, c._target.toArray()] }"""
    )
    return {"orbit": orbit, "tilt": tilt, "distance": distance, "target": np.array(target)}


def screen(page):
    """The 3-D view, without the panel or the notice about software rendering."""
    shot = page.screenshot(clip={"x": 0, "y": 160, "width": 460, "height": 260})
    return np.asarray(Image.open(io.BytesIO(shot)).convert("RGB")).astype(int)


def readout(page, name):
    return page.locator(f'span:text-is("{name}") + span')


def is_live(page):
    return page.url.startswith("http")


def time_box(page):
    return page.locator(".mantine-NumberInput-input:visible")


def type_a_time(page, text):
    time_box(page).click()
    page.locator(PLAY).wait_for()
    page.keyboard.type(text)
    page.keyboard.press("Enter")


def drag_the_knob(page, share):
    """To this share of the slider's length."""
    track = page.locator(".mantine-Slider-track")
    track.scroll_into_view_if_needed()
    bar, whole = page.locator(".mantine-Slider-bar").bounding_box(), track.bounding_box()
    knob = page.locator(".mantine-Slider-thumb").bounding_box()  # a replay's is hidden
    x = knob["x"] + knob["width"] / 2 if knob else bar["x"] + bar["width"] - 4
    y, before = whole["y"] + whole["height"] / 2, readout(page, "time").inner_text()
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(whole["x"] + share * whole["width"], y)
    expect(readout(page, "time")).not_to_have_text(before)
    page.mouse.up()


def let_frames_pass(page):
    """So that a move of the camera, if there were one, would have begun."""
    page.evaluate(
        "async () => { for (const _ of [1, 2, 3]) await new Promise(requestAnimationFrame) }"
    )


def try_to_move_the_camera(page):
    """With the wheel, a drag, viser's keys and ours."""
    box = page.locator("[data-engine]").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] - 20
    page.mouse.move(x, y)
    page.mouse.wheel(0, 600)
    page.mouse.down()
    page.mouse.move(x + 40, y - 10)
    page.mouse.up()
    for key in ("x", "s", "ArrowLeft"):
        page.keyboard.down(key)
    let_frames_pass(page)
    for key in ("x", "s", "ArrowLeft"):
        page.keyboard.up(key)


def camera_offset(page):
    """From the origin, where a view that follows the drone has its camera."""
    return page.evaluate("__viserMutable.camera.position.length()")


def in_picture(page, world, points):
    return page.evaluate(
        """([name, points]) => { const { nodeRefFromName, camera } = __viserMutable;
        return points.every((point) => {
          const local = camera.position.clone().set(...point);
          const at = nodeRefFromName[name]?.localToWorld(local).project(camera);
          return at && Math.max(Math.abs(at.x), Math.abs(at.y), at.z) < 1 }) }""",
        [world, points.tolist()],
    )


def see_the_drone_move(page, node):
    until(page, lambda: position_of(page, node).any())
    start = position_of(page, node)
    until(page, lambda: np.linalg.norm(position_of(page, node) - start) > 0.3)


def test_the_live_viewer(page):
    with serving("play", "race", "--episodes", "2", "--seconds", "20", "--title", MARKUP) as url:
        page.goto(url + COARSE)
        expect(page.get_by_text(MARKUP, exact=True)).to_be_visible()
        assert page.locator("#bad, .tabler-icon-share").count() == 0
        see_the_drone_move(page, "/world/pointer0")

        type_a_time(page, "-2.25")
        expect(readout(page, "time")).to_have_text("2.25 s")
        page.locator(".mantine-Slider-track").click()
        expect(readout(page, "time")).to_have_text(re.compile(r"^(9\.[89]|10\.[01])"))
        assert page.evaluate("document.activeElement == document.body")  # so keys are the camera's
        page.keyboard.press("Space")
        page.get_by_role("button", name="Pause", exact=True).wait_for()
        type_a_time(page, "0")
        expect(readout(page, "time")).to_have_text("0.00 s")
        expect(readout(page, "gate")).to_have_text("1/5")

        free, home = screen(page), camera(page)
        page.keyboard.press("v")
        expect(readout(page, "view")).to_have_text("first-person")
        until(page, lambda: (np.abs(screen(page) - free).max(axis=2) > 10).mean() > 0.05)
        until(page, lambda: camera(page)["distance"] < 1)
        page.get_by_role("button", name="onboard").click()
        expect(readout(page, "view")).to_have_text("onboard")
        page.keyboard.press("c")
        expect(readout(page, "view")).to_have_text("chase")
        page.keyboard.press("c")
        expect(readout(page, "view")).to_have_text("free")
        until(page, lambda: camera(page)["distance"] == pytest.approx(home["distance"], abs=0.01))

        moves = [("z", "distance"), ("x", "distance"), ("a", "target"), ("e", "target")]
        for key, part in [*moves, ("ArrowLeft", "orbit"), ("ArrowUp", "tilt")]:
            before = camera(page)[part]
            page.keyboard.down(key)
            until(page, lambda: np.linalg.norm(camera(page)[part] - before) > 0.05)  # noqa: B023
            page.keyboard.up(key)


def test_a_replay_page_works_offline(page, tmp_path):
    options = {"track": "random", "sensing": "detections", "drones": 2, "max_episode_steps": 48}
    sim = flybots.VecSim("race", 2, **options)
    flown = flybots.record(sim, lambda _: np.tile((0.3, 0, 0, 0), (4, 1)))
    path = flybots.render.render_episode(
        sim, flown, tmp_path / "replay.html", MARKUP, fps=10, pilots=[f"{MARKUP}!", "other"]
    )
    page.context.set_offline(True)
    page.goto(path.as_uri() + COARSE)
    see_the_drone_move(page, "/world0/pointer0")
    expect(page.get_by_text(MARKUP, exact=True)).to_be_visible()
    assert page.title() == MARKUP
    assert page.locator("#bad").count() == 0

    type_a_time(page, "-2")
    expect(readout(page, "episode")).to_have_text("▼ 2/2, flying")
    corners = np.concatenate([gate.corners for gate in flown[1].scenery.gates])
    until(page, lambda: in_picture(page, "/world1", corners))
    banner, canvas = (page.locator(one).bounding_box() for one in ("#banner", "[data-engine]"))
    assert banner["y"] + banner["height"] <= canvas["y"]
    assert canvas["x"] + canvas["width"] <= page.locator("#side").bounding_box()["x"]
    expect(page.locator(".standing")).to_contain_text(["1st drone", "2nd drone"])
    assert page.locator("#sight img").evaluate("image => image.naturalWidth") == 192


@pytest.fixture(scope="module")
def race():
    """Drone 0 falls to the ground. Drone 1 climbs for 2.0208 s, which the slider rounds down."""
    sim = flybots.VecSim("race", drones=2, sensing="detections", max_episode_steps=97)
    (flown,) = flybots.record(sim, lambda _: np.array([(-1, 0, 0, 0), (0.05, 0, 0, 0)]))
    assert flown.reason == "ground_contact" and 0.3 < flown.time[-1] < 0.7
    assert flown.rivals[0].time[-1] == pytest.approx(97 / 48)
    return sim, flown


class TestControls:
    """Each test runs in the live viewer and in a replay page. The tests share the two pages."""

    @pytest.fixture(scope="class", params=["live", "replay"])
    @classmethod
    def shared_page(cls, request, browser, race, tmp_path_factory):
        with contextlib.ExitStack() as stack:
            if request.param == "live":
                url = stack.enter_context(playing(Viewer(make_playlist(*race), port=0)))
            else:
                path = tmp_path_factory.mktemp("replay") / "race.html"
                url = flybots.render.render_episode(*race, path, fps=20).as_uri()
            tab = stack.enter_context(new_page(browser))
            tab.goto(url + COARSE)
            readout(tab, "time").wait_for()
            yield tab

    @pytest.fixture
    def page(self, shared_page):
        """Paused at 0.2 s, in a desktop's window."""
        shared_page.set_viewport_size(DESKTOP)
        type_a_time(shared_page, "0.2")
        expect(readout(shared_page, "time")).to_have_text("0.20 s")
        return shared_page

    def test_the_arrow_keys_move_the_camera_after_the_knob_is_dragged(self, page):
        drag_the_knob(page, 0.5)
        orbit = camera(page)["orbit"]
        page.keyboard.down("ArrowLeft")
        until(page, lambda: abs(camera(page)["orbit"] - orbit) > 0.05)
        page.keyboard.up("ArrowLeft")
        assert page.evaluate("document.activeElement == document.body")
        if not is_live(page):  # a replay's list of speeds would take the keys too
            page.locator(".mantine-Select-input").click()
            page.get_by_role("option", name="1x").click()
            until(page, lambda: page.evaluate("document.activeElement == document.body"))

    @pytest.mark.parametrize("how", ["dragged", "typed"])
    def test_the_timeline_stops_at_its_end(self, page, how):
        drag_the_knob(page, 1.05) if how == "dragged" else type_a_time(page, "99")
        expect(readout(page, "time")).to_have_text("2.02 s")
        expect(time_box(page)).to_have_value("2.02" if is_live(page) else "2.6")  # with a pause
        if is_live(page):
            page.get_by_role("button", name="1", exact=True).click()
        expect(readout(page, "episode")).to_have_text("▼ 1/1, time limit")
        if is_live(page):
            page.get_by_role("button", name="0", exact=True).click()

    def test_the_time_goes_on_after_the_followed_drone_has_ended(self, page):
        type_a_time(page, "0.8")
        expect(readout(page, "episode")).to_have_text("▼ 1/1, ground contact")
        expect(readout(page, "time")).to_have_text("0.80 s")

    def test_playback_leaves_a_time_alone_while_it_is_typed(self, page):
        time_box(page).click()
        page.keyboard.type("1.")
        page.locator(PLAY).dispatch_event("click")  # as if the pause had not arrived yet
        expect(readout(page, "time")).not_to_have_text("0.20 s")
        page.keyboard.type("5")
        assert time_box(page).input_value() == "1.5"
        page.keyboard.press("Enter")
        page.locator(PLAY).wait_for()
        expect(readout(page, "time")).to_have_text("1.50 s")
        expect(time_box(page)).to_have_value(re.compile(r"^1\.50?$"))

    def test_escape_drops_a_typed_time(self, page):
        time_box(page).click()
        page.keyboard.type("1")
        page.keyboard.press("Escape")
        let_frames_pass(page)
        assert float(time_box(page).input_value()) == 0.2

    def test_nothing_covers_the_scene_at_390_px(self, page, race):
        type_a_time(page, "0.8")
        expect(readout(page, "episode")).to_contain_text("ground contact")  # a long readout
        page.set_viewport_size(PHONE)
        canvas = page.locator("[data-engine]")
        until(page, lambda: canvas.bounding_box()["width"] == 390)
        until(page, lambda: 300 < canvas.bounding_box()["height"] <= 390)
        page.add_style_tag(content=".mantine-Notifications-root { display: none }")  # of no GPU
        assert canvas.evaluate(
            """(canvas) => { const { x, y, width, height } = canvas.getBoundingClientRect();
            const shares = [0.02, 0.25, 0.5, 0.75, 0.98];
            return shares.every((u) => shares.every((v) =>
              document.elementFromPoint(x + u * width, y + v * height) == canvas)) }"""
        )
        _, flown = race
        points = [*(gate.corners for gate in flown.scenery.gates), flown.position]
        world = "/world" if is_live(page) else "/world0"
        until(page, lambda: in_picture(page, world, np.concatenate(points)))
        for control in (readout(page, "time"), page.locator(PLAY), time_box(page)):
            expect(control).to_be_in_viewport(ratio=0.9)
        expect(readout(page, "episode").locator("b")).to_be_in_viewport(ratio=1)
        for name in ("time", "speed", "gate", "lap", "episode"):  # each value is beside its name
            label, value = page.locator(f'span:text-is("{name}")'), readout(page, name)
            assert label.bounding_box()["y"] == value.bounding_box()["y"]
        page.locator(".standing").last.scroll_into_view_if_needed()
        expect(page.locator(".standing").last).to_be_in_viewport()

    def test_only_a_camera_that_is_not_on_the_drone_can_be_moved(self, page, race, tmp_path):
        distance = camera(page)["distance"]
        page.mouse.move(230, 300)
        page.mouse.wheel(0, 300)
        until(page, lambda: camera(page)["distance"] > 1.01 * distance)
        with contextlib.ExitStack() as stack:
            if is_live(page):
                page.keyboard.press("o")
                stack.callback(page.keyboard.press, "o")
            else:  # a replay keeps its one view
                path = flybots.render.render_episode(
                    *race, tmp_path / "a.html", view="onboard", fps=2
                )
                page = stack.enter_context(new_page(page.context.browser))
                page.goto(path.as_uri() + COARSE)
                readout(page, "time").wait_for()
            until(page, lambda: camera_offset(page) < 1e-3)
            try_to_move_the_camera(page)
            assert camera_offset(page) < 1e-3
