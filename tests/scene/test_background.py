"""The depth video on scenes of known geometry."""

from dataclasses import replace

import pytest
import torch
from box_room import CRATE, film, trace
from stage import gliding, shoot, standing

from remove_diffusers import build_conditions
from remove_diffusers.background import known_background
from remove_diffusers.background.filters import dilate
from remove_diffusers.camera import Camera
from remove_diffusers.conditions import ConditionBuilder
from remove_diffusers.rendering import Appearance
from remove_diffusers.scene import resolve_camera

CRATE_IN_FRONT = torch.tensor([[-0.5, 0.0, 0.9], [0.5, 0.9, 1.3]])


def recovered(motion, estimate, crate=CRATE, frames=None):
    """The clip as it is recovered when the depth network answers `estimate(true depth)`."""
    filmed, mask, room = shoot(motion, crate)
    builder = ConditionBuilder(
        None, Appearance(), motion, depth_model=lambda picture: estimate(room[0]), device="cpu"
    )
    return builder.recover(filmed if frames is None else frames, mask=mask), mask, room


def errors(depth, truth):
    return (depth / truth - 1).abs()


def iou(one, other):
    return float((one & other).sum() / (one | other).sum())


@pytest.mark.parametrize("path", ["orbit_left:30", "orbit_right:30"])
def test_an_orbit_is_within_two_percent_of_true_depth_outside_the_holes(path):
    motion = standing(2, (832, 480))
    camera = resolve_camera(path, motion)[1:]
    depth, seen = known_background(trace(motion.camera)[1], motion.camera).draw(camera)
    off = errors(depth, trace(camera)[1])
    assert seen.float().mean() > 0.6
    assert (off[seen] < 0.02).float().mean() > 0.995  # the rest lie along the crate's outline
    assert off[~seen].median() < 0.15  # a guess at what was never filmed


def test_no_cracks_open_when_the_camera_comes_close():
    motion = standing(2)
    camera = resolve_camera("dolly_in:6.5", motion)[1:]
    depth, seen = known_background(trace(motion.camera)[1], motion.camera).draw(camera)
    assert seen.all()
    assert errors(depth, trace(camera)[1]).max() < 0.02


def test_what_was_never_filmed_does_not_flicker():
    motion = standing(40)
    depth = trace(motion.camera)[1]
    depth[:60, 200:] = 3 + 4 * torch.rand(6, 7, generator=torch.Generator().manual_seed(0)).kron(
        torch.ones(10, 8)
    )
    drawn, seen = known_background(depth, motion.camera).draw(resolve_camera("orbit_left", motion))
    unseen = ~dilate(seen[28:].any(dim=0), 12)
    assert unseen.float().mean() > 0.05
    assert drawn[28:].log().diff(n=2, dim=0)[:, unseen].abs().quantile(0.99) < 0.02


def test_a_view_of_nothing_known_is_still_depth():
    motion = standing(2)
    background = known_background(trace(motion.camera)[1], motion.camera)
    depth, seen = background.draw(resolve_camera("pan_left:180", motion)[1:])
    assert not seen.any()
    assert depth.min() > 1 and depth.max() < 20


@pytest.mark.parametrize("factor", [0.4, 2.5])
def test_one_factor_brings_the_estimate_to_the_bodys_metres(factor):
    clip, _, room = recovered(gliding(8, (-1, 0), (0, 0.5)), lambda depth: factor * depth)
    conditions = clip.conditions()
    assert clip.report["background"]["depth_scale"] == pytest.approx(1 / factor, rel=0.02)
    assert errors(conditions.depth, room)[~conditions.mask].quantile(0.97) < 0.025
    behind = ~conditions.people_mask.any(dim=0)
    assert (conditions.depth[:, behind] == conditions.depth[:1, behind]).all()


def test_feet_meet_a_floor_whose_slope_was_misjudged():
    motion = gliding(12, (-1, -2.5), (-0.3, 0.6))
    clip, _, room = recovered(motion, lambda depth: depth**0.6)
    floor = clip.scene.background.draw(motion.camera[:1])[0][0]
    columns, rows = (
        motion.camera.project(motion.root[:, None] * torch.tensor([1, 0, 1]))[:, 0].long().T
    )
    assert errors(floor[rows, columns], room[0, rows, columns]).max() < 0.05


def test_something_nearer_hides_the_person():
    motion = gliding(10, (-1.5, 0), (1.5, 0))
    clip, mask, _ = recovered(motion, lambda depth: 0.7 * depth, CRATE_IN_FRONT)
    conditions = clip.conditions()
    assert mask[5].sum() < 0.7 * mask[0].sum()
    assert iou(conditions.mask, mask) > 0.97
    assert torch.equal(conditions.mask, conditions.mesh.any(dim=-1))


def test_a_narrow_thing_before_a_person_who_stays_put_is_not_painted_out():
    post = torch.tensor([[-0.25, 0.0, 0.9], [0.25, 1.0, 1.3]])
    clip, mask, _ = recovered(standing(3), lambda depth: depth, post)
    knees = clip.motion.camera.project(clip.motion.joints[:, 4:6])[0, :, 1].max().long()
    assert not mask[:, knees:].any()
    assert not clip.conditions().mask[:, knees + 5 :].any()


