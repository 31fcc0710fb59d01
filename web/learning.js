// "Is it learning?": the chosen runs' curves, side by side.
import {get, series} from './api.js';
import {chart, pointsOf} from './chart.js';
import {cells, choice, html, labelled, note, show, table} from './dom.js';
import {duration, number, percent} from './format.js';

const AXES = [['step', 'steps'], ['elapsed_s', 'time'], ['episodes', 'episodes']];
const MOST_PARTS = 12;
const SHARE = {
    format: percent,
    ys: [0, 1]
};

// Those that a run has are shown, in this order. `eval` marks figures of evals.jsonl.
const CHARTS = [
    {eval: true, name: 'elo', title: 'Elo', hint: 'over the starting network, with its error'},
    {name: 'reward', title: 'Reward', hint: 'of all episodes played in training'},
    {
        eval: true,
        name: 'success_rate',
        title: 'Held-out success',
        hint: 'on tasks that never train',
        ...SHARE
    },
    {eval: true, name: 'reward_mean', title: 'Held-out reward'},
    {eval: true, name: 'loss', title: 'Held-out loss'},
    {name: 'success_rate', title: 'Success in training', ...SHARE},
    {name: 'loss', title: 'Loss', agentHint: 'a policy\'s hovers around 0'},
    {name: 'policy_loss', title: 'Policy loss'},
    {name: 'value_loss', title: 'Value loss'},
    {name: 'accuracy', title: 'Accuracy', ...SHARE},
    {name: 'entropy', title: 'Entropy', hint: 'near 0 it has stopped exploring', ys: [0]},
    {name: 'kl', title: 'KL from the reference'},
    {name: 'sampled_length', title: 'Sampled length', hint: 'tokens that the model wrote', ys: [0]},
    {
        name: 'episode_length',
        title: 'Episode length',
        hint: 'tokens, with prompt and tools',
        ys: [0]
    },
    {name: 'game/length', title: 'Game length', hint: 'moves', ys: [0]},
    {name: 'game/black_wins', title: 'Black\'s wins', ...SHARE},
    {
        name: 'importance_weight',
        title: 'Importance weight',
        hint: 'near 1, stale episodes fit the model',
        ys: [0.99, 1.01]
    },
    {
        name: 'capped_share',
        title: 'Capped weights',
        hint: 'of tokens',
        format: percent,
        ys: [0, 0.01]
    },
    {name: 'cut_share', title: 'Cut episodes', hint: 'by a limit on turns or length', ...SHARE},
    {name: 'grad_norm', title: 'Gradient norm', hint: 'before clipping', ys: [0]},
];

// Where a step lies on another axis.
function along(curves, axis, step) {
    if (axis === 'step' || step === 0)
        return step;
    const known = pointsOf(curves.get('step'), curves.get(axis));
    const after = known.findIndex(point => point.x >= step);
    if (after < 0)
        return known.at(-1)?.y;
    const from = known[after - 1] ?? {x: 0, y: 0}, to = known[after];
    return from.y + (to.y - from.y) * (step - from.x) / (to.x - from.x);
}

// In a rated game these two tell of changing rivals, and so not of progress.
function isShown(line, name) {
    return Number.isFinite(line[name]) && !line.outdated &&
           !('elo' in line && ['success_rate', 'reward_mean'].includes(name));
}

function scorePoints({evals, metrics}, name, axis) {
    const lines = evals.filter(line => isShown(line, name)).sort((a, b) => a.step - b.step);
    const points = lines.map(line => {
        const y = line[name], error = line[`${name}_error`];
        const band = Number.isFinite(error) ? {low: y - error, high: y + error} : {};
        return {x: along(metrics.curves, axis, line.step), y, ...band};
    });
    return points.filter(point => Number.isFinite(point.x));
}

function draw(wanted, records, {axis, smooth}) {
    const lines =
        records.map(record => ({
                        label: record.run.name,
                        color: record.run.color,
                        dots: wanted.eval,
                        points: wanted.eval ? scorePoints(record, wanted.name, axis)
                                            : pointsOf(record.metrics.curves.get(axis),
                                                       record.metrics.curves.get(wanted.name)),
                    }));
    const hint = records.every(({run}) => run.kind === 'agent') ? wanted.agentHint : undefined;
    return chart(lines,
                 {hint, ...wanted, smooth, xs: [0], time: axis === 'elapsed_s', xName: axis});
}

