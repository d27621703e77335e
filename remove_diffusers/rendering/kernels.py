"""The rasteriser's Warp kernels: one source for the CPU and for CUDA.

A frame's faces are dealt to `threads` threads: one on the CPU, where Warp's atomics are not atomic,
and one for each face on CUDA. Coverage and interpolation use homogeneous edge functions, so a
triangle that crosses the near plane needs no clipping, only a box around its visible part.

Loops are `while` loops because Warp compiles them to tighter code than `for`. A counter starts as
`float(0)` because a bare literal is a constant to Warp.
"""

import warp as wp

# Without fused arithmetic, both passes of `draw` round a pixel's depth alike.
wp.set_module_options({"enable_backward": False, "fuse_fp": False})

NEAR = 0.05  # metres
AMBIENT = 0.3


@wp.struct
class Surface:
    """All that stays the same from frame to frame."""

    faces: wp.array[wp.vec3i]  # (F,)
    colors: wp.array[wp.vec3]  # (V,) from 0 to 255
    opacity: wp.array[float]  # (V,) of the decal; empty if there is none
    uvs: wp.array2d[wp.vec2]  # (F, 3) in the decal; empty if each pixel reads its own place


@wp.kernel
def sum_normals(
    surface: Surface, vertices: wp.array2d[wp.vec3], threads: int, normals: wp.array2d[wp.vec3]
) -> None:
    t, f = wp.tid()
    while f < surface.faces.shape[0]:
        face = surface.faces[f]
        origin = vertices[t, face[0]]
        normal = wp.cross(vertices[t, face[1]] - origin, vertices[t, face[2]] - origin)
        for corner in range(3):
            wp.atomic_add(normals, t, face[corner], normal)
        f += threads


@wp.kernel
def project_and_light(
    vertices: wp.array2d[wp.vec3],
    normals: wp.array2d[wp.vec3],
    K: wp.array[wp.mat33],
    screen: wp.array2d[wp.vec4],
) -> None:
    """Each vertex's (column, row, depth, brightness), with pixel centres at whole numbers."""
    t, v = wp.tid()
    point = K[t] * vertices[t, v]
    z = wp.where(wp.abs(point[2]) < 1.0e-6, 1.0e-6, point[2])
    normal = normals[t, v]
    light = AMBIENT + (1.0 - AMBIENT) * wp.max(-normal[2] / wp.length(normal), 0.0)
    screen[t, v] = wp.vec4(point[0] / z - 0.5, point[1] / z - 0.5, z, light)


@wp.func
def _least(v: wp.vec3) -> float:
    """On the CPU a plain comparison is far cheaper than `wp.min`, which minds NaN."""
    lesser = wp.where(v[0] < v[1], v[0], v[1])
    return wp.where(lesser < v[2], lesser, v[2])


@wp.func
def _greatest(v: wp.vec3) -> float:
    greater = wp.where(v[0] > v[1], v[0], v[1])
    return wp.where(greater > v[2], greater, v[2])


@wp.func
def _visible_box(xs: wp.vec3, ys: wp.vec3, zs: wp.vec3) -> wp.vec4:
    """The (left, top, right, bottom) of the part of a triangle that lies past the near plane."""
    low = wp.vec2(wp.inf)
    high = wp.vec2(-wp.inf)
    for i in range(3):
        for j in range(3):
            if zs[j] >= NEAR:
                end = wp.vec2(xs[i], ys[i])
                if zs[i] < NEAR:
                    along = (NEAR - zs[i]) / (zs[j] - zs[i])
                    end = wp.lerp(end * zs[i], wp.vec2(xs[j], ys[j]) * zs[j], along) / NEAR
                low = wp.min(low, end)
                high = wp.max(high, end)
    return wp.vec4(low[0], low[1], high[0], high[1])


@wp.func
def _sample(image: wp.array3d[wp.vec3ub], t: int, uv: wp.vec2) -> wp.vec3:
    """Bilinear lookup; (0, 0) is the picture's top left corner and (1, 1) its bottom right."""
    x = wp.min(wp.max(uv[0] * float(image.shape[2]) - 0.5, 0.0), float(image.shape[2] - 1))
    y = wp.min(wp.max(uv[1] * float(image.shape[1]) - 0.5, 0.0), float(image.shape[1] - 1))
    left, top = int(x), int(y)
    right, bottom = int(wp.ceil(x)), int(wp.ceil(y))
    upper = wp.lerp(wp.vec3(image[t, top, left]), wp.vec3(image[t, top, right]), wp.frac(x))
    lower = wp.lerp(wp.vec3(image[t, bottom, left]), wp.vec3(image[t, bottom, right]), wp.frac(x))
    return wp.lerp(upper, lower, wp.frac(y))


@wp.func
def _corner(color: wp.vec3, vertex: wp.vec4) -> wp.vec4:
    """What is interpolated across a triangle: shaded RGB and depth."""
    shaded = color * vertex[3]
    return wp.vec4(shaded[0], shaded[1], shaded[2], vertex[2])


