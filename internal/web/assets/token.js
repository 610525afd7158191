// The bearer token, which lasts as long as the tab.
import { html, mount } from "./dom.js";
import { empty, notice } from "./parts.js";
import { request } from "./poll.js";

const key = `gaggle token ${location.pathname}`;

export const hasToken = () => sessionStorage.getItem(key) !== null;

export function authorized(url, options) {
  const token = sessionStorage.getItem(key);
  return request(url, { ...options, headers: token ? { Authorization: `Bearer ${token}` } : {} });
}

// tokenForm forgets any token that was refused, asks for another, and then calls done.
function tokenForm(done) {
  const refused = hasToken();
  sessionStorage.removeItem(key);
  const refusal = refused && notice("The server refused that token.");
  const input = html("input", {
    class: "field", type: "password", required: true, autocomplete: "off", "aria-label": "Token", placeholder: "Token",
    pattern: "[ -~]+", title: "Printable ASCII characters", oninput: () => refusal && refusal.remove(),
  });
  const onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem(key, input.value.trim());
    done();
  };
  return empty("This server needs a token", "Enter the one that it was started with. It is kept until you close this tab.",
    html("form", { class: "token", onsubmit }, input, html("button", { class: "button" }, "Unlock")), refusal);
}

// askForToken puts the form in a node, unless it is there and may be half filled in.
export function askForToken(node, done) {
  if (hasToken() || !node.querySelector("form")) mount(node, tokenForm(done));
  node.querySelector("input").focus();
}
