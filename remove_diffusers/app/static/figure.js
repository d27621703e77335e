// Draws a motion from views.py as a figure that can be turned. Lengths are millimetres.
// Gradio runs the page's scripts once, as one function, with `element` in scope.

const COLOURS = { left: "#60a5fa", right: "#34d399", middle: "#e5e7eb", repaired: "#fb923c" };
const LIMBS = { leg: /knee|ankle|foot/, foot: /foot/, feet: /foot/, arm: /elbow|wrist/ };
const EYE_DISTANCE = 5000, VIEW_HEIGHT = 2500, TILE = 500, TILES = 4;
const DRAG_RADIANS = 0.01, KEY_PIXELS = 15;

const canvas = element.querySelector("canvas");
const pen = canvas.getContext("2d");
let motion = null, mended = [], yaw = 0, pitch = 0.2, drawn = "";

function loadFigure(newMotion, newMended) {
  [motion, mended, drawn] = [newMotion, newMended, ""];
  if (motion) yaw = Math.atan2(-motion.gaze[0], -motion.gaze[2]); // start at the video's own view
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

function write(text) {
  const size = 13 * devicePixelRatio;
  pen.font = `${size}px system-ui, sans-serif`;
  pen.fillStyle = COLOURS.middle;
  pen.fillText(text, size, size * 1.8);
}

function showFigure(time) {
  if (!motion) return;
  const frame = Math.min(Math.floor(time * motion.fps), motion.joints.length - 1);
  const size = [canvas.clientWidth, canvas.clientHeight].map((side) => side * devicePixelRatio);
  const wanted = String([frame, yaw, pitch, size]);
  if (wanted === drawn) return;
  drawn = wanted;
  [canvas.width, canvas.height] = size; // which also clears it
  const joints = motion.joints[frame], centre = [joints[0][0], 900, joints[0][2]];
  const repairs = mended.filter(({ start, end }) => start <= time && time < end);
  drawFloor(centre);
  if (motion.present[frame]) drawFigure(joints, centre, repairs);
  write(`Frame ${frame}. Drag to turn.`);
  canvas.dataset.frame = frame;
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
