// One trial in full, over the view of its search: why it ended, the end of its log, its settings and its command.
import { fill, html } from "../web/dom.js";
import { count, plural } from "../web/format.js";
import { badge, head, notice } from "../web/parts.js";
import { exact, facts, stateBadge } from "./parts.js";
import { choose, option } from "./selection.js";
import { frontColor, metricName } from "./trials.js";

const shellWord = (word) => (/^[\w./=:,+@-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

const copyable = (value) => html("span", { class: "copy" }, exact(value));

const section = (title, ...content) => html("section", {}, head(title), content);

function command(trial, search, isNight) {
  const line = (text) => html("pre", { class: "copy command" }, text);
  if (trial.command) return section("Command", line(trial.command.map(shellWord).join(" ")));
  // A search of a command has that as its key, which is all that an earlier Gaggle recorded of it.
  return trial.log && search.key && !isNight && section("The search's command", line(search.key));
}

// reasons says why a trial ended, without quoting the log that follows.
function reasons({ state, reason, retried, log }) {
  const brief = (text) => (log?.text ? text.split("; its last output")[0] : text);
  return [
    reason && (state === "failed" ? notice(brief(reason)) : html("p", { class: "soft" }, brief(reason))),
    retried && html("p", { class: "soft" }, `An earlier attempt failed: ${brief(retried)}`),
  ];
}

function details(trial, search, isNight) {
  const values = (object) => Object.entries(object ?? {}).map(([name, value]) => [name, copyable(value)]);
  const absent = search.settings.filter((name) => !Object.hasOwn(trial.config ?? {}, name));
  return [
    html("div", { class: "grid" },
      section("Settings",
        facts([...values(trial.config), ...absent.map((name) => [name, html("span", { class: "soft" }, "not used")])])),
      trial.score == null
        ? section("Results", html("p", { class: "soft" }, `No score after ${plural(trial.step, "step")}.`))
        : section(`Results at step ${count(trial.best_step)} of ${count(trial.step)}`,
          facts([[metricName(search), copyable(trial.score)], ...values(trial.numbers)]))),
    command(trial, search, isNight),
  ];
}

export class OpenedTrial {
  #title = html("div", { class: "title" });
  #reasons = html("div", { class: "stack" });
  #details = html("div", { class: "stack" });
  #logHead = html("div");
  #text = html("pre", { class: "log", tabindex: 0 });
  #log = html("section", {}, this.#logHead, this.#text);
  #close = html("button", { class: "button", "data-key": "close", onclick: () => this.element.close() }, "Close");
  element = html("dialog", {
    class: "card", "aria-label": "Trial", closedby: "any", onclose: () => option("trial") && choose({ trial: "" }),
  }, html("div", { class: "stack" },
    html("div", { class: "top" }, this.#title, this.#close), this.#reasons, this.#log, this.#details));

  update(search, isNight) {
    if (!option("trial")) return this.element.close();
    const trial = search.opened;
    fill(this.#title, html("h1", {}, `Trial ${option("trial")}`),
      trial && stateBadge(trial.state), trial?.front && badge("Front", frontColor));
    fill(this.#reasons, trial ? reasons(trial) : notice("This search has started no such trial."));
    fill(this.#details, trial && details(trial, search, isNight));
    const { scrollTop, clientHeight, scrollHeight } = this.#text;
    const following = !this.element.open || scrollTop + clientHeight >= scrollHeight - 4;
    if (!this.element.open) this.element.showModal();

    const log = trial?.log;
    this.#log.hidden = !log;
    if (!log) return;
    fill(this.#logHead,
      head(log.cut ? "The end of its log" : "Its log", html("span", { class: "soft copy path" }, log.file)),
      log.problem && notice(log.problem));
    this.#text.hidden = Boolean(log.problem);
    fill(this.#text, log.text || html("span", { class: "soft" }, "It has printed nothing."));
    if (following) this.#text.scrollTop = this.#text.scrollHeight;
  }
}
