-- For wrk. Posts the file $BODY, with any $JSON_LENGTH as the length of its JSON, and prints the result as JSON.
local file = assert(io.open(os.getenv("BODY"), "rb"))
wrk.method, wrk.body = "POST", file:read("*a")
wrk.headers["Content-Type"] = "application/json"
if os.getenv("JSON_LENGTH") then
  wrk.headers["Content-Type"] = "application/octet-stream"
  wrk.headers["Inference-Header-Content-Length"] = os.getenv("JSON_LENGTH")
end

function done(summary, latency)
  local e = summary.errors
  print(string.format('{"requests": %d, "per_s": %f, "median_us": %d, "failed": %d}', summary.requests,
    summary.requests / summary.duration * 1e6, latency:percentile(50), e.connect + e.read + e.write + e.status + e.timeout))
end
