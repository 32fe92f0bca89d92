"""Drives the viewer and a replay page in headless Chromium."""

import contextlib
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from urllib.parse import urlsplit

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import flybots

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
expect.set_options(timeout=1000 * PATIENCE)


@pytest.fixture
def page():
    """It fails the test if the page asks for anything beyond loopback, or throws."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if "CI" in os.environ else pytest.skip)("Chromium is not installed")
    urls, errors = [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        tab = browser.new_page(viewport={"width": 800, "height": 480})
        tab.add_init_script(FEW_FRAMES)
        tab.set_default_timeout(1000 * PATIENCE)
        tab.context.on("request", lambda request: urls.append(request.url))
        tab.on("websocket", lambda socket: urls.append(socket.url))
        tab.on("pageerror", lambda error: errors.append(error))
        yield tab
        browser.close()
    assert urls and not errors
    for url in map(urlsplit, urls):
        assert url.scheme in ("blob", "data", "file") or url.hostname == "127.0.0.1", url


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


def type_a_time(page, text):
    """While it plays, and as slowly as a person."""
    page.locator(".mantine-NumberInput-input:visible").click()
    page.locator("button:has([class*=player-play])").wait_for()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text, delay=150)
    page.keyboard.press("Enter")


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
    page.set_viewport_size({"width": 300, "height": 700})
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
