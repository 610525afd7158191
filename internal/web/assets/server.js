// The server's page: it follows the status, and shows the model that the URL's fragment names.
import { onImage } from "./classify.js";
import { fill, html, mount } from "./dom.js";
import { ModelView } from "./model.js";
import { empty, notice, swatch } from "./parts.js";
import { poll } from "./poll.js";
import { askForToken, authorized } from "./token.js";

const tabs = document.getElementById("models");
const main = document.getElementById("view");
const link = (model) => `#${encodeURIComponent(model.name)}`;
const healthy = (model) => model.version && !model.problem && !model.answers?.verdict?.drifted;
let view;

// absence says why there is no model to show.
function absence({ models, problem }) {
  if (problem) return empty("The registry cannot be read", "Its models are served within a second of its return.", notice(problem));
  if (models.length > 0) return empty(`No model is named ${location.hash.slice(1)}`, "Choose one of those above.");
  return empty("No models yet", "Publish one to this server's registry, and it is served within a second.",
    html("code", {}, "gaggle tune --data sample --model-dir DIR"));
}

function show(status) {
  const { models } = status;
  if (!location.hash && models.length > 0) history.replaceState(null, "", link(models[0]));
  const model = models.find((m) => link(m) === location.hash);
  tabs.hidden = models.length < (model ? 2 : 1);
  fill(tabs, models.map((m) => html("a", { class: "button", href: link(m), "aria-current": m === model && "page", title: m.problem },
    swatch(healthy(m) ? "c2" : "c4"), m.name)));
  if (view?.name !== model?.name) view = model && new ModelView(model.name);
  if (!view) return fill(main, absence(status));
  mount(main, view.element);
  view.update(model, status.strays ?? {});
}

const refresh = poll(async () => {
  try {
    const status = await authorized("_/status");
    document.getElementById("dashboard").hidden = !status.dashboard;
    show(status);
  } catch (error) {
    if (error.status !== 401) throw error;
    [view, tabs.hidden] = [undefined, true];
    askForToken(main, refresh);
    return "locked";
  }
});
addEventListener("hashchange", refresh);
onImage((file) => view?.classifier.send(file));
