"""GIFs, videos and `render_mode`."""

import dataclasses
import pickle

import av
import gymnasium
import numpy as np
import pytest
from gymnasium.vector import AutoresetMode
from PIL import Image, ImageSequence

import flybots
from flybots.render import render_episode
from flybots.render.encoders import write_mp4
from flybots.render.frames import Frames
from flybots.render.playlist import make_playlist

SMALL = {"size": (320, 180), "fps": 10}
CLIMB = np.array([0.3, 0.02, 0.05, 0.0], np.float32)


class Sink(flybots.Task):
    def spawn(self, random):
        return {"position": random.uniform(-1, 1, 3), "velocity": (0, 0, -8)}

    def observe(self, drones):
        return drones.position

    def reward(self, drones):
        return drones.position[:, 2]


def fly(task, episodes=1, steps=25, **options):
    env = flybots.make(task, max_episode_steps=steps, **options)
    return env, [flybots.rollout(env, lambda _: CLIMB, seed) for seed in range(episodes)]


def read_gif(path):
    with Image.open(path) as gif:
        frames = [
            (np.array(f.convert("RGB")), f.info["duration"]) for f in ImageSequence.Iterator(gif)
        ]
    return np.array([frame for frame, _ in frames], int), sum(ms for _, ms in frames) / 1000


@pytest.mark.parametrize(
    ("task", "options"),
    [
        *((task, {}) for task in ("free", "hover", "trajectory", "waypoint", "landing", Sink)),
        *(("race", {"track": track}) for track in ("train", "split-s", "random")),
        ("race", {"track": "lsy", "vehicle": "crazyflie", "gate_jitter": (0.1, 0.1, 0), "laps": 1}),
        ("race", {"num_gates": 1, "vehicle": "crazyflie"}),
    ],
)
def test_every_task_becomes_a_moving_gif(task, options, tmp_path):
    frames, _ = read_gif(render_episode(*fly(task, 2, **options), tmp_path / "a.gif", **SMALL))
    assert frames.shape[1:] == (180, 320, 3)
    assert (frames[0, 20:160] != frames[-1, 20:160]).any()


def test_a_gif_holds_the_frames_that_were_drawn(tmp_path):
    env, flights = fly("race", steps=48, spawn_mid_course_prob=0)
    frames, _ = read_gif(render_episode(env, flights, tmp_path / "a.gif", "t", **SMALL))
    scene = make_playlist(env, flights).scenes[0]
    drawn = np.asarray(Frames(scene, "t", "panels", SMALL["size"]).draw(scene.moment(0.7)))
    assert np.abs(frames[7] - drawn).mean() < 1
    assert frames[7, 0, 0].tolist() == [255, 255, 255]


@pytest.mark.parametrize(
    ("how", "seconds"),
    [({"fps": 30}, 1.6), ({"speed": 0.5}, 2.6), ({"seconds": 0.5}, 0.5), ({"seconds": 9}, 1.6)],
)
def test_a_gif_lasts_as_long_as_the_flight_and_a_pause(how, seconds, tmp_path):
    path = render_episode(*fly("hover", steps=50), tmp_path / "a.gif", view="chase", **SMALL | how)
    assert read_gif(path)[1] == pytest.approx(seconds, abs=0.011)


def test_episodes_fly_together_only_on_one_track():
    assert [len(scene.flights) for scene in make_playlist(*fly("race", 3)).scenes] == [3]
    assert len(make_playlist(*fly("race", 3, track="random")).scenes) == 3


def test_absent_gates_are_not_drawn():
    assert len(make_playlist(*fly("race", num_gates=2)).scenes[0].gates) == 2


@pytest.mark.parametrize("valid_rows", [1, 10])
def test_a_diverged_flight_is_shown_until_it_diverges(valid_rows, tmp_path):
    env, (flown,) = fly("hover")
    position = flown.position.copy()
    position[valid_rows:] = np.nan
    broken = dataclasses.replace(flown, position=position, reason="diverged")
    assert render_episode(env, broken, tmp_path / "a.gif", **SMALL).exists()
    assert flybots.render.plot_episode(env, broken, tmp_path / "a.png").exists()


def test_an_mp4_plays_in_real_time(tmp_path):
    path = render_episode(*fly("hover", steps=50), tmp_path / "a.mp4", **SMALL)
    with av.open(str(path)) as video:
        frames = list(video.decode(video=0))
        assert video.streams.video[0].codec_context.name == "h264"
    assert (len(frames), frames[0].width, frames[0].height) == (16, 320, 180)
    assert frames[-1].time == pytest.approx(1.5)


