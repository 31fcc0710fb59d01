// A group's episodes as conversations, side by side.
import {html, note} from './dom.js';
import {number, words} from './format.js';

function textOf(value) {
    return typeof value === 'string' ? value : JSON.stringify(value, null, 1);
}

function call(given) {
    const {name, arguments: values} = given?.function ?? given ?? {};
    return html(
        'pre', {class: 'call'},
        `${textOf(name)}(${typeof values === 'string' ? values : JSON.stringify(values ?? {})})`);
}

function message(given) {
    const {role, content, reasoning_content: thought, tool_calls: calls} = given ?? {};
    const hasCalls = Array.isArray(calls) && calls.length > 0;
    return html('div', {class: `message ${['assistant', 'tool'].includes(role) ? role : ''}`},
                html('small', {}, textOf(role)),
                thought && html('pre', {class: 'thought'}, textOf(thought)),
                content ? html('pre', {}, textOf(content))
                        : !hasCalls && html('pre', {class: 'thought'}, '(nothing)'),
                hasCalls && calls.map(call));
}

// How many messages open all of them alike. The last stays, or a group that agrees would look
// empty.
function sharedCount(episodes) {
    const all = episodes.map(episode => episode.messages).filter(messages => messages.length > 0);
    if (all.length < 2)
        return 0;
    const differs = (_, i) =>
        all.some(messages => i + 1 >= messages.length ||
                             JSON.stringify(messages[i]) !== JSON.stringify(all[0][i]));
    return all[0].findIndex(differs);
}

function facts(episode) {
    const [oldest, newest] = episode.versions ?? [];
    return [
        episode.row,
        episode.success !== null && (episode.success ? 'succeeded' : 'did not succeed'),
        episode.cut && 'cut by a limit',
        episode.step ? `trained in step ${episode.step}` : words(episode.fate),
        `${number(episode.sampled)} of ${number(episode.length)} tokens ${
            episode.reward === null ? 'marked' : 'sampled'}`,
        episode.reward !== null && episode.versions &&
            `by weights ${oldest}${newest > oldest ? ` to ${newest}` : ''}`,
        ...Object.entries(episode.rewards ?? {}).map(([name, value]) => `${name} ${number(value)}`),
    ].filter(Boolean)
        .join(' · ');
}

function column(episode, shared, mean) {
    const rank = episode.reward === null        ? ''
                 : episode.reward > mean + 1e-9 ? 'better'
                 : episode.reward < mean - 1e-9 ? 'worse'
                                                : '';
    return html(
        'article', {class: `episode ${rank}`},
        html('h3', {},
             episode.error !== undefined ? 'Failed'
             : episode.reward === null   ? episode.answer ?? 'Sequence'
                                         : `Reward ${number(episode.reward)}`,
             rank && html('small', {}, rank === 'better' ? 'above the mean' : 'below the mean')),
        note(facts(episode)), episode.messages.slice(shared).map(message),
        episode.row && episode.messages.length === 0 &&
            note('Of plain text only the tokens are stored, so read it in that row.'),
        episode.error !== undefined && html('pre', {class: 'error'}, episode.error),
        (episode.branches ?? [])
            .map((branch, i) =>
                     html('details', {}, html('summary', {}, `Rewritten history ${i + 1}`),
                          branch.messages.map(message))));
}

export function conversations(episodes) {
    const scored = episodes.filter(episode => episode.reward !== null),
          shared = sharedCount(episodes);
    const mean = scored.reduce((sum, episode) => sum + episode.reward, 0) / scored.length;
    const ranked = [
        ...scored.sort((a, b) => b.reward - a.reward),
        ...episodes.filter(episode => episode.reward === null)
    ];
    const opening = (episodes.find(episode => episode.messages.length > 0)?.messages ?? [])
                        .slice(0, shared)
                        .map(message);
    // Worked examples and instructions come before the question.
    const question = opening.findLastIndex(each => each.firstChild.textContent === 'user');
    const earlier = opening.splice(0, Math.max(0, question));
    return [
        shared > 0 &&
            html('div', {class: 'shared'}, note('All of them begin with'),
                 earlier.length > 0 && html('details', {},
                                            html('summary', {},
                                                 `${earlier.length} earlier ${
                                                     earlier.length > 1 ? 'messages' : 'message'}`),
                                            earlier),
                 opening),
        html('div', {class: 'group'}, ranked.map(episode => column(episode, shared, mean))),
    ];
}
