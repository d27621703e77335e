"""Windows of motion capture, mirrored, retimed and put on other bodies in other postures."""

import csv
from pathlib import Path

import numpy as np
import roma
import torch
from chance import sometimes, uniform, wander
from torch import Tensor
from torch.nn.functional import normalize

from remove_diffusers.motion.prior.inputs import body_size, middle
from remove_diffusers.motion.prior.network import BODY_SIZE, KEY, KEY_OTHER_SIDE, WINDOW

# Where each of the network's keys is among the corpus's 21 joints.
CORPUS_KEYS = [1, 2, 4, 5, 7, 8, 13, 14, 15, 16, 17, 18, 10, 11, 19, 20, 0, 9, 12]
HIP, KNEE, ANKLE, SHOULDER, ELBOW, WRIST, BALL, HAND = (slice(i, i + 2) for i in range(0, 16, 2))
PELVIS, ABOVE = slice(KEY["pelvis"], KEY["nape"]), slice(KEY["nape"], None)


class Corpus:
    def __init__(self, folder: Path, split: str) -> None:
        with (folder / "index.tsv").open(newline="") as index:
            rows = [row for row in csv.DictReader(index, delimiter="\t") if row["split"] == split]
        files = {name: np.load(folder / name) for name in {row["file"] for row in rows}}
        takes = [torch.tensor(files[row["file"]][row["key"]][:, CORPUS_KEYS]) for row in rows]
        takes = [take.float() * BODY_SIZE / body_size(take.float()).median() for take in takes]
        self.frames = torch.cat(takes)
        self.lengths = torch.tensor([len(take) for take in takes])
        self.starts = self.lengths.cumsum(0) - self.lengths
        self.chances = self.lengths**0.7

    def windows(self, batch: int) -> tuple[Tensor, Tensor]:
        """Keys (WINDOW, batch, 19, 3), and (WINDOW, batch) which frames are inside the clip."""
        take = torch.multinomial(self.chances, batch, replacement=True)
        last = self.lengths[take] - 1
        speed = uniform(0.6, 1.35, batch).where(sometimes(0.88, batch), uniform(0.02, 0.6, batch))
        most = (WINDOW ** torch.rand(batch)).where(sometimes(0.2, batch), WINDOW)
        length = (last / speed).minimum(most).floor().clamp(min=1)
        frame = torch.arange(WINDOW)[:, None]
        elapsed = frame.minimum(length - 1)
        elapsed = elapsed.where(sometimes(0.88, batch), length - 1 - elapsed)
        position = torch.rand(batch) * (last - speed * (length - 1)) + speed * elapsed

        # Catmull-Rom interpolation; a linear one would add false accelerations.
        a, b, c, d = (
            self.frames[self.starts[take] + (position.long() + lag).clamp(min=0).minimum(last)]
            for lag in (-1, 0, 1, 2)
        )
        t = position.frac()[..., None, None]
        keys = b + t / 2 * (c - a + t * (2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)))
        mirrored = keys[:, :, KEY_OTHER_SIDE] * torch.tensor([-1, 1, 1])
        return keys.where(sometimes(0.5, batch, 1, 1), mirrored), frame < length


def turned(vectors: Tensor, turn: Tensor) -> Tensor:
    return (roma.rotvec_to_rotmat(turn) * vectors[..., None, :]).sum(-1)


def _chest(keys: Tensor) -> Tensor:
    across = keys[..., 6, :] - keys[..., 7, :]
    up = (middle(keys, "shoulder") - middle(keys, "hip"))[..., 0, :]
    return roma.special_gramschmidt(torch.stack([across, up], -1))


