// Preloaded into Azurite, which saves its data only in its own signal handlers. This calls them when
// the parent writes to stdin or is gone, which covers SIGKILL, a closed terminal and Windows.
const parent = process.ppid;
let released = false;
const release = () => (released = true);

process.stdin.on("data", release).on("close", release).on("error", release).unref();

setInterval(() => {
  // A fork of the parent may hold stdin open after the parent has died, so the pid is watched too.
  // Azurite listens for SIGTERM once it has started, and only once.
  if (released || process.ppid !== parent) process.emit("SIGTERM");
}, 50).unref();
