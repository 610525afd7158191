// Sends an image to a model, and shows its top classes, or else the start of each output.
import { fill, html } from "./dom.js";
import { number, percent } from "./format.js";
import { head, notice } from "./parts.js";
import { authorized } from "./token.js";

function guess({ class: index, label, probability }) {
  const bar = html("span");
  bar.style.width = `${100 * probability}%`;
  const name = label || `Class ${index}`;
  return html("div", { class: "guess" },
    html("span", { class: "label", title: name }, name), html("span", {}, percent(probability)), html("div", { class: "bar" }, bar));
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
  element = html("section", { class: "card classify" }, head("Try an image", this.#note), html("div", { class: "body" }, this.#drop, this.#answer));

  constructor(name) {
    this.#name = name;
  }

  async send(file) {
    if (!file || this.element.hidden) return;
    this.#latest = file;
    this.#preview(file);
    fill(this.#note, "Waiting…");
    let answer, note;
    try {
      const reply = await authorized(`./${encodeURIComponent(this.#name)}?top=5`, { method: "POST", body: file });
      answer = reply.top ? reply.top[0].map(guess) : Object.entries(reply.outputs).map(glimpse);
      note = `Answered by version ${reply.version}`;
    } catch (error) {
      answer = notice(error.message);
    }
    if (file !== this.#latest) return;
    fill(this.#answer, answer);
    fill(this.#note, note);
  }

  #preview(file) {
    this.#drop.querySelector("img")?.remove();
    const image = html("img", { alt: file.name, src: URL.createObjectURL(file) });
    image.decode().then(() => {
      image.classList.toggle("tiny", image.naturalWidth < 100);
      if (file === this.#latest) this.#drop.append(image);
    }, () => { /* The server says what is wrong with a file, and may read one that the browser cannot. */ })
      .finally(() => URL.revokeObjectURL(image.src));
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
