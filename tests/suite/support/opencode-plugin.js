// A plugin for opencode that gives each of its HTTP requests a new connection.
//
// opencode passes every ACP message on to a server in its own process, which closes a connection after 6 idle seconds.
// On a busy machine a request can go out on one that is just closing. If it held an approval, the turn then hangs.
const pooledFetch = globalThis.fetch;
globalThis.fetch = (request, options) => pooledFetch(request, { ...options, keepalive: false });

export default async () => ({});