@wp.func
def _draw_face(
    t: int,
    f: int,
    surface: Surface,
    screen: wp.array2d[wp.vec4],
    decal: wp.array3d[wp.vec3ub],
    depth_only: bool,
    rgb: wp.array3d[wp.vec3ub],
    depth: wp.array3d[float],
) -> None:
    face = surface.faces[f]
    a, b, c = screen[t, face[0]], screen[t, face[1]], screen[t, face[2]]
    xs, ys, zs = wp.vec3(a[0], b[0], c[0]), wp.vec3(a[1], b[1], c[1]), wp.vec3(a[2], b[2], c[2])
    box = wp.vec4(_least(xs), _least(ys), _greatest(xs), _greatest(ys))
    if _least(zs) < NEAR:
        box = _visible_box(xs, ys, zs)
    elif (b[0] - a[0]) * (c[1] - a[1]) >= (b[1] - a[1]) * (c[0] - a[0]):  # facing away
        return
    left, top = wp.ceil(wp.max(box[0], 0.0)), wp.ceil(wp.max(box[1], 0.0))
    last_column = wp.floor(wp.min(box[2], float(depth.shape[2] - 1))) - left
    last_row = wp.floor(wp.min(box[3], float(depth.shape[1] - 1))) - top
    if wp.min(last_column, last_row) < 0.0:  # between pixel centres, or off the picture
        return

    # Corners as homogeneous points, relative to the box so that small triangles keep their digits.
    xs = wp.cw_mul(xs - wp.vec3(left), zs)
    ys = wp.cw_mul(ys - wp.vec3(top), zs)
    # At pixel (x, y) the corners' weights are in proportion to per_x * x + per_y * y + at_row.
    per_x, per_y, at_row = wp.cross(zs, ys), wp.cross(xs, zs), wp.cross(ys, xs)
    if not wp.dot(at_row, zs) > 0.0:  # facing away, or not a number
        return
    # Neighbours round their shared edge differently; a hair of overlap leaves no cracks.
    at_origin = at_row + (wp.abs(per_x) + wp.abs(per_y)) * (
        1.0e-4 + 1.0e-6 * (last_column + last_row)
    )
    # Each edge either opens a row's span of pixels or closes it, where its weight crosses zero.
    crossing = wp.cw_div(wp.vec3(-1.0), per_x + wp.vec3(1.0e-20))
    opens, closes = wp.min(crossing, wp.vec3()), wp.max(crossing, wp.vec3())
    unclosed = (
        wp.vec3(wp.step(crossing[0]), wp.step(crossing[1]), wp.step(crossing[2])) * last_column
    )

    corners = wp.matrix_from_cols(
        _corner(surface.colors[face[0]], a),
        _corner(surface.colors[face[1]], b),
        _corner(surface.colors[face[2]], c),
    )
    value_per_x, total_per_x = corners * per_x, wp.dot(per_x, wp.vec3(1.0))
    opacities = wp.vec3()
    if surface.opacity.shape[0] > 0:
        opacities = wp.vec3(
            surface.opacity[face[0]], surface.opacity[face[1]], surface.opacity[face[2]]
        )
    has_decal = wp.dot(opacities, wp.vec3(1.0)) > 0.0

    row = float(0)
    while row <= last_row:
        at_row = at_origin + per_y * row
        value_at_row, total_at_row = corners * at_row, wp.dot(at_row, wp.vec3(1.0))
        column = wp.ceil(wp.max(_greatest(wp.cw_mul(at_row, opens)), 0.0))
        end = wp.min(_least(wp.cw_mul(at_row, closes) + unclosed), last_column)
        x, y = int(left + column), int(top + row)
        while column <= end:
            scale = 1.0 / (total_at_row + total_per_x * column)
            value = (value_at_row + value_per_x * column) * scale
            z = value[3]
            if z >= NEAR:
                if depth_only:
                    wp.atomic_min(depth, t, y, x, z)
                elif z <= wp.where(depth[t, y, x] > 0.0, depth[t, y, x], z):
                    color = wp.vec3(value[0], value[1], value[2])
                    if has_decal:
                        weights = (at_row + per_x * column) * scale
                        picture = wp.vec3()
                        if surface.uvs.shape[0] > 0:
                            uvs = wp.matrix_from_cols(
                                surface.uvs[f, 0], surface.uvs[f, 1], surface.uvs[f, 2]
                            )
                            picture = _sample(decal, t, uvs * weights)
                        else:
                            picture = wp.vec3(decal[t, y, x])
                        color = wp.lerp(color, picture, wp.dot(opacities, weights))
                    depth[t, y, x] = z
                    rgb[t, y, x] = wp.vec3ub(color + wp.vec3(0.5))
            column += 1.0
            x += 1
        row += 1.0


@wp.kernel
def draw(
    surface: Surface,
    screen: wp.array2d[wp.vec4],
    decal: wp.array3d[wp.vec3ub],
    threads: int,
    depth_only: bool,
    rgb: wp.array3d[wp.vec3ub],
    depth: wp.array3d[float],
) -> None:
    """Draw each triangle wherever `depth` is zero or no nearer.

    That test is safe for one thread to a frame. Where threads share a frame, a `depth_only` launch
    first settles the nearest depth with atomics, so that only the winners pass it.
    """
    t, f = wp.tid()
    while f < surface.faces.shape[0]:
        _draw_face(t, f, surface, screen, decal, depth_only, rgb, depth)
        f += threads