def test_an_mp4s_colours_are_what_its_tags_say(tmp_path):
    colour = np.array([20, 196, 107])
    with (tmp_path / "a.mp4").open("wb") as file:
        write_mp4(file, [Image.new("RGB", (64, 64), tuple(colour))] * 2, 10, (64, 64))
    with av.open(str(tmp_path / "a.mp4")) as video:
        frame = next(video.decode(video=0))
        codec = video.streams.video[0].codec_context
        assert (codec.colorspace, codec.color_primaries, codec.color_range) == (1, 1, 1)
    red, _, blue = colour / 255
    luma = colour / 255 @ (0.2126, 0.7152, 0.0722)  # BT.709
    expected = (
        16 + 219 * luma,
        128 + 224 * (blue - luma) / 1.8556,
        128 + 224 * (red - luma) / 1.5748,
    )
    assert [bytes(plane)[0] for plane in frame.planes] == pytest.approx(expected, abs=2)


@pytest.mark.parametrize(
    ("name", "how", "message"),
    [
        ("a.avi", {}, ".gif or .mp4 or .html"),
        ("a.gif", {"view": "chace"}, "Did you mean 'chase'"),
        ("a.gif", {"size": (5, 5)}, "size must be"),
        ("a.mp4", {"size": (321, 180)}, "even width"),
        ("a.gif", {"fps": 60}, "fps must be from 1 to 50"),
        ("a.gif", {"speed": 0}, "speed must be"),
        ("a.gif", {"seconds": -1}, "seconds must be"),
    ],
)
def test_bad_settings_are_refused_and_leave_no_file(name, how, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        render_episode(*fly("hover", steps=2), tmp_path / name, **how)
    assert not list(tmp_path.iterdir())


def test_only_an_env_and_trajectories_are_filmed(tmp_path):
    env, flights = fly("hover", steps=2)
    for nothing in ([], None, [np.zeros((5, 3))]):
        with pytest.raises(ValueError, match=r"from flybots\.rollout"):
            render_episode(env, nothing, tmp_path / "a.gif")
    with pytest.raises(ValueError, match=r"flybots\.make"):
        render_episode("hover", flights, tmp_path / "a.gif")


@pytest.mark.parametrize("task", ["race", "hover", "landing", Sink])
def test_rendering_follows_the_flight_and_leaves_it_alone(task):
    env, plain = flybots.make(task, render_mode="rgb_array"), flybots.make(task)
    env.reset(seed=3), plain.reset(seed=3)
    first = env.render()
    assert (first.shape, first.dtype) == ((360, 640, 3), np.uint8)
    for _ in range(30):
        assert (env.step(CLIMB)[0] == plain.step(CLIMB)[0]).all()
    assert (env.render() != first).any()
    assert pickle.loads(pickle.dumps(env)).render().shape == first.shape
    env.reset(seed=3)
    assert (env.render() == first).all()


def test_a_rendered_race_shows_the_gate_and_lap_that_it_has_come_to():
    env = flybots.make(
        "race",
        render_mode="rgb_array",
        spawn_mid_course_prob=0,
        obs_noise=False,
        max_episode_steps=300,
    )
    flown = flybots.rollout(env, "race", 0)
    assert flown.info["laps"][-1] > 0
    scene = make_playlist(env, flown).scenes[0]
    recorded = Frames(scene, "", "panels", (640, 360)).draw(scene.moment(scene.poses.duration))
    assert np.array_equal(env.render()[335:, :400], np.asarray(recorded)[335:, :400])


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.SAME_STEP])
def test_a_vector_env_renders_as_single_envs_do_across_restarts(mode):
    how = {"render_mode": "rgb_array", "max_episode_steps": 3}
    ours = gymnasium.make_vec("flybots/Race-v0", 2, autoreset_mode=mode, **how)
    singles = gymnasium.vector.SyncVectorEnv(
        [lambda: flybots.make("race", **how)] * 2, autoreset_mode=mode
    )
    ours.reset(seed=1), singles.reset(seed=1)
    for _ in range(5):
        ours.step(np.tile(CLIMB, (2, 1))), singles.step(np.tile(CLIMB, (2, 1)))
        assert np.array_equal(ours.render(), singles.render())


def test_record_video_works(tmp_path):
    env = gymnasium.make("flybots/Hover-v0", render_mode="rgb_array", max_episode_steps=6)
    with gymnasium.wrappers.RecordVideo(env, str(tmp_path / "videos")) as recording:
        flybots.rollout(recording, "cascaded", seed=0)
    with av.open(str(next((tmp_path / "videos").glob("*.mp4")))) as video:
        assert len(list(video.decode(video=0))) >= 6


def test_sb3_tiles_its_drones():
    envs = flybots.sb3.VecEnv("hover", 2, render_mode="rgb_array", max_episode_steps=1)
    envs.reset()
    envs.step(np.zeros((2, 4)))
    assert envs.render().shape == (720, 640, 3)


def test_render_mode_is_checked():
    with pytest.raises(ValueError, match="rgb_array"):
        flybots.make("hover", render_mode="human")
    with pytest.raises(ValueError, match="at most 64"):
        gymnasium.make_vec("flybots/Hover-v0", 65, render_mode="rgb_array")
    with pytest.warns(UserWarning, match="render_mode"):
        assert flybots.make("hover").render() is None
