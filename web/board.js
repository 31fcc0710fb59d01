// A game of Go, replayed on a board.
import {html, note, show, svg} from './dom.js';
import {gameResult, words} from './format.js';

const COLUMNS = 'ABCDEFGHJKLMNOPQRST', MOVE_MS = 400;

function grid(size) {
    return Array.from({length: size},
                      (_, i) => [svg('line', {x1: 1, x2: size, y1: i + 1, y2: i + 1}),
                                 svg('line', {y1: 1, y2: size, x1: i + 1, x2: i + 1}),
                                 svg('text', {x: i + 1, y: size + 0.85}, COLUMNS[i]),
                                 svg('text', {x: 0.28, y: size - i + 0.1}, i + 1),
    ]);
}

// Point 0 is A1, at the lower left.
function stones(size, {stones: letters, point: last}) {
    const centre = point => ({cx: point % size + 1, cy: size - Math.floor(point / size)});
    return [
        [...letters].map(
            (letter, point) =>
                letter !== '.' &&
                svg('circle',
                    {...centre(point), r: 0.47, class: letter === 'B' ? 'black' : 'white'})),
        last < size * size && svg('circle', {...centre(last), r: 0.15, class: 'last'}),
    ];
}

export function replay(episode) {
    const {size, komi, positions} = episode.game, end = positions.length - 1;
    const layer = svg('g'), caption = html('p', {id: 'move'});
    const slider = html('input', {
        type: 'range',
        min: 0,
        max: end,
        'aria-label': 'Move',
        input: () => go(slider.valueAsNumber)
    });
    const player = html('button', {click: () => timer ? pause() : play()}, 'Play');
    let at, timer;

    function go(move) {
        slider.value = at = Math.max(0, Math.min(move, end));
        show(layer, stones(size, positions[at]));
        show(caption, at ? `Move ${at} of ${end}: ${positions[at].color} ${positions[at].move}`
                         : 'Before the first move');
    }
    function pause() {
        timer = clearInterval(timer);
        show(player, 'Play');
    }
    function play() {
        go(at === end ? 0 : at);
        show(player, 'Pause');
        timer = setInterval(() => at < end && layer.isConnected ? go(at + 1) : pause(), MOVE_MS);
    }

    go(end);
    const button = (text, label, target) =>
        html('button', {'aria-label': label, click: () => go(target())}, text);
    const file = `data:application/x-go-sgf,${encodeURIComponent(episode.sgf)}`;
    return html('div', {class: 'game'},
                note(`${gameResult(episode.result)} · komi ${komi} · weights ${
                        [...new Set(episode.versions)].join(' to ')} · ${
                    episode.step ? `admitted in step ${episode.step}` : words(episode.fate)}`),
                svg('svg', {
                    class: 'board',
                    viewBox: `0 0.2 ${size + 0.8} ${size + 0.8}`,
                    role: 'img',
                    'aria-label': 'The board'
                },
                    grid(size), layer),
                html('div', {class: 'controls'}, button('«', 'First', () => 0),
                     button('‹', 'Back', () => at - 1), player,
                     button('›', 'Forward', () => at + 1), button('»', 'Last', () => end), slider,
                     html('a', {href: file, download: `game-${episode.id}.sgf`}, 'SGF')),
                caption);
}
