// Keeps a page up to date, and says in its header whether that is working.

const interval = 1000;
const patience = 30_000;

// request returns a reply's JSON. A refusal is thrown as an Error that has the status.
export async function request(url, options) {
  const reply = await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(patience), ...options })
    .catch(() => { throw Object.assign(new Error("The server cannot be reached"), { status: 0 }); });
  if (reply.ok) return reply.json();
  const body = await reply.json().catch(() => null);
  throw Object.assign(new Error(body?.error ?? `The server answered ${reply.status}`), { status: reply.status });
}

function report(state, text, problem) {
  const offline = document.getElementById("offline");
  offline.hidden = !problem;
  if (problem && offline.textContent !== problem) offline.textContent = problem;
  if (document.body.dataset.connection === state) return;
  document.body.dataset.connection = state;
  document.getElementById("connection").textContent = text;
}

// poll calls update every second while the page is visible, one call at a time. Update may return "again" to be
// called at once, or "locked" to be left until the function that poll returns asks for a call.
export function poll(update) {
  let timer, running, wanted;
  async function run() {
    clearTimeout(timer);
    wanted = running;
    if (running || document.hidden) return;
    running = true;
    let next;
    try {
      next = await update();
      if (next === "locked") report("locked", "Locked");
      else report("live", "Live");
    } catch (error) {
      if (error.status === undefined) console.error(error);
      report("lost", "Disconnected", `${error.message}. This page keeps trying, and what it shows may be out of date.`);
    }
    running = false;
    if (wanted || next !== "locked") timer = setTimeout(run, wanted || next === "again" ? 0 : interval);
  }
  document.addEventListener("visibilitychange", run);
  timer = setTimeout(run);
  return run;
}
