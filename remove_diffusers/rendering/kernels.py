"""The rasteriser's Warp kernels: one source for the CPU and for CUDA.

Coverage and interpolation use homogeneous edge functions, so a triangle that crosses the near
plane needs no clipping, only a box that bounds its visible part.
"""

import warp as wp

wp.set_module_options({"enable_backward": False})

NEAR = 0.05  # metres
AMBIENT = 0.3


@wp.struct
class Paint:
    """A picture laid over the shaded surface. With no `opacity` nothing is laid."""

    opacity: wp.array[float]  # (V,)
    uvs: wp.array2d[wp.vec2]  # (F, 3); with none, each pixel reads its own place in `image`
    image: wp.array3d[wp.vec3ub]  # (T, H, W)


@wp.kernel
def sum_normals(
    vertices: wp.array2d[wp.vec3], faces: wp.array[wp.vec3i], normals: wp.array2d[wp.vec3]
) -> None:
    t, f = wp.tid()
    face = faces[f]
    origin = vertices[t, face[0]]
    normal = wp.cross(vertices[t, face[1]] - origin, vertices[t, face[2]] - origin)
    for corner in range(3):
        wp.atomic_add(normals, t, face[corner], normal)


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
    light = AMBIENT + (1.0 - AMBIENT) * wp.max(-wp.normalize(normals[t, v])[2], 0.0)
    screen[t, v] = wp.vec4(point[0] / z - 0.5, point[1] / z - 0.5, z, light)


@wp.func
def _visible_end(p: wp.vec4, q: wp.vec4) -> wp.vec2:
    """Where on screen the part of edge p-q that lies past the near plane ends, on p's side."""
    if p[2] >= NEAR:
        return wp.vec2(p[0], p[1])
    along = (NEAR - p[2]) / (q[2] - p[2])
    return wp.lerp(wp.vec2(p[0], p[1]) * p[2], wp.vec2(q[0], q[1]) * q[2], along) / NEAR


@wp.func
def _bounds(a: wp.vec4, b: wp.vec4, c: wp.vec4) -> wp.vec4:
    """The (left, top, right, bottom) of a triangle that crosses the near plane."""
    corners = wp.matrix_from_rows(a, b, c)
    low = wp.vec2(wp.inf)
    high = wp.vec2(-wp.inf)
    for i in range(3):
        for j in range(3):
            if corners[j, 2] >= NEAR:
                end = _visible_end(corners[i], corners[j])
                low = wp.min(low, end)
                high = wp.max(high, end)
    return wp.vec4(low[0], low[1], high[0], high[1])


@wp.func
def _sample(image: wp.array3d[wp.vec3ub], t: int, uv: wp.vec2) -> wp.vec3:
    """Bilinear lookup; (0, 0) is the picture's top left corner and (1, 1) its bottom right."""
    x = wp.clamp(uv[0] * float(image.shape[2]) - 0.5, 0.0, float(image.shape[2] - 1))
    y = wp.clamp(uv[1] * float(image.shape[1]) - 0.5, 0.0, float(image.shape[1] - 1))
    left, top = int(x), int(y)
    right, bottom = int(wp.ceil(x)), int(wp.ceil(y))
    upper = wp.lerp(wp.vec3(image[t, top, left]), wp.vec3(image[t, top, right]), wp.frac(x))
    lower = wp.lerp(wp.vec3(image[t, bottom, left]), wp.vec3(image[t, bottom, right]), wp.frac(x))
    return wp.lerp(upper, lower, wp.frac(y))


