from dataclasses import replace

import numpy as np
import pytest
import torch
from head_shots import drawn_portrait, face_in, head_shots, likeness
from PIL import Image

from remove_diffusers import InputError
from remove_diffusers.body import AnnyBody
from remove_diffusers.body.skeleton import JOINT
from remove_diffusers.rendering import DEFAULT_SKIN, Appearance, BodyRenderer
from remove_diffusers.synthetic import builtin_motion, draw_clip, front_camera
from remove_diffusers.video import read_video

BODY = AnnyBody()


@pytest.fixture(scope="module")
def appearance():
    return Appearance.from_portrait(drawn_portrait().frames[0])


def test_each_portrait_looks_most_like_itself_from_the_front_and_the_sides(shared_data):
    people = [Appearance.from_portrait(p) for p in sorted(shared_data.glob("portraits/*.jpg"))]
    assert len(people) == 3
    for index, person in enumerate(people):
        rgb, _ = BodyRenderer(BODY, *head_shots(0, 45, -45), person).render()
        for frame in rgb:
            scores = [likeness(face_in(frame), other.face) for other in people]
            assert np.argmax(scores) == index, scores


def test_a_drawn_face_returns_to_where_it_was(appearance):
    motion, camera = head_shots(0)
    rgb, _ = BodyRenderer(BODY, motion, camera, appearance).render()
    plain, _ = BodyRenderer(BODY, motion, camera, Appearance(appearance.skin)).render()
    features = np.s_[0, 110:175, 100:156]
    truth = drawn_portrait().frames[features].float()
    assert (rgb[features] - truth).abs().mean() < 0.5 * (plain[features] - truth).abs().mean()


def test_the_face_changes_nothing_below_the_chin_or_behind(appearance):
    motion, camera = head_shots(0, 45, 90, 180, size=(256, 1200))
    face = replace(appearance.face, picture=255 - appearance.face.picture)
    rgb, depth = BodyRenderer(BODY, motion, camera, Appearance(face=face)).render()
    plain, plain_depth = BodyRenderer(BODY, motion, camera).render()
    changed = (rgb != plain).any(-1)
    neck = int(camera.project(motion.joints)[0, JOINT["neck"], 1])
    assert changed[:3].flatten(1).any(1).all()
    assert not changed[:, neck:].any() and not changed[3].any()
    assert torch.equal(depth, plain_depth)


def test_the_side_that_a_portrait_hides_is_mirrored():
    turned = Appearance.from_portrait(drawn_portrait(40).frames[0])
    rgb, _ = BodyRenderer(BODY, *head_shots(30, -30), turned).render()
    assert likeness(face_in(rgb[0]), face_in(rgb[1].flip(1))) > 0.6


def test_in_training_the_face_is_the_source_frame(appearance):
    motion, camera = head_shots(0, 20, -20)
    source = torch.randint(256, (2, 288, 256, 3), dtype=torch.uint8)
    renderer = BodyRenderer(BODY, motion, camera, appearance)
    rgb, _ = renderer.render(1, 3, source)
    black, white = (renderer.render(1, 3, torch.full_like(source, v))[0] for v in (0, 255))
    opacity = (white - black)[..., 0] / 255
    assert torch.equal(rgb[:, 115:160, 116:140], source[:, 115:160, 116:140])
    # A soft boundary: a band several pixels wide, not a step.
    assert ((opacity > 0.05) & (opacity < 0.95)).sum() > 0.2 * (opacity == 1).sum()


def test_a_small_face_is_not_aliased(appearance):
    noise = np.random.default_rng(0).integers(256, size=appearance.face.picture.shape)
    noisy = Appearance((128, 128, 128), replace(appearance.face, picture=noise.astype(np.uint8)))
    motion, camera = head_shots(0)
    rgb, _ = BodyRenderer(BODY, motion, camera.resized((32, 36)), noisy).render()
    assert rgb[0, 14:21, 14:18].float().std() < 6


def test_a_small_face_is_found_in_a_large_picture(appearance):
    picture = Image.new("RGB", (1800, 1200), "grey")
    picture.paste(Image.fromarray(drawn_portrait().frames[0].numpy()), (1400, 130))
    assert likeness(Appearance.from_portrait(picture).face, appearance.face) > 0.8


def test_the_tone_is_not_a_masks_and_never_vanishes_into_black(appearance):
    masked = appearance.face.picture.copy()
    masked[175:] = (190, 215, 220)
    assert np.allclose(replace(appearance.face, picture=masked).skin, appearance.skin, rtol=0.25)
    assert max(Appearance.from_portrait(drawn_portrait().frames[0] // 4).skin) == 64


def test_a_portrait_needs_exactly_one_face(tmp_path):
    Image.fromarray(drawn_portrait().background[0].numpy()).save(tmp_path / "room.png")
    with pytest.raises(InputError, match=r"room\.png shows no face"):
        Appearance.from_portrait(tmp_path / "room.png")
    with pytest.raises(InputError, match="shows 2 faces"):
        Appearance.from_portrait(torch.cat([drawn_portrait(0, s).frames[0] for s in (1, 2)], dim=1))


@pytest.mark.parametrize(
    ("degrees", "has_face"), [((0, 180), True), ((180, 0), False), ((180, 170), False)]
)
def test_a_video_gives_its_skin_and_the_first_frames_face(degrees, has_face):
    clip = draw_clip(*head_shots(*degrees), seed=2)
    found = Appearance.from_video(read_video(clip.frames, fps=16), clip.motion)
    assert (found.face is not None) == has_face
    assert found.skin != DEFAULT_SKIN
    assert np.allclose(found.skin, clip.skin, rtol=0.25)


def test_any_stretch_matches_the_whole_and_an_absent_person_is_not_drawn(appearance):
    motion = replace(builtin_motion(7), present=torch.arange(7) != 4)
    renderer = BodyRenderer(BODY, motion, front_camera(motion, (96, 64)), appearance)
    rgb, depth = renderer.render()
    assert torch.equal(rgb.flatten(1).any(1).bool(), motion.present)
    torch.testing.assert_close(renderer.render(2, 6)[1], depth[2:6])


@pytest.mark.cuda
def test_training_mode_on_cuda():
    motion, camera = head_shots(0, 20)
    source = torch.randint(256, (2, 288, 256, 3), dtype=torch.uint8)
    rgb, _ = BodyRenderer(BODY, motion, camera, device="cuda").render(source_frames=source)
    assert rgb.is_cuda
    assert torch.equal(rgb[:, 115:160, 116:140].cpu(), source[:, 115:160, 116:140])
