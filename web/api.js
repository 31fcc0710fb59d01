// Asks the server.

export const FATES = ['trained', 'waiting', 'no_signal', 'stale', 'failed'];

export class Refusal extends Error {
    constructor(status, message) {
        super(message);
        this.status = status;
    }
}

export function keepToken(token) {
    sessionStorage.setItem('token', token.replace(/[^!-~]/g, ''));
}

export async function get(route, query = {}) {
    const token = sessionStorage.getItem('token');
    const headers = token ? {Authorization: `Bearer ${token}`} : {};
    const reply = await fetch(`api/${route}?${new URLSearchParams(query)}`, {headers});
    const body = await reply.json();
    if (!reply.ok)
        throw new Refusal(reply.status, body.error);
    return body;
}

const known = new Map();

// A run's "metrics" or "timeline", with `curves` as a Map by name. It is sent only if it has
// changed.
export async function series(route, run) {
    const key = `${route} ${run.index} ${run.name}`, last = known.get(key);
    const found = await get(route, {run: run.index, known: last?.edition ?? ''});
    found.curves = found.curves ? new Map(found.curves.map(c => [c.name, c])) : last.curves;
    known.set(key, found);
    return found;
}
