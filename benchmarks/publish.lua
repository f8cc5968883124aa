-- For wrk: posts numbered bodies, made from a file of formats that each hold one %d.
local formats, sent = {}, 0

function init(args)
  wrk.method = "POST"
  for line in io.lines(args[1]) do formats[#formats + 1] = line end
end

function request()
  sent = sent + 1
  return wrk.format(nil, nil, nil, formats[sent % #formats + 1]:format(sent))
end

function done(summary)
  local e = summary.errors
  local failed = e.connect + e.read + e.write + e.status + e.timeout
  print(summary.requests, failed, summary.duration)
end
