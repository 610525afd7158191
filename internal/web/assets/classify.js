// Sends an image to a model, and shows its top classes, or else the start of each output.
import { fill, html } from "./dom.js";
import { number, percent } from "./format.js";
import { bar, head, notice } from "./parts.js";
import { authorized } from "./token.js";

function guess({ class: index, label, probability }) {
  return html("div", { class: "guess" },
    html("span", { class: "label" }, label || `Class ${index}`), html("span", {}, percent(probability)), bar(probability));
}

const pngFile = (base64) => new Blob([Uint8Array.from(atob(base64), (c) => c.charCodeAt(0))], { type: "image/png" });

function picture(file, alt) {
  const onload = () => {
    image.classList.toggle("tiny", image.naturalWidth < 100);
    URL.revokeObjectURL(image.src);
  };
  const image = html("img", { alt, src: URL.createObjectURL(file), onload });
  return image;
}

// glimpse shows the shape and the first elements of an output, which is nested lists.
function glimpse([name, value]) {
  const shape = [];
  for (let list = value; Array.isArray(list); list = list[0]) shape.push(list.length);
  const elements = [value].flat(Infinity);
  const first = elements.slice(0, 4).map((x) => (typeof x === "number" ? number(x, 3) : String(x)));
  return html("div", { class: "glimpse" },
    html("div", {}, html("b", {}, name), " ", html("span", { class: "soft" }, shape.join(" × "))),
    html("div", {}, first.join(", "), elements.length > first.length ? ", …" : ""));
}

export class Classifier {
  #name;
  #latest;
  #passing; // if the answer is a failure of the server, and not of the file: when it may go, once the server is back
  #samplesPath;
  #samples = html("div", { class: "samples" });
  #input = html("input", {
    type: "file", accept: "image/*", "aria-label": "Choose an image",
    onchange: () => {
      this.send(this.#input.files[0]);
      this.#input.value = ""; // so that the same file can be chosen again
    },
  });
  #drop = html("label", { class: "drop" }, html("b", {}, "Drop an image here"), html("span", { class: "soft" }, "or paste one, or browse"), this.#input);
  #answer = html("div", { class: "answer", "aria-live": "polite" });
  #note = html("span", { class: "legend" });
  element = html("section", { class: "card classify" }, head("Try an image", this.#note),
    html("div", { class: "body" }, this.#drop, this.#answer), this.#samples);

  constructor(name) {
    this.#name = name;
  }

  // update follows the model's status, which has just been fetched.
  update(model) {
    this.element.hidden = Boolean(model.version) && !model.input;
    if (this.#passing && model.version && Date.now() > this.#passing) {
      this.#passing = null;
      fill(this.#answer);
    }
    if (model.samples !== this.#samplesPath) this.#showSamples(model.samples);
  }

  async #showSamples(path) {
    this.#samplesPath = path;
    let samples = [];
    try {
      if (path) samples = await authorized(path);
    } catch {
      this.#samplesPath = null; // so that the next update asks again
    }
    fill(this.#samples, samples.map(({ label, png }) => {
      const file = pngFile(png);
      return html("button", { title: label, onclick: () => this.send(file) }, picture(file, label));
    }));
  }

  async send(file) {
    if (!file || this.element.hidden) return;
    [this.#latest, this.#passing] = [file, null];
    fill(this.#note, "Waiting…");
    let reply, problem;
    try {
      reply = await authorized(`_/try/${this.#name}?top=5`, { method: "POST", body: file });
    } catch (error) {
      problem = error;
    }
    if (file !== this.#latest) return;
    this.#drop.querySelector("img")?.remove();
    if (problem) {
      if (!(problem.status >= 400 && problem.status < 500)) this.#passing = Date.now() + 2000;
      fill(this.#answer, notice(problem.message));
      return fill(this.#note);
    }
    if (reply.preview) this.#drop.append(picture(pngFile(reply.preview), "The image as the model saw it"));
    fill(this.#answer, reply.top ? reply.top[0].map(guess) : Object.entries(reply.outputs).map(glimpse));
    fill(this.#note, `As version ${reply.version} saw it`);
  }
}

// onImage calls take with a file that is dropped or pasted anywhere on the page.
export function onImage(take) {
  const dragging = (on) => document.body.classList.toggle("dragging", on);
  addEventListener("dragover", (event) => {
    event.preventDefault();
    dragging(true);
  });
  addEventListener("dragleave", () => dragging(false));
  addEventListener("drop", (event) => {
    event.preventDefault();
    dragging(false);
    take(event.dataTransfer.files[0]);
  });
  addEventListener("paste", (event) => take(event.clipboardData.files[0]));
}
