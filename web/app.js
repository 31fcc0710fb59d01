// The page's frame: its tabs, the choice of runs, the token, and keeping up to date.
import {get, keepToken, Refusal} from './api.js';
import {updateTip} from './chart.js';
import {html, note, show} from './dom.js';
import {episodes} from './episodes.js';
import {learning} from './learning.js';
import {waiting} from './waiting.js';

const REFRESH_MS = 2000, COLORS = 8;
const NO_STATUS = {
    state: 'unreadable',
    episodes: {},
    learner: {},
    workers: []
};
// A view fills its element, and gives a function that updates it from the chosen runs. That tells
// whether more is ready at once.
const VIEWS = [
    {name: 'learning', title: 'Is it learning?', open: learning, several: true},
    {name: 'waiting', title: 'What is it waiting for?', open: waiting},
    {name: 'episodes', title: 'What is the model doing?', open: episodes},
];
const trouble = document.getElementById('trouble'), door = document.getElementById('door');
let visit = null;

// All that is chosen is in the address, so that it can be reloaded and sent to others.
const place = {
    get: name => new URLSearchParams(location.hash.slice(1)).get(name),
    address(changes) {
        const all = {
            ...Object.fromEntries(new URLSearchParams(location.hash.slice(1))),
            ...changes
        };
        return `#${new URLSearchParams(Object.entries(all).filter(([, value]) => value !== ''))}`;
    },
    note: changes => history.replaceState(null, '', place.address(changes)),
    go(changes) {
        history.pushState(null, '', place.address(changes));
        start();
    },
};

function listedRuns() {
    try {
        return [...JSON.parse(place.get('runs'))];
    } catch {
        return null;
    }
}

// Of many runs, as many as there are colours, and the live ones first.
function choose(runs, view) {
    const readable = runs.filter(run => run.kind), listed = listedRuns();
    const live = readable.filter(run => run.status.state === 'running');
    const likely = [...new Set([...live, ...readable])];
    const compared =
        readable.filter(run => listed ? listed.includes(run.name) : likely.indexOf(run) < COLORS);
    for (const run of runs) {
        const number = runs.length > COLORS ? compared.indexOf(run) : run.index;
        run.color = number < 0 ? 'uncolored' : `c${number % COLORS}`;
    }
    if (view.several)
        return compared;
    const named = readable.filter(run => run.name === place.get('run'));
    const one = [...named, ...likely.filter(run => compared.includes(run)), ...likely].slice(0, 1);
    place.note({run: one[0]?.name ?? ''});
    return one;
}

function chip(run, chosen, view) {
    const toggled = chosen.includes(run) ? chosen.filter(other => other !== run) : [...chosen, run];
    const choice = view.several ? {runs: JSON.stringify(toggled.map(each => each.name)), run: ''}
                                : {run: run.name};
    const pressed = `${chosen.includes(run)}`, click = () => place.go({...choice, group: ''});
    return html(
        'button',
        {class: `chip swatch ${run.color}`, 'aria-pressed': pressed, disabled: !run.kind, click},
        run.name, html('small', {}, run.status.state));
}

function showRuns(own, runs, chosen) {
    const state = JSON.stringify(
        runs.map(run => [run.name, run.status.state, run.error, run.color, chosen.includes(run)]));
    const hint = runs.length > 0 ? 'Choose a run.' : 'No run has begun in that folder yet.';
    if (state !== own.shownRuns)
        show(document.getElementById('runs'), runs.map(run => chip(run, chosen, own.view)),
             runs.map(run => run.error && note(`${run.name}: ${run.error}`)),
             chosen.length === 0 && note(hint));
    own.shownRuns = state;
}

async function update(own) {
    const runs = (await get('runs')).map((run, index) => ({status: NO_STATUS, ...run, index}));
    if (own !== visit)
        return false;
    const chosen = choose(runs, own.view);
    showRuns(own, runs, chosen);
    own.root.hidden = chosen.length === 0;
    return chosen.length > 0 && own.refresh(chosen);
}

function tell(error) {
    door.hidden = error?.status !== 401;
    trouble.hidden = !error || (!door.hidden && !sessionStorage.getItem('token'));
    if (error)
        show(trouble, !door.hidden ? 'That is not the token.'
                      : error instanceof Refusal
                          ? error.message
                          : `No news from headrace ui (${error.message}); trying again.`);
}

async function follow(own) {
    while (own === visit) {
        let more = false, failure = null;
        if (!document.hidden || !own.shownRuns)
            more = await update(own).catch(error => void (failure = error));
        if (own === visit)
            tell(failure);
        updateTip();
        if (!more)
            await new Promise(resolve => setTimeout(resolve, REFRESH_MS));
    }
}

// Each visit has an element of its own, so that a late answer to an earlier one shows nowhere.
function start() {
    if (place.get('token')) {
        keepToken(place.get('token'));
        place.note({token: ''});
    }
    const view = VIEWS.find(each => each.name === place.get('view')) ?? VIEWS[0];
    show(document.querySelector('nav'), VIEWS.map(each => html('button', {
                                                      'aria-current': `${each === view}`,
                                                      click: () => place.go({view: each.name})
                                                  },
                                                               each.title)));
    const root = html('div', {id: view.name, hidden: true});
    show(document.querySelector('main'), root);
    visit = {view, root, refresh: view.open(root, place)};
    follow(visit);
}

door.addEventListener('submit', event => {
    event.preventDefault();
    keepToken(door.elements.token.value);
    start();
});
addEventListener('hashchange', start);
start();
