-- A script for wrk. It sends the requests in a file in turn, over and over, and
-- prints what it counted. Each request in the file is followed by a zero byte.

---@type string[]
local requests = {}
---@type integer
local sent = 0

---@param args string[] the file, and the milliseconds that a client waits between requests
function init(args)
	local file = assert(io.open(args[1], "rb"))
	for request in file:read("*a"):gmatch("([^%z]+)%z") do
		table.insert(requests, request)
	end
	file:close()
	local pause = tonumber(args[2])
	if pause > 0 then
		delay = function()
			return pause
		end
	end
end

---@return string
function request()
	sent = sent + 1
	return requests[sent % #requests + 1]
end

---@param summary {requests: integer, duration: integer, errors: table<string, integer>}
---@param latency {percentile: fun(self: any, p: number): integer}
function done(summary, latency)
	local failed = 0
	for _, count in pairs(summary.errors) do
		failed = failed + count
	end
	local counts = '\n{"requests":%d,"failed":%d,"microseconds":%d,"p99_microseconds":%d}\n'
	io.stderr:write(counts:format(summary.requests, failed, summary.duration, latency:percentile(99)))
end
