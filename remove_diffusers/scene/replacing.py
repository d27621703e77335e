"""Putting a given motion in place of the subject's. No network runs."""

from dataclasses import replace

from remove_diffusers.camera import Box, Size
from remove_diffusers.motion import Motion
from remove_diffusers.scene.retargeting import blended_in, retarget, seen_by, starts_on
from remove_diffusers.scene.scene import AsFilmed, Scene
from remove_diffusers.video import Video


def with_motion(scene: Scene, motion: Motion, video: Video, own: list[bool] | None = None) -> Scene:
    """`scene`, at the length and rate of its `video`, with `motion` as the subject's.

    `own` says for each shot whether the motion's camera shows it on the subject, if that is known.
    """
    notes = _timing_notes(len(motion) / motion.fps, video.duration)
    motion = on_video(motion, video.fps, len(video), video.size)
    scene, shots, placed = scene.resampled(video.fps, len(video)), [], False
    for index, shot in enumerate(scene.shots):
        (subject, *others), given = shot.people, given_in_shot(motion, shot.frames, shot.picture)
        filmed = subject.motion[:1] if video.is_picture else subject.motion
        is_own = own[index] if own else starts_on(given, filmed)
        if is_own and own:  # the shot was recovered in this motion's world
            subject = replace(subject, motion=given)
        elif filmed.present.any():
            was = subject.filmed or AsFilmed.of(subject.motion, subject.motion.present)
            was = was if is_own else replace(was, sound=was.sound[:1])
            subject = replace(subject, motion=placement(given, filmed, is_own), filmed=was)
        if not is_own:
            outlines = subject.outlines and subject.outlines.for_another_motion()
            subject, placed = replace(subject, face=None, outlines=outlines), True
        others = [
            replace(p, motion=replace(p.motion, camera=subject.motion.camera)) for p in others
        ]
        shots.append(replace(shot, people=[subject, *others]))
    notes += ["The motion was given the place and build of the video's person."] * placed
    report = {"motion": {"given": True}, "placed_motion": placed, "notes": notes}
    return Scene(shots, scene.size, scene.report | report)


def placement(given: Motion, filmed: Motion, is_own: bool) -> Motion:
    """`given` in the world of `filmed`, which is as long as it or is one picture's pose."""
    held = filmed.resampled(given.fps, len(given)) if len(filmed) == 1 else filmed
    assert held.camera is not None
    if is_own:
        return seen_by(given, held.camera)
    placed = retarget(given, held)
    return blended_in(placed, filmed) if len(filmed) == 1 else placed


def on_video(motion: Motion, fps: float, length: int, size: Size) -> Motion:
    motion = motion.resampled(fps, length)
    return replace(motion, camera=motion.camera and motion.camera.resized(size))


def given_in_shot(motion: Motion, frames: slice, picture: Box | None) -> Motion:
    motion = motion[frames]
    return (
        replace(motion, camera=motion.camera.cropped(picture))
        if motion.camera and picture
        else motion
    )


def _timing_notes(motion: float, video: float) -> list[str]:
    if abs(motion - video) < 0.1:
        return []
    remedy = "its last pose holds" if motion < video else "its end is left out"
    return [f"The motion lasts {motion:.1f} s and the video {video:.1f} s, so {remedy}."]
