// Asks the server for this browser's visit, and shows it. All text is set as text, never as HTML.

const POLL_MILLISECONDS = 400;

let chosen = null, newest = null; // results, by number
const seen = {};

function make(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// Whether `value` differs from the last one given under `name`.
function changed(name, value) {
  const before = seen[name];
  seen[name] = JSON.stringify(value);
  return seen[name] !== before;
}

async function ask(path, method = "GET") {
  const options = { headers: { "X-Visitor": visitorKey() }, signal: AbortSignal.timeout(10000) };
  const response = await fetch(`visit/${path}`, { method, cache: "no-store", ...options });
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

function showStatus(status) {
  if (!changed("status", status)) return;
  const { text, kind, share = 0, waiting = [], error = "" } = status;
  find("#status").className = kind;
  find("#now").textContent = text;
  find("#waiting").textContent = waiting.length ? `Next: ${waiting.join("; ")}.` : "";
  find("#failure").textContent = error;
  find("progress").value = share;
}

function showPeople({ people, person }) {
  const place = document.querySelector("#people");
  if (!place || !changed("people", [people, person])) return;
  if (!people) return place.replaceChildren();
  const choice = (number, text) => make("button", {
    ariaLabel: number === null ? text : `Person ${number}`,
    ariaPressed: String(number === person),
    onclick: () => tell(number === null ? "person" : `person?number=${number}`),
  }, text);
  const frame = make("div", {}, make("img", { src: people.picture, alt: "The clip's people" }));
  const below = make("p", {}, choice(null, "Everyone"));
  people.places.forEach(([x, y], number) => {
    if (people.absent.includes(number)) {
      return below.append(choice(number, `${number}, in other frames`));
    }
    const button = frame.appendChild(choice(number, String(number)));
    Object.assign(button.style, { left: `${100 * x}%`, top: `${100 * y}%` });
  });
  place.replaceChildren(frame, below);
}

function showPanels(panels, running) {
  if (changed("panels", [chosen, panels.map(({ name }) => name)])) {
    find("#panels").replaceChildren(...panels.map(({ name, label }) =>
      make("figure", { id: name }, make("figcaption", {}, label), make("p", {}))));
  }
  for (const { name, url } of panels) {
    const gap = find(`#${name} p`); // a video that is already playing is left alone
    if (gap && url) gap.replaceWith(make("video", { src: url, muted: true, playsInline: true }));
    else if (gap) gap.textContent = running ? "On its way" : "Not made";
  }
}

function showFaults(faults) {
  find("#repairs").hidden = !faults;
  const { rows = [], notes = [] } = faults || {};
  const button = ({ start, end, sentence, verdict }, ...children) => make("button", {
    className: verdict ? "left" : "mended",
    title: sentence,
    onclick() {
      setPlaying(false);
      seek((start + end) / 2);
      find("#panels").scrollIntoView({ block: "nearest" });
    },
  }, ...children);
  find("#marks").replaceChildren(...rows.map((row) => {
    const mark = button(row);
    mark.style.left = `calc(100% * ${row.start} / var(--seconds))`;
    mark.style.width = `calc(100% * ${row.end - row.start} / var(--seconds))`;
    return mark;
  }));
  find("#sentences").replaceChildren(
    ...notes.map((note) => make("p", {}, note)),
    ...rows.map((row) => button(row, row.sentence, make("small", {}, row.verdict))),
  );
}

async function showResults(results) {
  // A new result takes the page only once it has something to download.
  const latest = results.findLast(({ parts }) => parts.includes("download")) ?? results.at(-1);
  const arrived = latest?.number !== newest, reloaded = newest === null;
  if (arrived || !results.some(({ number }) => number === chosen)) chosen = latest?.number;
  newest = latest?.number;
  find("#empty").hidden = Boolean(latest);
  find("#result").hidden = !latest;
  if (!latest) return;

  if (changed("history", [chosen, results.map(({ title }) => title)])) {
    find("#history").hidden = results.length < 2;
    find("#history").replaceChildren(...results.map(({ number, title }, index) =>
      new Option(`${index + 1}. ${title}`, number, false, number === chosen)));
  }
  const summary = results.find(({ number }) => number === chosen);
  if (JSON.stringify(summary) === seen.summary) return;
  const { panels, download, motion, faults } = await ask(`results/${chosen}`);
  seen.summary = JSON.stringify(summary);
  find("#title").textContent = summary.title;
  const link = { href: download.url, download: download.name, textContent: download.label };
  Object.assign(find("#download"), { hidden: !download }, download && link);
  showPanels(panels, summary.running);
  showFaults(faults);
  find("#viewer").hidden = !motion;
  const own = ({ person, verdict }) => person === faults.subject && !verdict;
  loadFigure(motion, faults ? faults.rows.filter(own) : []);
  if (arrived && !reloaded) find("#result").scrollIntoView({ block: "start" });
}

function showOffline() {
  showStatus({ text: "No connection to the server. Trying again; its work goes on.", kind: "error" });
  seen.summary = seen.panels = undefined; // videos that were loading start afresh
}

function tell(path) {
  ask(path, "POST").catch(showOffline);
}

async function poll() {
  try {
    const state = await ask("state");
    showPeople(state);
    await showResults(state.results);
    showStatus(state.status);
  } catch (error) {
    console.warn(error);
    showOffline();
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

find("#cancel").onclick = () => tell("cancel");
find("#history").onchange = ({ target }) => (chosen = Number(target.value));
poll();
