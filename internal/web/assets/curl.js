// A command line that calls a model.
import { hasToken } from "./token.js";

const quote = (text) => (/^[\w./:@-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);
const elements = (shape) => shape.reduce((a, b) => a * b, 1);
const bytes = ({ datatype, shape }) => elements(shape) * ((datatype.match(/\d+/)?.[0] ?? 8) / 8);

// sized gives the inputs one row, and any other free size a length that a short text, or a small image, might have.
function sized(inputs) {
  const length = inputs.some((input) => input.shape.length > 3) ? 32 : 4;
  return inputs.map((input) => ({ ...input, shape: input.shape.map((size, axis) => (size >= 0 ? size : axis === 0 ? 1 : length)) }));
}

// filler is an element that any input takes. A mask of zeros would hide everything.
function filler({ name, datatype }) {
  const isMask = /mask/i.test(name);
  return datatype === "BOOL" ? isMask : Number(isMask);
}

export function curlLine({ name, input, inputs }) {
  const curl = (path) =>
    `curl ${quote(new URL(path, location.href).href)}${hasToken() ? ' -H "Authorization: Bearer $GAGGLE_SERVE_TOKEN"' : ""}`;
  if (input) return `${curl(`./${name}`)} --data-binary @image.jpg`;

  const infer = curl(`v2/models/${name}/infer`);
  const tensors = sized(inputs ?? []);
  const total = (size) => tensors.reduce((sum, t) => sum + size(t), 0);
  const request = (more) => `{"inputs": [\n  ${tensors.map((t) => JSON.stringify({ ...t, ...more(t) })).join(",\n  ")}]}`;
  if (total((t) => elements(t.shape)) <= 256) {
    return `${infer} -d ${quote(request((t) => ({ data: Array(elements(t.shape)).fill(filler(t)) })))}`;
  }

  // There are too many numbers to write out, so zeros follow the JSON as binary.
  const header = request((t) => ({ parameters: { binary_data_size: bytes(t) } }));
  return `{ printf %s ${quote(header)}; head -c ${total(bytes)} /dev/zero; } |\n` +
    `${infer} -H 'Inference-Header-Content-Length: ${new Blob([header]).size}' --data-binary @-`;
}
