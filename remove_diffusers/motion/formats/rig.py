"""Another program's skeleton, and which of its joints are ours."""

import re
from dataclasses import dataclass

from torch import Tensor

from remove_diffusers.body.skeleton import SIDES
from remove_diffusers.errors import InputError

# Each of our joints takes the first of its names that is still free. The order settles clashes:
# "shoulder" is the collar in a rig that has an "arm", and "foot" the toes if there is an "ankle".
_LIMB_NAMES = {
    "hip": ("upleg", "upperleg", "thigh", "femur", "hip", "leg"),
    "knee": ("knee", "shin", "calf", "lowerleg", "lowleg", "tibia", "leg"),
    "ankle": ("ankle", "foot"),
    "shoulder": ("upperarm", "uparm", "humerus", "shldr", "arm", "shoulder"),
    "elbow": ("forearm", "lowerarm", "lowarm", "radius", "elbow"),
    "wrist": ("wrist", "hand"),
}
_OPTIONAL_NAMES = {
    "foot": ("toebase", "toe", "toes", "ball", "foot"),
    "collar": ("collar", "clavicle", "shoulder"),
}
_FINGERS = ("thumb", "index", "middle", "ring", "pinky")  # as Rokoko numbers them


@dataclass(frozen=True)
class Rig:
    """A skeleton in motion, in its own units and axes. Parents come before their children."""

    names: list[str]
    parents: list[int]  # -1 for the root
    rest: Tensor  # (N, 3) positions with every rotation at zero
    orientations: Tensor  # (T, N, 3, 3) in the world
    positions: Tensor  # (T, N, 3)

    def lineage(self, joint: int) -> list[int]:
        """The joints from the root down to this one."""
        line = [joint]
        while self.parents[line[-1]] >= 0:
            line.append(self.parents[line[-1]])
        return line[::-1]

    def fork(self, first: int, second: int) -> int:
        """Their nearest common ancestor."""
        return max(set(self.lineage(first)) & set(self.lineage(second)))


def place_joints(rig: Rig) -> dict[str, int]:
    """Our joints' numbers in the rig. Limbs go by name, and the trunk by the hierarchy."""
    free: dict[str, int] = {}
    for number, name in enumerate(rig.names):
        free.setdefault(_plain(name), number)
    placed: dict[str, int] = {}
    for side in SIDES:
        for ours, names in (_LIMB_NAMES | _OPTIONAL_NAMES | _finger_names()).items():
            if found := [f"{side}_{name}" for name in names if f"{side}_{name}" in free]:
                placed[f"{side}_{ours}"] = free.pop(found[0])
        for finger in _FINGERS:  # CMU's single finger joint is a stub that holds no capture.
            joints = [f"{side}_{finger}{n}" for n in (1, 2, 3)]
            if not all(joint in placed for joint in joints):
                placed = {name: number for name, number in placed.items() if name not in joints}

    missing = [f"{s}_{part}" for part in _LIMB_NAMES for s in SIDES if f"{s}_{part}" not in placed]
    if missing:
        raise InputError(
            f"its skeleton is unknown, and these joints could not be placed: {', '.join(missing)}; "
            "give them those names"
        )
    for side in SIDES:  # CMU's hand only twists, and a second joint in the same place bends.
        base, wrist = free.get(f"{side}_fingerbase"), placed[f"{side}_wrist"]
        if base is not None and rig.rest[base].equal(rig.rest[wrist]):
            placed[f"{side}_wrist"] = base
    return placed | _place_trunk(rig, placed, free)


def _place_trunk(rig: Rig, limbs: dict[str, int], free: dict[str, int]) -> dict[str, int]:
    pelvis = rig.fork(limbs["left_hip"], limbs["right_hip"])
    chest = rig.fork(limbs["left_shoulder"], limbs["right_shoulder"])
    if chest == free.get("neck") and rig.parents[chest] >= 0:
        chest = rig.parents[chest]
    spine = [joint for joint in rig.lineage(chest) if joint not in rig.lineage(pelvis)] or [chest]
    trunk = {
        "pelvis": pelvis,
        "spine1": spine[(len(spine) - 1) // 3],
        "spine2": spine[2 * (len(spine) - 1) // 3],
        "spine3": chest,
    }
    if head := free.get("head"):
        trunk |= {"neck": rig.parents[head], "head": head}
    return trunk


def _finger_names() -> dict[str, tuple[str, ...]]:
    names: dict[str, tuple[str, ...]] = {}
    for number, finger in enumerate(_FINGERS, 1):
        bones = ("metacarpal", "proximal") if finger == "thumb" else ("proximal", "medial")
        for n, bone in enumerate((*bones, "distal"), 1):
            names[f"{finger}{n}"] = (f"hand{finger}{n}", f"{finger}{n}", f"finger{number}{bone}")
    return names


def _plain(name: str) -> str:
    """`left_upleg` for mixamorig:LeftUpLeg, Character1_LeftUpLeg, lUpLeg or up_leg.L."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name.rpartition(":")[2])
    words = [word.lower().lstrip("0") for word in words]
    for side in SIDES:
        for index, word in enumerate(words):
            if word in (side, side[0]):
                return f"{side}_{''.join(words[index + 1 :] or words[:index])}"
        if words and words[0].startswith(side):
            return f"{side}_{''.join(words).removeprefix(side)}"
    return words[-1] if words else ""