@wp.kernel
def draw(
    screen: wp.array2d[wp.vec4],
    faces: wp.array[wp.vec3i],
    colors: wp.array[wp.vec3],
    paint: Paint,
    depth_only: bool,
    rgb: wp.array3d[wp.vec3ub],
    depth: wp.array3d[float],
) -> None:
    """Draw one triangle wherever `depth` is zero or no nearer.

    That test is safe for one thread to a frame. Where threads share a frame, a `depth_only` launch
    first settles the nearest depth with atomics, so that only the winners pass it.
    """
    t, f = wp.tid()
    face = faces[f]
    a = screen[t, face[0]]
    b = screen[t, face[1]]
    c = screen[t, face[2]]
    low = wp.min(a, wp.min(b, c))
    high = wp.max(a, wp.max(b, c))
    box = wp.vec4(low[0], low[1], high[0], high[1])
    if low[2] < NEAR:
        box = _bounds(a, b, c)
    elif (b[0] - a[0]) * (c[1] - a[1]) >= (b[1] - a[1]) * (c[0] - a[0]):
        return
    left = wp.ceil(wp.max(box[0], 0.0))
    top = wp.ceil(wp.max(box[1], 0.0))
    last_column = wp.floor(wp.min(box[2], float(depth.shape[2] - 1))) - left
    last_row = wp.floor(wp.min(box[3], float(depth.shape[1] - 1))) - top
    if wp.min(last_column, last_row) < 0.0:
        return

    # Corners as homogeneous points, relative to the box so that small triangles keep their digits.
    zs = wp.vec3(a[2], b[2], c[2])
    xs = wp.cw_mul(wp.vec3(a[0], b[0], c[0]) - wp.vec3(left), zs)
    ys = wp.cw_mul(wp.vec3(a[1], b[1], c[1]) - wp.vec3(top), zs)
    volume = wp.dot(wp.cross(ys, zs), xs)
    if not (volume < 0.0 and volume > -wp.inf):  # facing away, or not finite
        return
    # At pixel (x, y) the corners' weights over depth are per_x * x + per_y * y + at_origin.
    per_x = wp.cross(ys, zs) / volume
    per_y = wp.cross(zs, xs) / volume
    at_origin = wp.cross(xs, ys) / volume
    # Neighbours round their shared edge differently; a hair of overlap leaves no cracks.
    overlap = (wp.abs(per_x) + wp.abs(per_y)) * (1.0e-4 + 1.0e-6 * (last_column + last_row))
    to_crossing = wp.vec3()
    for i in range(3):
        to_crossing[i] = -1.0 / wp.where(wp.abs(per_x[i]) < 1.0e-20, 1.0e-20, per_x[i])

    shades = wp.matrix_from_cols(
        colors[face[0]] * a[3], colors[face[1]] * b[3], colors[face[2]] * c[3]
    )
    opacities = wp.vec3()
    if paint.opacity.shape[0] > 0:
        opacities = wp.vec3(paint.opacity[face[0]], paint.opacity[face[1]], paint.opacity[face[2]])
    painted = wp.max(opacities) > 0.0

    for row in range(int(last_row) + 1):
        y = int(top) + row
        at_row = at_origin + per_y * float(row)
        crossings = wp.cw_mul(at_row + overlap, to_crossing)
        first = 0.0
        last = last_column
        for i in range(3):
            first = wp.max(first, wp.where(to_crossing[i] < 0.0, crossings[i], 0.0))
            last = wp.min(last, wp.where(to_crossing[i] < 0.0, last_column, crossings[i]))
        if first > last:
            continue
        for column in range(int(wp.ceil(first)), int(last) + 1):
            x = int(left) + column
            weights = wp.max(at_row + per_x * float(column), wp.vec3())
            z = 1.0 / (weights[0] + weights[1] + weights[2])
            weights *= z
            z = wp.dot(weights, zs)
            if not z >= NEAR:
                continue
            if depth_only:
                wp.atomic_min(depth, t, y, x, z)
                continue
            nearest = depth[t, y, x]
            if nearest > 0.0 and nearest < z:
                continue
            color = shades * weights
            if painted:
                picture = wp.vec3()
                if paint.uvs.shape[0] > 0:
                    uv = (
                        paint.uvs[f, 0] * weights[0]
                        + paint.uvs[f, 1] * weights[1]
                        + paint.uvs[f, 2] * weights[2]
                    )
                    picture = _sample(paint.image, t, uv)
                else:
                    picture = wp.vec3(paint.image[t, y, x])
                color = wp.lerp(color, picture, wp.dot(opacities, weights))
            depth[t, y, x] = z
            rgb[t, y, x] = wp.vec3ub(color + wp.vec3(0.5))
