// "What is it waiting for?": one run's verdict, timeline, queues and workers.
import {FATES, get, series} from './api.js';
import {chart, plot, pointsOf} from './chart.js';
import {cells, html, note, show, table} from './dom.js';
import {duration, number, percent, words} from './format.js';

function measured(found, {state}) {
    if (!found)
        return note(state === 'running'
                        ? 'The verdict comes within a few seconds.'
                        : 'There is no verdict, as that needs the store and a second of training.');
    const busy = `the learner was busy ${percent(found.learner_busy)} of the time and the actors ${
        percent(found.actors.busy)}`;
    return [
        html('h2', {},
             found.bottleneck === 'learner' ? 'The learner is not waiting'
                                            : `Waiting for the ${found.bottleneck}`),
        html('p', {}, `The bottleneck is the ${found.bottleneck}: ${found.explanation}.`),
        html('ul', {}, found.remedies.map(remedy => html('li', {}, remedy))),
        note(`${found.recent ? 'Of late' : 'Over the run, with the wait for its first batch'}, ${
            busy}.`),
    ];
}

function audited(saved) {
    if (!saved)
        return [
            html('h2', {}, 'Audit'), note([
                'For the best staleness and number of actors, and the hours to expect, run ',
                html('code', {}, 'headrace audit CONFIG --save'),
                ' on idle cores. Its advice then shows here.'
            ])
        ];
    const {bottleneck, advice, predicted, environment} = saved.report;
    const rows = Object.entries(predicted ?? {})
                     .map(([name, row]) =>
                              html('tr', {},
                                   cells(name, number(row.max_staleness), number(row.actors),
                                         percent(row.utilization), duration(3600 * row.hours))));
    return [
        html('h2', {}, 'Audit\'s advice'),
        html('p', {},
             `As it was audited, the bottleneck was the ${bottleneck}: ${saved.explanation}.`),
        environment &&
            html('p', {}, 'Set ', html('code', {}, `learn.max_staleness=${advice.max_staleness}`),
                 `, with room for ${
                     number(advice.concurrency)} episodes in rollout.concurrency. Actors needed: ${
                     advice.actors}.`),
        saved.warnings.map(warning => html('p', {class: 'error'}, `Warning: ${warning}.`)),
        table(['Predicted', 'Staleness', 'Actors', 'Learner busy', 'Time'], rows),
        note(`Measured on ${new Date(1000 * saved.time).toLocaleString()}.`),
    ];
}

function lanes({curves}) {
    const plays = curves.get('waiting')?.mean.some(value => value > 0);
    const actors = [...curves.keys()].filter(name => name.startsWith('actor/'));
    const has = name => curves.get(name)?.mean.some(value => value > 0);
    const share = {format: percent, ys: [0, 1]}, count = {format: number, ys: [0, 1]};
    // Each start of a lone actor has another name.
    const several = curves.get('actors')?.mean.some(value => value > 1);
    return [
        {name: 'learner_busy', title: 'Learner', hint: 'computing', color: 'c0', ...share},
        curves.get('learner_storing')?.mean.some(value => value > 0.1) && {
            name: 'learner_storing',
            title: 'Store',
            hint: 'holding the learner up',
            color: 'c7',
            ...share
        },
        has('evaluating') &&
            {name: 'evaluating', title: 'Evaluation', hint: 'under way', color: 'c4', ...share},
        {
            name: 'actors_busy',
            title: several ? 'All actors' : 'Actor',
            hint: 'computing',
            color: 'c2',
            ...share
        },
        several && actors.map(name => ({
                                  name,
                                  title: name.slice('actor/'.length),
                                  hint: 'computing',
                                  color: 'c2',
                                  ...share
                              })),
        has('generating') && {
            name: 'generating',
            title: 'Model',
            hint: 'episodes generating',
            color: 'c5',
            ...count
        },
        plays && {
            name: 'waiting',
            title: 'Tools',
            hint: 'episodes awaiting a reply',
            color: 'c1',
            ...count
        },
        plays && has('full') &&
            {name: 'full', title: 'No room', hint: 'to start another group', color: 'c6', ...share},
        plays && has('held') && {
            name: 'held',
            title: 'Held back',
            hint: 'by learn.max_staleness',
            color: 'c3',
            ...share
        },
    ].flat()
        .filter(Boolean);
}

