-- A script for wrk, which posts one body again and again, and prints the result as a line of JSON.
--
--   $BODY         the file to post
--   $JSON_LENGTH  if the body is a binary tensor, the length of the JSON before it
--   $LABEL        if set, it is copied to the result
local file = assert(io.open(os.getenv("BODY"), "rb"))
wrk.method = "POST"
wrk.body = file:read("*a")
wrk.headers["Content-Type"] = "application/json"
if os.getenv("JSON_LENGTH") then
  wrk.headers["Content-Type"] = "application/octet-stream"
  wrk.headers["Inference-Header-Content-Length"] = os.getenv("JSON_LENGTH")
end

function done(summary, latency)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  local per_s = summary.requests / summary.duration * 1e6
  print(string.format(
    '{"label": "%s", "requests": %d, "answered": %d, "per_s": %f, "median_us": %d, "p99_us": %d, "failed": %d}',
    os.getenv("LABEL") or "", summary.requests, summary.requests - errors.status, per_s,
    latency:percentile(50), latency:percentile(99), failed))
end
