// One clock for every video and the 3D figure. The first video keeps it, and the others follow.

const DRIFT = 0.08; // seconds by which a playing video may stray before it is moved

const find = (selector) => element.querySelector(selector);
const videos = () => [...element.querySelectorAll("video")];
let playing = true;

function seek(time) {
  for (const video of videos()) video.currentTime = time;
}

function setPlaying(wanted) {
  playing = wanted;
  find("#play").textContent = playing ? "Pause" : "Play";
}

function follow(video, time) {
  const running = playing && time < video.duration; // a shorter video holds its last frame
  const offset = Math.abs(video.currentTime - Math.min(time, video.duration));
  if (offset > (running ? DRIFT : 0.001) && !video.seeking) video.currentTime = time;
  if (!running) video.pause();
  else if (video.paused && !video.ended) video.play().catch(() => {});
}

function tick() {
  requestAnimationFrame(tick);
  const [first, ...others] = videos();
  if (!first?.duration) return;
  if (playing && first.ended) seek(0);
  if (playing === first.paused) playing ? first.play().catch(() => {}) : first.pause();
  const time = first.currentTime;
  for (const video of others.filter((each) => each.duration)) follow(video, time);
  const clock = `${time.toFixed(1)} / ${first.duration.toFixed(1)} s`;
  if (find("#clock").value !== clock) find("#clock").value = clock;
  Object.assign(find("#seek"), { max: first.duration, value: time });
  find("#marks").style.setProperty("--seconds", first.duration);
  showFigure(time);
}

find("#play").onclick = find("#panels").onclick = () => setPlaying(!playing);
find("#seek").oninput = ({ target }) => {
  setPlaying(false);
  seek(target.valueAsNumber);
};
requestAnimationFrame(tick);
