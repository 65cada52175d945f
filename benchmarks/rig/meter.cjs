// Loaded into Azurite. It counts every system's requests alike, and can delay them, with no proxy to slow the run.
const http = require("node:http");

const emit = http.Server.prototype.emit;
const counts = { requests: 0, queue: 0, polls: 0, messages: 0 };
let delay = 0;

http.Server.prototype.emit = function (event, request, response) {
  if (event !== "request") return emit.apply(this, arguments);
  if (request.url.startsWith("/meter")) {
    delay = Number(request.url.split("?delay=")[1] ?? delay);
    response.end(JSON.stringify(counts));
  } else {
    counts.requests += 1;
    if (request.url.includes("/messages")) {
      counts.queue += 1;
      if (request.method === "GET") counts.polls += 1;
      if (request.method === "POST") counts.messages += 1;
    }
    if (delay) setTimeout(() => emit.call(this, event, request, response), delay);
    else emit.call(this, event, request, response);
  }
  return true;
};
