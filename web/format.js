// Numbers as people read them.

export function number(value) {
    if (!Number.isFinite(value))
        return '–';
    const size = Math.abs(value);
    if (size >= 1e15 || (size < 1e-3 && size > 0))
        return Number(value.toPrecision(3)).toExponential();
    return size >= 100 ? Math.round(value).toLocaleString('en') : `${Number(value.toPrecision(3))}`;
}

export function percent(share) {
    return Number.isFinite(share) ? `${Number((100 * share).toFixed(1))}%` : '–';
}

export function duration(seconds) {
    if (!Number.isFinite(seconds))
        return '–';
    if (seconds < 120)
        return `${number(seconds)} s`;
    return seconds < 7200 ? `${number(seconds / 60)} min` : `${number(seconds / 3600)} h`;
}

export function gameResult(result) {
    return result === '0' ? 'A draw' : result ?? 'Unfinished';
}

export function words(name) {
    return name.replaceAll('_', ' ');
}
