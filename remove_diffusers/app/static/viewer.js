// Draws the motion from `views.skeleton` as a figure that can be turned. Lengths are millimetres.
// Gradio runs this once, with `element`, `props` and `watch` in scope.

const COLOURS = { left: "#60a5fa", right: "#34d399", middle: "#e5e7eb", repaired: "#fb923c" };
const LIMBS = { leg: /knee|ankle|foot/, foot: /foot/, arm: /elbow|wrist/ };
const EYE_DISTANCE = 5000, VIEW_HEIGHT = 2500, TILE = 500, TILES = 4;
const DRAG_RADIANS = 0.01, KEY_PIXELS = 15;

const canvas = element.querySelector("canvas");
const button = element.querySelector("button");
const slider = element.querySelector("input");
const pen = canvas.getContext("2d");
let motion = null, yaw = 0, pitch = 0.2, seconds = 0, playing = true, lastTick = 0, drawn = "";

function load() {
  motion = props.value ? JSON.parse(props.value) : null;
  if (motion) yaw = Math.atan2(-motion.gaze[0], -motion.gaze[2]); // start at the video's own view
  seconds = 0;
  drawn = "";
}

function turn(right, down) {
  yaw -= right * DRAG_RADIANS;
  pitch = Math.min(1.5, Math.max(0, pitch + down * DRAG_RADIANS));
}

// A point's place on the canvas, and the pixels that a millimetre takes there.
function project([x, y, z], centre) {
  const [dx, dy, dz] = [x - centre[0], y - centre[1], z - centre[2]];
  const across = dx * Math.cos(yaw) - dz * Math.sin(yaw);
  const level = dx * Math.sin(yaw) + dz * Math.cos(yaw);
  const up = dy * Math.cos(pitch) - level * Math.sin(pitch);
  const near = dy * Math.sin(pitch) + level * Math.cos(pitch);
  const scale = (canvas.height / VIEW_HEIGHT) * EYE_DISTANCE / (EYE_DISTANCE - near);
  return { x: canvas.width / 2 + across * scale, y: canvas.height / 2 - up * scale, scale };
}

function stroke(from, to, colour, thickness) {
  pen.strokeStyle = colour;
  pen.lineWidth = thickness * to.scale;
  pen.lineCap = "round";
  pen.beginPath();
  pen.moveTo(from.x, from.y);
  pen.lineTo(to.x, to.y);
  pen.stroke();
}

// The tiles stay put in the world, so a foot that slides can be seen to.
function drawFloor(centre) {
  const [x, , z] = centre.map((value) => Math.round(value / TILE) * TILE);
  const at = (i, j) => project([x + i * TILE, 0, z + j * TILE], centre);
  for (let line = -TILES; line <= TILES; line++) {
    stroke(at(line, -TILES), at(line, TILES), "#334155", 8);
    stroke(at(-TILES, line), at(TILES, line), "#334155", 8);
  }
}

// `part` is as in the report: "left arm", "right foot" or "legs". No bone stands for "body".
function isIn(part, joint) {
  const [limb, side = ""] = part.replace(/s$/, "").split(" ").reverse();
  return joint.startsWith(side) && LIMBS[limb]?.test(joint);
}

function drawFigure(joints, centre, repairs) {
  const points = joints.map((joint) => project(joint, centre));
  const bones = [...points.keys()].slice(1).sort((a, b) => points[a].scale - points[b].scale);
  for (const bone of bones) {
    const name = motion.names[bone], parent = motion.parents[bone];
    const repaired = repairs.some((repair) => isIn(repair.part, name));
    const colour = COLOURS[repaired ? "repaired" : name.split("_")[0]] ?? COLOURS.middle;
    stroke(points[parent], points[bone], colour, 55);
    if (name === "head") {
      const crown = joints[bone].map((value, axis) => 1.5 * value - 0.5 * joints[parent][axis]);
      stroke(points[bone], project(crown, centre), colour, 160);
    }
  }
}

function write(text, line, colour) {
  const size = 13 * devicePixelRatio;
  pen.font = `${size}px system-ui, sans-serif`;
  pen.fillStyle = colour;
  pen.fillText(text, size, size * (1.8 + 1.4 * line));
}

function draw(frame) {
  const joints = motion?.joints[frame];
  const centre = joints ? [joints[0][0], 900, joints[0][2]] : [0, 900, 0];
  drawFloor(centre);
  if (!joints) return write("The recovered motion appears here.", 0, COLOURS.middle);
  const time = frame / motion.fps;
  const repairs = motion.repairs.filter(({ start, end }) => start <= time && time < end);
  if (motion.present[frame]) drawFigure(joints, centre, repairs);
  write(`${time.toFixed(1)} s. Drag to turn.`, 0, COLOURS.middle);
  repairs.forEach(({ fault, part }, line) => write(`${fault}: ${part}`, line + 1, COLOURS.repaired));
}

function tick(now) {
  const length = motion?.joints.length ?? 1, fps = motion?.fps ?? 1;
  if (playing) seconds += (now - lastTick) / 1000;
  lastTick = now;
  const frame = Math.round(seconds * fps) % length;
  const size = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
  const wanted = String([frame, yaw, pitch, size, playing]);
  if (wanted !== drawn) {
    drawn = wanted;
    [canvas.width, canvas.height] = size; // which also clears it
    Object.assign(slider, { max: length - 1, value: frame });
    button.textContent = playing ? "Pause" : "Play";
    draw(frame);
  }
  requestAnimationFrame(tick);
}

let pointer = null;
canvas.onpointerdown = (event) => canvas.setPointerCapture((pointer = event).pointerId);
canvas.onpointermove = (event) => {
  if (!canvas.hasPointerCapture(event.pointerId)) return;
  turn(event.clientX - pointer.clientX, event.clientY - pointer.clientY);
  pointer = event;
};
canvas.onkeydown = (event) => {
  const step = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
  if (!(event.key in step)) return;
  event.preventDefault();
  turn(...step[event.key].map((sign) => sign * KEY_PIXELS));
};
button.onclick = () => (playing = !playing);
slider.oninput = () => {
  playing = false;
  seconds = slider.value / (motion?.fps ?? 1);
};

// The coarse video is the clock: when it loops or is moved, the other videos and the figure follow.
const clock = () => document.querySelector("#coarse video") ?? {};
document.addEventListener("loadeddata", () => (clock().currentTime = 0), { capture: true });
document.addEventListener("seeked", ({ target }) => {
  if (target !== clock()) return;
  for (const video of document.querySelectorAll("#videos video")) {
    if (video !== target) video.currentTime = target.currentTime;
  }
  if (playing) seconds = target.currentTime;
}, { capture: true });

watch("value", load);
load();
requestAnimationFrame(tick);