def test_an_error_in_the_estimate_never_swallows_the_body():
    def with_a_false_wall(depth):
        wrong = depth.clone()
        wrong[:90] = 2.0
        return wrong

    clip, mask, _ = recovered(gliding(8, (-1.5, 0), (0, 0)), with_a_false_wall)
    conditions = clip.conditions()
    assert iou(conditions.mask, mask) > 0.999
    assert iou(clip.conditions("orbit_left:10").mask[:3], mask[:3]) > 0.5
    behind = clip.scene.background.draw(conditions.camera)[0]
    assert (behind[mask] > 0.95 * conditions.depth[mask]).all()


@pytest.mark.parametrize(("end", "shows"), [((0, -7), True), ((1.5, 0), False)])
def test_a_given_motion_is_hidden_by_the_foreground_but_not_lost_in_the_far_wall(end, shows):
    pillar = torch.tensor([[0.3, 0.0, 2.0], [1.3, 3.0, 2.2]])
    picture, mask, room = shoot(standing(1), pillar)
    conditions = build_conditions(
        picture,
        portrait=Appearance(),
        motion=gliding(12, (0, 0), end),
        mask=mask.expand(12, -1, -1),
        depth_model=lambda _: room[0],
    )
    assert conditions.mask[0].any() and bool(conditions.mask[-1].sum() > 100) == shows


def test_without_feet_in_view_the_scene_goes_behind_the_person():
    motion = standing(3)
    eye = torch.tensor([0, 1.4, 1.2]).expand(3, 3)
    motion = replace(
        motion, camera=Camera.looking_at(eye, torch.tensor([0, 1.4, 0]), 230, (256, 144))
    )
    clip, mask, _ = recovered(motion, lambda depth: 0.1 * depth)
    assert clip.report["background"]["scale_from"] == "body in front"
    assert torch.equal(clip.conditions().mask, mask)


def test_no_ghost_of_the_person_or_their_hair_stays_in_the_plate():
    motion = standing(6)
    frames, mask, _ = shoot(motion)
    frames[torch.stack([dilate(each, 3) for each in mask])] = torch.tensor([255, 0, 255]).byte()

    def seeing_a_ghost(depth):
        return torch.where(mask[0], 4.0, depth)

    clip, _, room = recovered(motion, seeing_a_ghost, frames=frames)
    off_magenta = (
        (clip.scene.plates[0].picture[mask[0]] - torch.tensor([255, 0, 255])).abs().sum(dim=-1)
    )
    assert off_magenta.min() > 100
    assert (
        errors(clip.scene.background.draw(motion.camera[:1])[0][0], room[0])[mask[0]].max() < 0.06
    )


@pytest.mark.parametrize("path", ["pan_right:20", "truck_left:2", "dolly_out:3"])
def test_a_moving_source_camera_gives_sharp_plates_and_true_depth(path):
    motion = gliding(16, (-0.6, 0), (0.3, 0))
    motion = replace(motion, camera=resolve_camera(path, motion))
    frames, mask, room = shoot(motion)

    def recover(depth_model):
        builder = ConditionBuilder(
            None, Appearance(), motion, depth_model=depth_model, device="cpu"
        )
        return builder.recover(frames, mask=mask)

    plates = recover(lambda picture: torch.full(picture.shape[:2], 9.0)).scene.plates
    truths = [trace(plate.camera) for plate in plates]
    for plate, (picture, _) in zip(plates, truths, strict=True):
        assert (plate.picture.float() - picture)[plate.seen].abs().median() < 12  # smeared is 40

    answers = iter(
        factor * depth for factor, (_, depth) in zip([0.5, 0.7, 0.4, 0.6], truths, strict=False)
    )
    conditions = recover(lambda picture: next(answers)).conditions()
    assert torch.equal(conditions.camera.world_to_camera, motion.camera.world_to_camera)
    assert errors(conditions.depth, room)[~conditions.mask].quantile(0.9) < 0.05


def test_an_open_sky_is_far_though_the_estimate_bends_it_near():
    motion = standing(1)
    frames, mask, room = shoot(motion)
    frames[:, :40][~mask[:, :40]] = torch.tensor([150, 190, 240]).byte()
    room[:, :40] = torch.linspace(5, 60, 40)[:, None]
    conditions = build_conditions(
        frames, None, Appearance(), motion, mask=mask, depth_model=lambda _: room[0]
    )
    assert conditions.depth[0, :30, :80].min() > 40


def test_known_depth_of_every_frame_serves_a_new_camera():
    motion = standing(8)
    motion = replace(motion, camera=resolve_camera("truck_left:3", motion))
    frames, _, room = shoot(motion)
    conditions = build_conditions(
        frames, "pan_left:15", Appearance(), motion, background_depth=room, device="cpu"
    )
    off = errors(conditions.depth, film(conditions.camera)[1])[~conditions.mask]
    assert off.quantile(0.97) < 0.02


@pytest.mark.cuda
@pytest.mark.parametrize("path", [None, "orbit_left"])
def test_cuda_draws_what_the_cpu_draws(path):
    motion = gliding(20, (-1.5, 0), (1.5, 0), (832, 480))
    frames, _, room = shoot(motion, CRATE_IN_FRONT)
    cpu, cuda = (
        build_conditions(frames, path, Appearance(), motion, background_depth=room, device=device)
        for device in ("cpu", "cuda")
    )
    assert iou(cpu.mask, cuda.mask) > 0.999
    assert (errors(cuda.depth, cpu.depth) < 0.01).float().mean() > 0.99