def vary(keys: Tensor, wild_share: float) -> Tensor:
    """The same steps on another body, at times crouching, astride or with another take's arms.

    The corpus has little floor work, so a `wild_share` of clips gets postures at random, which
    teaches the networks to trust their input where the pose is unfamiliar.
    """
    batch = keys.shape[1]
    wild = sometimes(wild_share, batch, 1, 1)

    def around(mean: float, spread: float) -> Tensor:
        return mean * (1 + spread * torch.randn(batch, 1, 1))

    def drift(spread: Tensor | float, count: int) -> Tensor:
        return spread * (torch.randn(batch, count, 3) + 0.7 * wander(25, batch, count, 3))

    hips = middle(keys, "hip")
    left = normalize(keys[..., :1, :] - keys[..., 1:2, :], dim=-1)
    ahead = normalize(left.cross(torch.tensor([0.0, 1, 0]).expand_as(left), dim=-1), dim=-1)
    cycles = wander(9, batch, 1, 1).where(sometimes(0.5, batch, 1, 1), wander(20, batch, 1, 1))
    crouch = (1.5 * cycles + torch.randn(batch, 1, 1)).sigmoid() * sometimes(0.2, batch, 1, 1)
    crouch = crouch * uniform(0.3, 1, batch, 1, 1) * ((hips[..., 1:2] - 0.35) / 0.55).clamp(0, 1)
    centre = hips - crouch * (torch.tensor([0, 0.55, 0]) + uniform(0, 0.4, batch, 1, 1) * ahead)

    out = keys.clone()
    lean = crouch * uniform(0, 1.2, batch, 1, 1) * left + drift(0.04 + 0.35 * wild, 1)
    torso = middle(keys, "shoulder") - hips
    spine = turned(normalize(torso, dim=-1) * around(0.49, 0.06), lean)
    sideways = torch.tensor([[1.0], [-1.0]])
    out[..., HIP, :] = centre + sideways * left * around(0.1, 0.1)
    width = normalize(keys[..., 6:7, :] - keys[..., 7:8, :], dim=-1) * around(0.175, 0.08)
    out[..., SHOULDER, :] = centre + spine + sideways * turned(width, lean)
    out[..., PELVIS, :] = centre + turned(keys[..., PELVIS, :] - hips, lean / 2) * around(1, 0.2)
    above = turned(keys[..., ABOVE, :] - middle(keys, "shoulder"), lean + drift(0.08, 1))
    out[..., ABOVE, :] = centre + spine * around(1.04, 0.04) + above

    arms = torch.stack([keys[..., part, :] for part in (SHOULDER, ELBOW, WRIST, HAND)]).diff(dim=0)
    arms = normalize(arms, dim=-1) @ _chest(keys)
    arms = arms.where(sometimes(0.75, batch, 1, 1), arms.roll(1, 2))
    swing = drift(0.3 * sometimes(0.4, batch, 1, 1) + 0.4 * wild, 2)
    arms = turned(arms, swing[None]) @ _chest(out).mT
    end = out[..., SHOULDER, :]
    lengths = (around(0.275, 0.06), around(0.245, 0.07), around(0.08, 0.15))
    for part, bone, length in zip((ELBOW, WRIST, HAND), arms, lengths, strict=True):
        end = out[..., part, :] = end + bone * length

    stance = torch.randn(batch, 2, 3) * torch.tensor([0.16, 0, 0.16]) * sometimes(0.12, batch, 1, 1)
    _place_legs(out, keys, keys[..., ANKLE, :] + stance, ahead, around(0.5, 0.03))
    kick = drift(0.45 * wild, 2)
    for part in (KNEE, ANKLE, BALL):
        out[..., part, :] = out[..., HIP, :] + turned(out[..., part, :] - out[..., HIP, :], kick)
    out = centre + turned(out - centre, drift(0.5 * wild * torch.rand(batch, 1, 1), 1))
    out[..., 1] -= wild[..., 0] * out[..., 1].amin((0, 2))[:, None]
    return out * (BODY_SIZE / body_size(out).median(0).values)[:, None, None]


def _place_legs(out: Tensor, keys: Tensor, ankles: Tensor, ahead: Tensor, share: Tensor) -> None:
    """Bend legs, of which the thigh is this `share`, from `out`'s hips to `ankles`."""
    thigh, shin = keys[..., KNEE, :] - keys[..., HIP, :], keys[..., ANKLE, :] - keys[..., KNEE, :]
    length = (thigh.norm(dim=-1, keepdim=True) + shin.norm(dim=-1, keepdim=True)).mean(0)
    reach = ankles - out[..., HIP, :]
    distance = reach.norm(dim=-1, keepdim=True).clamp(min=0.1).minimum(0.9999 * length)
    along, foot = normalize(reach, dim=-1), keys[..., BALL, :] - keys[..., ANKLE, :]
    bend = normalize(thigh, dim=-1) - normalize(shin, dim=-1) + 0.1 * ahead + 0.5 * foot
    bend = normalize(bend - (bend * along).sum(-1, keepdim=True) * along, dim=-1)
    down = (distance + length**2 * (2 * share - 1) / distance) / 2
    forward = ((share * length) ** 2 - down**2).clamp(min=0).sqrt()
    out[..., KNEE, :] = out[..., HIP, :] + down * along + forward * bend
    out[..., ANKLE, :] = out[..., HIP, :] + distance * along
    out[..., BALL, :] = out[..., ANKLE, :] + foot
