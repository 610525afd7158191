// The server's page: it follows the status, and shows the model that the URL's fragment names.
import { onImage } from "./classify.js";
import { fill, html, mount } from "./dom.js";
import { ModelView } from "./model.js";
import { empty, swatch } from "./parts.js";
import { poll } from "./poll.js";
import { authorized, hasToken, tokenForm } from "./token.js";

const tabs = document.getElementById("models");
const main = document.getElementById("view");
const nothing = empty("No models yet", "Publish one to this server's registry, and it is served within a second.",
  html("code", {}, "gaggle tune --data sample --model-dir DIR"));
const link = (model) => `#${encodeURIComponent(model.name)}`;
let view;

function show(models) {
  const model = models.find((m) => link(m) === location.hash) ?? models[0];
  tabs.hidden = models.length < 2;
  fill(tabs, models.map((m) => html("a", { class: "button", href: link(m), "aria-current": m === model && "page", title: m.problem },
    swatch(m.problem || !m.version ? "c4" : "c2"), m.name)));
  if (view?.name !== model?.name) view = model && new ModelView(model.name);
  mount(main, view?.element ?? nothing);
  view?.update(model);
}

const refresh = poll(async () => {
  try {
    const status = await authorized("_/status");
    document.getElementById("dashboard").hidden = !status.dashboard;
    show(status.models ?? []);
  } catch (error) {
    if (error.status !== 401) throw error;
    [view, tabs.hidden] = [undefined, true];
    if (hasToken() || !main.querySelector("form")) mount(main, tokenForm(refresh));
    main.querySelector("input").focus();
    return "locked";
  }
});
addEventListener("hashchange", refresh);
onImage((file) => view?.classifier.send(file));
