// Line charts, with a tip under the pointer.
import {html, show, svg} from './dom.js';
import {duration, number} from './format.js';

const LEFT = 52, RIGHT = 12;
const inspectors = new WeakMap();
let pointer = null;

// A line's points, from curves of the server. A missing value is no point.
export function pointsOf(xs, curve) {
    const all =
        (curve?.mean ??
         []).map((y, i) => ({x: xs?.mean[i], y, low: curve.low?.[i], high: curve.high?.[i]}));
    return all.filter(point => Number.isFinite(point.x) && Number.isFinite(point.y));
}

// A mean over both sides, so that the curve does not lag.
function smoothed(points) {
    const reach = Math.floor(points.length / 30) + (points.length > 15 ? 1 : 0);
    return points.map((point, i) => {
        const near = points.slice(Math.max(0, i - reach), i + reach + 1);
        return {x: point.x, y: near.reduce((sum, other) => sum + other.y, 0) / near.length};
    });
}

function extent(values) {
    const low = values.reduce((a, b) => Math.min(a, b)),
          high = values.reduce((a, b) => Math.max(a, b));
    const margin = high - low > 1e-6 * Math.abs(high) ? 0 : Math.abs(high) / 10 || 1;
    return [low - margin, high + margin];
}

// Round values, of which about `count` span the range.
function ticks([low, high], count, least = 0) {
    const rough = (high - low) / count, power = 10 ** Math.floor(Math.log10(rough));
    const gap =
        Math.max(least, power * [1, 2, 5, 10].find(factor => power * factor >= rough * 0.999));
    const first = Math.ceil(low / gap - 1e-9);
    return Array.from({length: Math.floor(high / gap + 1e-9) - first + 1},
                      (_, i) => (first + i) * gap);
}

function ticksOfTime([low, high], count) {
    const unit = high >= 14400 ? 3600 : high >= 300 ? 60 : 1;
    return ticks([low / unit, high / unit], count).map(value => value * unit);
}

// With as many digits as tell it from its neighbours.
function tickText(value, all) {
    const gap = all.length > 1 ? all[1] - all[0] : 0, size = Math.abs(value);
    if (size >= 1e4 && size < 1e15 && gap >= size / 100)
        return value.toLocaleString('en', {notation: 'compact', maximumSignificantDigits: 3});
    return gap > 0 && gap < size / 100 ? `${Number(value.toPrecision(6))}` : number(value);
}

function trace(points, place, key = 'y') {
    return points.map(point => `${place.x(point.x).toFixed(1)},${place.y(point[key]).toFixed(1)}`)
        .join(' ');
}

// Each value holds for the time that leads up to it.
function drawArea(points, place) {
    const corners = points.flatMap((point, i) => [{x: points[i - 1]?.x ?? 0, y: point.y}, point]);
    return svg('polygon', {
        class: 'area',
        points: trace([{x: 0, y: 0}, ...corners, {x: points.at(-1).x, y: 0}], place)
    });
}

function drawLine({points, color, area, dots}, place, smooth) {
    if (area)
        return svg('g', {class: color}, drawArea(points, place));
    const banded = points.filter(point => Number.isFinite(point.low));
    const soften = smooth && !dots;
    return svg(
        'g', {class: color},
        banded.length > 0 && svg('polygon', {
            class: 'band',
            points: `${trace(banded, place, 'low')} ${trace(banded.reverse(), place, 'high')}`
        }),
        soften && svg('polyline', {class: 'raw', points: trace(points, place)}),
        svg('polyline', {class: 'line', points: trace(soften ? smoothed(points) : points, place)}),
        points.length < (dots ? 60 : 3) &&
            points.map(point => svg('circle', {cx: place.x(point.x), cy: place.y(point.y), r: 3})));
}