function otherCharts(records) {
    const names =
        (list,
         isEval) => [...new Set(list)]
                        .sort()
                        .filter(name => !CHARTS.some(known => known.name === name &&
                                                              !known.eval === !isEval) &&
                                        !['step', 'format'].includes(name))
                        .map(name =>
                                 ({name, eval: isEval, title: isEval ? `held-out ${name}` : name}));
    return [
        ...names(records.flatMap(record => [...record.metrics.curves.keys()]), false),
        ...names(records.flatMap(record => record.evals.flatMap(Object.keys)), true)
    ];
}

function headline({evals, metrics}) {
    for (const [name, label,
                format] of [['elo', 'Elo', number], ['success_rate', 'success', percent],
                            ['reward_mean', 'reward', number], ['loss', 'loss', number]]) {
        const points = scorePoints({evals, metrics}, name, 'step');
        if (points.length > 0)
            return `${label} ${
                    [...new Set([points[0], points.at(-1)])]
                        .map(point => format(point.y))
                        .join(' → ')}`;
    }
    return 'none yet; eval.every measures it';
}

function summary(record) {
    const {run} = record, {step, episodes, learner, state} = run.status,
          steps = run.pace?.['learn.steps'];
    return html('tr', {},
                cells(html('b', {class: `swatch ${run.color}`}, run.name), run.task, state,
                      steps ? `${number(step)} of ${number(steps)}` : number(step),
                      number(episodes.produced), duration(learner.wall_s),
                      percent(learner.utilization), headline(record)));
}

function remarks({run, metrics}) {
    if (!run.has_folder)
        return note(
            `${run.name}: curves are in the run's folder, so name that in place of the server.`);
    if (metrics.behind)
        return note(`${run.name}: still reading its steps…`, 'reading');
    if (run.status.reason)
        return note(`${run.name}: ${run.status.reason}`);
    return metrics.lines === 0 && note(`${run.name} has not finished a step yet.`);
}

export function learning(root, place) {
    const settings = {
        axis: AXES.some(([name]) => name === place.get('axis')) ? place.get('axis') : 'step',
        smooth: !place.get('raw')
    };
    const head = html('section', {class: 'scroll'}), main = html('div', {class: 'charts'}),
          others = html('div', {class: 'charts'});
    let records = [];
    const showOthers = () => show(
        others, more.open && otherCharts(records).map(wanted => draw(wanted, records, settings)));
    const more =
        html('details', {toggle: showOthers}, html('summary', {}, 'Every other figure'), others);
    show(root, head,
         html('div', {class: 'controls'},
              labelled('Along',
                       choice({name: 'axis', change: event => place.go({axis: event.target.value})},
                              AXES, settings.axis)),
              labelled('Smooth', html('input', {
                           type: 'checkbox',
                           name: 'smooth',
                           checked: settings.smooth,
                           change: event => place.go({raw: event.target.checked ? '' : '1'})
                       }))),
         main, more);

    let drawn;
    return async runs => {
        records = await Promise.all(runs.map(async run => ({
                                                 run,
                                                 metrics: await series('metrics', run),
                                                 evals: await get('evals', {run: run.index})
                                             })));
        const state = JSON.stringify(
            records.map(({run, metrics, evals}) => [run.name, run.status.state, run.status.episodes,
                                                    metrics.edition, evals]));
        if (state !== drawn) {
            show(head,
                 table(
                     [
                         'Run', 'Task', 'State', 'Step', 'Episodes', 'Time', 'Learner busy',
                         'Held-out, first → last'
                     ],
                     records.map(summary)),
                 records.map(remarks));
            const parts =
                otherCharts(records).filter(wanted => /^(reward|success_rate)\//.test(wanted.name));
            show(main, [...CHARTS, ...parts.slice(0, MOST_PARTS)].map(
                           wanted => draw(wanted, records, settings)));
            showOthers();
        }
        drawn = state;
        return records.some(record => record.metrics.behind);
    };
}
