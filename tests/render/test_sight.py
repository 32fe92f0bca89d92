"""Pictures of what a policy sees hold what it was really given."""

import base64
import io
import re

import numpy as np
import pytest
from PIL import Image, ImageColor
from scipy import ndimage

import flybots
from flybots.render import style
from flybots.render.arguments import VIEWS
from flybots.render.browser import panel
from flybots.render.frames import SIGHT, Box, Frames, lay_out
from flybots.render.playlist import make_playlist
from flybots.render.sight import draw_sight
from flybots.render.views import View

WIDE = flybots.Camera(96, 48, fov_deg=120, tilt_deg=15)
SIZE = (384, 192)


def watched(steps=12, **options):
    """The scene of a flight, and every observation that its pilot was handed."""
    sim = flybots.VecSim("race", spawn_mid_course_prob=0, obs_noise=False, camera=WIDE, **options)
    given = []

    def pilot(observations):
        given.append({name: observations[0, at] for name, at in sim.observation_slices.items()})
        return np.array([[0.1, 0.15, 0.05, 0.1]])

    return make_playlist(sim, flybots.record(sim, pilot, steps=steps, lean=True)).scenes[0], given


def dots(image):
    """x and y of the middle of each."""
    marked = (np.asarray(image) == ImageColor.getrgb(style.DETECTION)).all(axis=2)
    labels, count = ndimage.label(ndimage.binary_erosion(marked, iterations=2))
    middles = ndimage.center_of_mass(marked, labels, range(1, count + 1))
    return np.reshape(middles, (-1, 2))[:, ::-1] + 0.5


def test_the_corners_are_those_given_with_their_noise_and_dropouts():
    scene, given = watched(sensing="detections", pixel_noise=0.5, detection_dropout=0.4, history=2)
    onboard, counts = View(scene, "onboard", SIZE, 1), set()
    for step, parts in enumerate(given):
        corners = parts["corners"].reshape(4, 2)[parts["corners_seen"] == 1]
        expected = (192, 96) + 192 * corners
        moment = scene.moment((step + 0.7) / 48)
        for image in (draw_sight(scene, moment, SIZE), onboard.draw(moment)):
            found = dots(image)
            assert len(found) == len(expected)
            assert all(np.linalg.norm(found - one, axis=1).min() < 1 for one in expected)
        counts.add(len(expected))
    assert len(counts) > 2


def test_a_corner_that_was_filled_in_is_a_ring():
    scene, given = watched(sensing="detections", detection_dropout=0.2, fill_corners=True)
    step = next(n for n, parts in enumerate(given) if parts["corners_seen"].sum() == 3)
    corner = given[step]["corners"].reshape(4, 2)[given[step]["corners_seen"].argmin()]
    x, y = ((192, 96) + 192 * corner).astype(int)
    pixels = np.asarray(draw_sight(scene, scene.moment(step / 48), SIZE)).astype(int)
    is_pink = pixels[..., 0] - pixels[..., 1] > 60
    assert is_pink[y - 7 : y + 8, x - 7 : x + 8].sum() > 25 and not is_pink[y, x]


def test_the_onboard_view_is_the_image_of_the_option_camera():
    sim = flybots.VecSim("race", spawn_mid_course_prob=0, camera=WIDE, frame_width=0.2)
    flown = flybots.record(sim, lambda _: np.array([[0.1, 0.15, 0.05, 0.1]]), steps=12)
    scene = make_playlist(sim, flown).scenes[0]
    drawn = np.asarray(View(scene, "onboard", SIZE, 1).draw(scene.moment(0.25))).astype(int)
    labels = sim.get_images(flybots.Camera(*SIZE, WIDE.fov_deg, WIDE.tilt_deg))["labels"][0]
    green, cast = drawn[..., 1] - drawn[..., 0] > 80, labels == 4
    assert cast.sum() > 200 and (green & cast).sum() > 0.99 * cast.sum()
    assert (green & ~ndimage.binary_dilation(cast)).sum() < 5  # a drawn face has an outline


@pytest.mark.parametrize("pooling", [1, 4])
def test_the_mask_is_the_one_given_in_a_video_and_in_a_browser(pooling):
    scene, given = watched(sensing="pixels", mask_pooling=pooling, observation_delay=0.05)
    moment, mask = scene.moment(11 / 48), given[11]["mask"].reshape(48 // pooling, -1)
    assert mask.any() and (mask != given[4]["mask"].reshape(mask.shape)).any()
    source = re.search('base64,([^"]*)', panel.changing_parts(scene, moment, 1)["sight"])[1]
    box = lay_out("chase", Box(0, 36, 800, 414), 14, 2, True, False)[SIGHT]
    in_video = Frames(scene, "", "chase", (800, 450)).draw(moment).crop(box)
    for image in (Image.open(io.BytesIO(base64.b64decode(source))), in_video):
        red = np.asarray(image.resize(mask.shape[::-1], Image.Resampling.NEAREST))[..., 0]
        assert (red - 0x1F) / (0xFF - 0x1F) == pytest.approx(mask, abs=0.01)


def test_a_rendered_env_shows_the_corners_too():
    env = flybots.make(
        "race", sensing="detections", render_mode="rgb_array", spawn_mid_course_prob=0
    )
    env.reset(seed=0)
    env.sim.set_state(position=[(0, 2, 1)], quaternion=[(0, 0, 0.5**0.5, 0.5**0.5)])
    assert (env.render() == ImageColor.getrgb(style.DETECTION)).all(axis=2).sum() > 40


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("aspect", [0.2, 1, 16 / 9, 8])
@pytest.mark.parametrize(("size", "unit"), [((800, 380), 14), ((120, 94), 5), ((300, 900), 5)])
def test_no_part_of_a_frame_covers_another(view, aspect, size, unit):
    boxes = lay_out(view, Box(0, 0, *size), unit, aspect, True, True)
    covered = np.zeros(size[::-1], int)
    for box in boxes.values():
        covered[box.top : box.bottom, box.left : box.right] += 1
    assert covered.max() == 1 and covered.sum() == sum(np.prod(b.size) for b in boxes.values())
    width, height = boxes[SIGHT].size
    assert abs(width - aspect * height) <= max(aspect, 1)
