"""A glTF document under construction, filled from tensors."""

from pathlib import Path
from typing import Any

import numpy as np
import pygltflib as gltf
import roma
import torch
from torch import Tensor

_COMPONENTS = {"float32": gltf.FLOAT, "uint8": gltf.UNSIGNED_BYTE, "uint32": gltf.UNSIGNED_INT}
_TYPES = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (4, 4): "MAT4"}


def added[Item](items: list[Item], item: Item) -> int:
    """Append the item, and give the index by which glTF refers to it."""
    items.append(item)
    return len(items) - 1


def quaternions(rotations: Tensor) -> Tensor:
    """(T, ..., 4) xyzw of matrices (T, ..., 3, 3), with no change of sign from frame to frame."""
    units = roma.rotmat_to_unitquat(rotations.double())
    flips = ((units[1:] * units[:-1]).sum(-1, keepdim=True) < 0).cumsum(0) % 2
    units[1:] *= 1 - 2 * flips
    return units.float()


class Document:
    """One scene and one animation, which has a key for each frame. Frame 0 is at time 0."""

    def __init__(self, fps: float) -> None:
        self.root = gltf.GLTF2(
            asset=gltf.Asset(generator="remove-diffusers"),
            scene=0,
            scenes=[gltf.Scene(extras={"fps": fps})],
        )
        self._fps = fps
        self._animation = gltf.Animation(name="take")
        self._blob = bytearray()
        self._clocks: dict[int, int] = {}  # the accessor of each frame count's times

    def array(self, values: Any, dtype: str = "float32", target: int | None = None) -> int:
        """An accessor for values (N, ...). `target` is the GPU buffer that mesh data goes to."""
        data = np.ascontiguousarray(np.asarray(values), dtype)
        view = gltf.BufferView(
            buffer=0, byteOffset=len(self._blob), byteLength=data.nbytes, target=target
        )
        self._blob += data.tobytes() + bytes(-data.nbytes % 4)
        rows = data.reshape(len(data), -1)
        accessor = gltf.Accessor(
            bufferView=added(self.root.bufferViews, view),
            componentType=_COMPONENTS[dtype],
            count=len(data),
            type=_TYPES[data.shape[1:]],
            min=rows.min(0).tolist(),
            max=rows.max(0).tolist(),
        )
        return added(self.root.accessors, accessor)

    def node(self, name: str, parent: int | None = None, **fields: Any) -> int:
        index = added(self.root.nodes, gltf.Node(name=name, **fields))
        siblings = self.root.scenes[0].nodes if parent is None else self.root.nodes[parent].children
        siblings.append(index)
        return index

    def mesh(self, name: str, faces: Tensor, colour: tuple[int, int, int], **vertices: Any) -> int:
        """A mesh in one matt sRGB colour. `vertices` are its attributes, such as POSITION."""
        linear = [((level / 255 + 0.055) / 1.055) ** 2.4 for level in colour]
        surface = gltf.PbrMetallicRoughness(baseColorFactor=[*linear, 1.0], metallicFactor=0.0)
        material = gltf.Material(
            name=name, pbrMetallicRoughness=surface, doubleSided=True, alphaCutoff=None
        )
        attributes = {
            key: self.array(values, "uint8" if "JOINTS" in key else "float32", gltf.ARRAY_BUFFER)
            for key, values in vertices.items()
        }
        primitive = gltf.Primitive(
            attributes=gltf.Attributes(**attributes),
            indices=self.array(faces.flatten(), "uint32", gltf.ELEMENT_ARRAY_BUFFER),
            material=added(self.root.materials, material),
        )
        return added(self.root.meshes, gltf.Mesh(name=name, primitives=[primitive]))

    def animate(self, node: int, path: str, values: Tensor) -> None:
        """Key a node's "translation" (T, 3) or "rotation" (T, 4). It rests at the first value."""
        setattr(self.root.nodes[node], path, values[0].tolist())
        self._channel(gltf.AnimationChannelTarget(node=node, path=path), values)

    def animate_property(self, pointer: str, values: Tensor) -> None:
        """Key the number (T,) at a JSON pointer."""
        self.root.extensionsUsed = ["KHR_animation_pointer"]
        extensions = {"KHR_animation_pointer": {"pointer": pointer}}
        self._channel(gltf.AnimationChannelTarget(path="pointer", extensions=extensions), values)

    def show(self, node: int, shown: Tensor) -> None:
        """Hide a node wherever `shown` (T,) is false, by scaling it to a point."""
        if not shown.all():
            target = gltf.AnimationChannelTarget(node=node, path="scale")
            # Half a frame early, so that rounding in a viewer's clock cannot pick the wrong step.
            times = (torch.arange(len(shown)) - 0.5).clamp(min=0) / self._fps
            sampler = gltf.AnimationSampler(
                input=self.array(times),
                output=self.array(shown[:, None].expand(-1, 3)),
                interpolation="STEP",
            )
            self._add_channel(target, sampler)

    def _channel(self, target: gltf.AnimationChannelTarget, values: Tensor) -> None:
        if len(values) not in self._clocks:
            self._clocks[len(values)] = self.array(np.arange(len(values)) / self._fps)
        sampler = gltf.AnimationSampler(input=self._clocks[len(values)], output=self.array(values))
        self._add_channel(target, sampler)

    def _add_channel(
        self, target: gltf.AnimationChannelTarget, sampler: gltf.AnimationSampler
    ) -> None:
        index = added(self._animation.samplers, sampler)
        self._animation.channels.append(gltf.AnimationChannel(sampler=index, target=target))

    def save(self, path: Path) -> None:
        self.root.animations = [self._animation]
        self.root.buffers = [gltf.Buffer(byteLength=len(self._blob))]
        self.root.set_binary_blob(self._blob)
        self.root.save_binary(path)
