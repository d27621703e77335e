"""Time `render_mesh` beside OpenGL on the built-in motion, and compare their pictures.

    pip install moderngl && python benchmarks/render.py
    python benchmarks/render.py --cuda      # CUDA beside our own CPU path; needs no OpenGL

Without a GPU, OpenGL is Mesa's software driver (Debian: libegl-dev libgl-dev libgl1-mesa-dri).
Both sides start from vertices and end with full-size frames and depth, on their own device.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from remove_diffusers import Camera, render_mesh
from remove_diffusers.body import AnnyBody
from remove_diffusers.camera import Size
from remove_diffusers.rendering import DEFAULT_SKIN
from remove_diffusers.rendering.kernels import AMBIENT, NEAR
from remove_diffusers.synthetic import builtin_motion

# The picture's size, the height that the camera looks at, and its distance.
SHOTS = {
    "whole body, 1280x704": ((1280, 704), 0.95, 3.2),
    "upper body, 1280x704": ((1280, 704), 1.3, 1.2),
    "whole body, 832x480": ((832, 480), 0.95, 3.2),
}
VERTEX_SHADER = f"""#version 330
uniform mat3 to_clip;
in vec3 point, normal;
out vec4 value;
void main() {{
    float light = mix({AMBIENT}, 1.0, max(-normalize(normal).z, 0.0));
    value = vec4(light * vec3{DEFAULT_SKIN} / 255.0, point.z);
    gl_Position = vec4((to_clip * point).xy, point.z - 2.0 * {NEAR}, point.z);
}}"""
FRAGMENT_SHADER = """#version 330
in vec4 value;
layout(location = 0) out vec3 rgb;
layout(location = 1) out float metres;
void main() { rgb = value.rgb; metres = value.a; }"""

Pictures = tuple[Tensor, Tensor]


def opengl(vertices: Tensor, faces: Tensor, K: Tensor, size: Size) -> Callable[[], Pictures]:
    """A renderer with all set-up done, which clears and reads back only the body's box."""
    import moderngl

    gl = moderngl.create_context(standalone=True, backend="egl")
    gl.enable(gl.DEPTH_TEST | gl.CULL_FACE)
    gl.front_face = "cw"  # rows run downwards, which mirrors the picture
    program = gl.program(VERTEX_SHADER, FRAGMENT_SHADER)
    from_pixels = np.array([[2 / size[0], 0, -1], [0, 2 / size[1], -1], [0, 0, 1]])
    program["to_clip"] = (from_pixels @ K.numpy()).ravel("F")
    point_buffer, normal_buffer = (gl.buffer(vertices[0].numpy()) for _ in range(2))
    attributes = [(point_buffer, "3f", "point"), (normal_buffer, "3f", "normal")]
    mesh = gl.vertex_array(program, attributes, gl.buffer(faces.int().numpy()))
    layers = [gl.renderbuffer(size), gl.renderbuffer(size, components=1, dtype="f4")]
    canvas = gl.framebuffer(layers, gl.depth_renderbuffer(size))
    canvas.use()
    corners = faces.T.contiguous().numpy()
    places = corners.ravel(), np.tile(np.arange(len(faces)), 3)
    faces_around = scipy.sparse.csr_array((np.ones(corners.size, np.float32), places))

    def render() -> Pictures:
        depth = np.zeros((len(vertices), size[1], size[0]), np.float32)
        rgb = np.zeros((*depth.shape, 3), np.uint8)
        for t, points in enumerate(vertices.numpy()):
            first, second, third = points.take(corners, axis=0)
            point_buffer.write(points)
            normal_buffer.write(faces_around @ np.cross(second - first, third - first))
            pixels = K[:2].numpy() @ points.T / points[:, 2]
            ends = np.clip([pixels.min(1), pixels.max(1) + 1], 0, size).astype(int)
            (left, top), (right, bottom) = ends.tolist()
            box = left, top, right - left, bottom - top
            canvas.clear(viewport=box)
            mesh.render()
            for layer, (frames, count, dtype) in enumerate([(rgb, 3, "f1"), (depth, 1, "f4")]):
                part = frames[t, top:bottom, left:right]
                data = canvas.read(box, count, layer, dtype=dtype)
                part[:] = np.frombuffer(data, frames.dtype).reshape(part.shape)
        return torch.from_numpy(rgb), torch.from_numpy(depth)

    return render


def best_of_seven(render: Callable[[], Pictures]) -> tuple[float, Tensor, Tensor]:
    """Milliseconds a frame, and the pictures."""
    best = np.inf
    for _ in range(7):
        start = time.perf_counter()
        rgb, depth = render()
        if depth.is_cuda:
            torch.cuda.synchronize()
        best = min(best, time.perf_counter() - start)
    return 1000 * best / len(rgb), rgb.cpu(), depth.cpu()


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--cuda", action="store_true")
    parser.add_argument("--frames", type=int, default=48)
    options = parser.parse_args()
    body, motion = AnnyBody(), builtin_motion(options.frames, fps=8)
    names = "CUDA ms | CPU ms" if options.cuda else "ours ms | OpenGL ms"
    print(f"| shot | {names} | speed-up | silhouette IoU | depth mm, p99 | colour levels, p99 |")
    print("|---" * 7 + "|")
    for name, (size, height, distance) in SHOTS.items():
        eye, target = torch.tensor([[0, height, distance], [0, height, 0]])
        camera = Camera.looking_at(eye.expand(len(motion), 3), target, 0.85 * size[0], size)
        vertices, rest = camera.to_camera(body.vertices(motion)), (body.faces, camera.K[0], size)
        peer = partial(render_mesh, vertices, *rest) if options.cuda else opengl(vertices, *rest)
        peer_ms, peer_rgb, peer_depth = best_of_seven(peer)
        ours = partial(render_mesh, vertices.cuda() if options.cuda else vertices, *rest)
        ms, rgb, depth = best_of_seven(ours)
        both, either = (depth > 0) & (peer_depth > 0), (depth > 0) | (peer_depth > 0)
        depth_error = 1000 * np.percentile((depth[both] - peer_depth[both]).abs().numpy(), 99)
        colour_error = np.percentile((rgb[both].short() - peer_rgb[both]).abs().numpy(), 99)
        print(
            f"| {name} | {ms:.3f} | {peer_ms:.3f} | {peer_ms / ms:.1f} | "
            f"{both.sum() / either.sum():.4f} | {depth_error:.3f} | {colour_error:.0f} |"
        )


if __name__ == "__main__":
    main()
