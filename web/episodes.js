// "What is the model doing?": a run's groups, filtered, and one of them in full.
import {FATES, get} from './api.js';
import {replay} from './board.js';
import {conversations} from './conversation.js';
import {choice, html, labelled, note, show} from './dom.js';
import {gameResult, number, words} from './format.js';

const FILTERS = ['min_reward', 'max_reward', 'min_step', 'max_step', 'fate'];
const GROUPS_A_PAGE = 25;

function filterForm(run, place) {
    const field = (name, label, more) => html('input', {
        name,
        type: 'number',
        value: place.get(name),
        placeholder: label,
        'aria-label': words(name),
        ...more
    });
    const submit = event => {
        event.preventDefault();
        place.go({...Object.fromEntries(new FormData(event.target)), group: ''});
    };
    return html(
        'form', {class: 'controls', submit},
        run.kind !== 'supervised' &&
            labelled(run.kind === 'agent' ? 'Reward' : 'Black\'s result, −1 to 1',
                     field('min_reward', 'from', {step: 'any'}),
                     field('max_reward', 'to', {step: 'any'})),
        labelled('Step', field('min_step', 'from', {min: 0}), field('max_step', 'to', {min: 0})),
        labelled('Fate',
                 choice({name: 'fate'}, [['', 'any'], ...FATES.map(fate => [fate, words(fate)])],
                        place.get('fate'))),
        html('button', {}, 'Search'));
}

function row(group, open) {
    const rewards = group.episodes.map(episode => episode.reward),
          best = Math.max(...rewards.map(reward => reward ?? -Infinity));
    const varies = rewards.some(reward => reward !== null && reward < best);
    const isGame = 'moves' in group;
    const marks =
        !isGame &&
        group.episodes.slice(0, 16).map(
            ({reward, matches}) => html('span', {
                class: `mark ${reward === best && varies ? 'best' : ''} ${matches ? '' : 'other'}`
            },
                                        number(reward)));
    return html(
        'button', {class: 'row', 'data-group': group.id, click: () => open(group.id)},
        html('small', {},
             [
                 `#${group.id}`,
                 group.fate === 'trained' ? `trained in step ${number(group.step)}`
                                          : `${words(group.fate)}, from step ${number(group.step)}`,
                 group.env
             ].filter(Boolean)
                 .join(' · ')),
        html('span', {class: 'opening'},
             isGame ? `${gameResult(group.result)} after ${group.moves} moves` : group.opening),
        Number.isFinite(best) && html('span', {class: 'marks'}, marks));
}

function detailOf(id, episodes) {
    if (episodes[0]?.game)
        return [html('h2', {}, `Game ${id}`), replay(episodes[0])];
    return [html('h2', {}, `Group ${id}`), conversations(episodes)];
}

function browse(root, run, place) {
    const list = html('div', {class: 'rows'}), foot = html('div', {id: 'foot'}),
          detail = html('section', {id: 'detail'});
    const filter = Object.fromEntries(FILTERS.map(name => [name, place.get(name) ?? '']));
    let opened = null;

    function markOpened() {
        for (const each of list.children)
            each.setAttribute('aria-current', each.dataset.group === `${opened}`);
    }
    async function open(id) {
        opened = id;
        place.note({group: id});
        markOpened();
        const content = await get('group', {run: run.index, id})
                            .then(found => detailOf(id, found))
                            .catch(error => note(error.message));
        if (opened === id)
            show(detail, content);
    }
    // The server gives what it has found in a fraction of a second, so a rare match takes several
    // calls.
    async function search(start) {
        const wanted = list.children.length + GROUPS_A_PAGE;
        let before = start;
        while (before !== null && list.children.length < wanted && list.isConnected) {
            show(foot,
                 note(before === '' ? 'Searching…' : `Searching, with ${number(before)} to go…`,
                      'searching'));
            const page = await get('groups', {run: run.index, ...filter, before});
            if (!list.isConnected)
                return;
            list.append(...page.groups.map(group => row(group, open)));
            markOpened();
            if (opened === null && page.groups.length > 0)
                open((page.groups.find(group => group.fate === 'trained') ?? page.groups[0]).id);
            before = page.next;
        }
        show(foot, before !== null ? html('button', {click: () => searchOrTell(before)}, 'Older')
                                   : note(list.children.length > 0 ? 'That is all.'
                                                                   : 'No stored episode matches.'));
    }
    const searchOrTell = start => search(start).catch(error => show(foot, note(error.message)));

    show(root, filterForm(run, place),
         html('div', {class: 'browser'}, html('section', {class: 'list'}, list, foot), detail));
    if (place.get('group'))
        open(place.get('group'));
    searchOrTell('');
}

// The list stands still while it is read, except that the first episodes replace an empty one.
export function episodes(root, place) {
    let hadEpisodes = null;
    return async ([run]) => {
        const hasEpisodes = run.status.episodes.produced > 0;
        if (hasEpisodes !== hadEpisodes)
            browse(root, run, place);
        hadEpisodes = hasEpisodes;
        return false;
    };
}