function drawAxes(place, xs, ys, {width, height, format, time, lane, bare}) {
    const yTicks = lane ? [ys[1]] : ticks(ys, 4), xCount = width / 90;
    const xTicks = time ? ticksOfTime(xs, xCount) : ticks(xs, xCount, 1);
    return [
        yTicks.map(y => [svg('line', {x1: LEFT, x2: width - RIGHT, y1: place.y(y), y2: place.y(y)}),
                         svg('text', {class: 'y', x: LEFT - 6, y: place.y(y) + (lane ? 9 : 4)},
                             format ? format(y) : tickText(y, yTicks))]),
        lane && svg('line',
                    {class: 'floor', x1: LEFT, x2: width - RIGHT, y1: place.y(0), y2: place.y(0)}),
        !bare && xTicks.map(x => svg('text', {class: 'x', x: place.x(x), y: height - 4},
                                     time ? duration(x) : tickText(x, xTicks))),
    ];
}

function describeAt(x, lines, {format = number, time, xName}) {
    return lines.map(line => {
        const near = line.points.reduce((a, b) => Math.abs(b.x - x) < Math.abs(a.x - x) ? b : a);
        return html('div', {class: line.color}, html('b', {class: 'swatch'}, format(near.y)),
                    ` ${line.label} `,
                    html('small', {}, time ? duration(near.x) : `${xName} ${number(near.x)}`));
    });
}

// Lines are {points, color, label, dots, area}. Of the options, `xs` and `ys` are values that the
// axes must cover, a `lane` is a low strip, and a `bare` one has no scale below it. Null if there
// is nothing to draw.
export function plot(allLines, given) {
    const options = {width: 400, height: 170, xName: 'step', ...given};
    const lines = allLines.filter(line => line.points.length > 0),
          points = lines.flatMap(line => line.points);
    if (points.length === 0)
        return null;
    const xs = extent([...points.map(p => p.x), ...options.xs ?? []]);
    const ys = extent([...points.flatMap(p => [p.low ?? p.y, p.high ?? p.y]), ...options.ys ?? []]);
    const across = options.width - LEFT - RIGHT, floor = options.height - (options.bare ? 1 : 20);
    const place = {
        x: x => LEFT + (x - xs[0]) / (xs[1] - xs[0]) * across,
        y: y => floor - (y - ys[0]) / (ys[1] - ys[0]) * (floor - 8)
    };
    const picture = svg('svg', {
        class: 'plot',
        viewBox: `0 0 ${options.width} ${options.height}`,
        role: 'img',
        'aria-label': options.title
    },
                        drawAxes(place, xs, ys, options),
                        lines.map(line => drawLine(line, place, options.smooth)));
    inspectors.set(picture, share => describeAt(xs[0] + (share * options.width - LEFT) / across *
                                                            (xs[1] - xs[0]),
                                                lines, options));
    return picture;
}

// A plot under its `title` and `hint`.
export function chart(lines, options) {
    const picture = plot(lines, options);
    const legend = options.legend &&
                   lines.map(line => html('span', {class: `swatch ${line.color}`}, line.label));
    return picture && html('figure', {'data-title': options.title},
                           html('figcaption', {}, html('b', {}, options.title),
                                html('small', {}, options.hint, legend)),
                           picture);
}

// Call it too after charts were replaced.
export function updateTip() {
    const tip = document.getElementById('tip');
    const picture = pointer && document.elementFromPoint(pointer.x, pointer.y)?.closest('.plot');
    tip.hidden = !picture;
    if (!picture)
        return;
    const box = picture.getBoundingClientRect();
    show(tip, inspectors.get(picture)((pointer.x - box.left) / box.width));
    tip.style.left =
        `${Math.max(0, Math.min(pointer.x + 14, innerWidth - tip.offsetWidth - 24))}px`;
    tip.style.top = `${Math.min(pointer.y + 14, innerHeight - tip.offsetHeight)}px`;
}

addEventListener('pointermove', event => {
    pointer = {x: event.clientX, y: event.clientY};
    updateTip();
});
addEventListener('scroll', updateTip);