function timelineOf(timeline) {
    const time = timeline.curves.get('elapsed_s');
    if (!time)
        return null;
    const all = lanes(timeline);
    return html('section', {class: 'timeline'}, html('h2', {}, 'Timeline'), all.map((lane, i) => {
        const curve = {mean: timeline.curves.get(lane.name)?.mean.map(value => value ?? 0)},
              bare = i < all.length - 1;
        const line =
            {points: pointsOf(time, curve), color: lane.color, label: lane.hint, area: true};
        return html('div', {class: 'lane', 'data-title': lane.title},
                    html('div', {}, html('b', {}, lane.title), html('small', {}, lane.hint)),
                    plot([line], {
                        ...lane,
                        width: 1100,
                        height: bare ? 40 : 59,
                        xs: [0],
                        time: true,
                        lane: true,
                        bare
                    }));
    }));
}

function charts(metrics, timeline) {
    const line = ({curves}, name, label, color) =>
        ({points: pointsOf(curves.get('elapsed_s'), curves.get(name)), label, color});
    const common = {time: true, xs: [0], ys: [0]};
    return html(
        'div', {class: 'charts'}, chart([line(metrics, 'utilization', 'busy', 'c0')], {
            ...common,
            title: 'Utilisation',
            hint: 'of the learner, a step',
            format: percent,
            ys: [0, 1]
        }),
        chart(
            [
                line(timeline, 'ready', 'ready to train', 'c0'),
                line(timeline, 'in_play', 'in play', 'c1')
            ],
            {...common, title: 'Queue depth', hint: 'groups', legend: true}),
        chart(
            [
                line(metrics, 'staleness', 'mean', 'c0'),
                line(metrics, 'staleness_max', 'oldest', 'c3')
            ],
            {...common, title: 'Staleness', hint: 'steps', legend: true, ys: [0, 1]}),
        chart([line(timeline, 'actors', 'actors', 'c2')], {...common, title: 'Actors at work'}));
}

function ledger({episodes, trimmed}) {
    return html('section', {}, html('h2', {}, `${number(episodes.produced)} episodes`),
                table(['Fate', 'Episodes', 'Share'],
                      FATES.map(fate => html('tr', {},
                                             cells(words(fate), number(episodes[fate]),
                                                   percent(episodes[fate] / episodes.produced))))),
                trimmed > 0 && note(`The oldest ${number(trimmed)} are no longer stored.`));
}

function workers(all) {
    const shown = [...all].reverse().sort((a, b) => a.left - b.left).slice(0, 200);
    const rows = shown.map(
        worker =>
            html('tr', {},
                 cells(worker.name,
                       worker.ranks > 1 ? `${worker.role}, ${worker.ranks} ranks` : worker.role,
                       worker.left ? '–' : percent(worker.load.busy),
                       `${number(worker.done)} ${worker.role === 'actor' ? 'episodes' : 'steps'}`,
                       number(worker.rate), number(worker.step),
                       `${worker.left ? 'left' : 'seen'} ${duration(worker.silent_s)} ago`)));
    return html(
        'section', {class: 'scroll workers'}, html('h2', {}, 'Workers'),
        table(['Name', 'Role', 'Busy', 'Done', 'A second', 'At step', ''], rows),
        all.length > shown.length &&
            note(`And ${number(all.length - shown.length)} more; headrace status lists all.`));
}

export function waiting(root) {
    return async ([run]) => {
        const metrics = await series('metrics', run), timeline = await series('timeline', run);
        const advice = await get('advice', {run: run.index});
        const {status} = run;
        const verdict =
            run.has_folder
                ? measured(advice.measured, status)
                : note(
                      'The timeline is in the run\'s folder, so name that in place of the server.');
        const ending = status.reason && html('p', {}, `The run ${status.state}: ${status.reason}`);
        const audit = run.has_folder && run.kind !== 'window' &&
                      html('section', {id: 'audit', class: 'scroll'}, audited(advice.audit));
        show(root, html('section', {id: 'verdict'}, verdict, ending), timelineOf(timeline),
             charts(metrics, timeline), html('div', {class: 'pair'}, audit, ledger(status)),
             workers(status.workers));
        return metrics.behind || timeline.behind;
    };
}
