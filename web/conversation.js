// A group's episodes as conversations, side by side.
import {html, note} from './dom.js';
import {number, words} from './format.js';

function textOf(value) {
    if (Array.isArray(value) && value.every(part => typeof part?.text === 'string'))
        return value.map(part => part.text).join('');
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

// The messages of the prompt that all of them have.
function sharedMessages(episodes) {
    const begun = episodes.filter(episode => episode.messages.length > 0);
    const prompt = begun.length > 1 ? begun[0].messages.slice(0, begun[0].prompt_messages) : [];
    const differs = (own, i) =>
        begun.some(other => JSON.stringify(other.messages[i]) !== JSON.stringify(own));
    return prompt.slice(0, prompt.some(differs) ? prompt.findIndex(differs) : prompt.length);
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
            .map((branch, i) => html('details', {open: true},
                                     html('summary', {}, `Rewritten history ${i + 1}`),
                                     branch.messages.map(message))));
}

export function conversations(episodes) {
    const scored = episodes.filter(episode => episode.reward !== null),
          shared = sharedMessages(episodes);
    const mean = scored.reduce((sum, episode) => sum + episode.reward, 0) / scored.length;
    const ranked = [
        ...scored.sort((a, b) => b.reward - a.reward),
        ...episodes.filter(episode => episode.reward === null)
    ];
    const opening = shared.map(message);
    // Worked examples and instructions come before the question.
    const question = shared.findLastIndex(each => each?.role === 'user');
    const earlier = opening.splice(0, Math.max(0, question));
    return [
        shared.length > 0 &&
            html('div', {class: 'shared'}, note('All of them begin with'),
                 earlier.length > 0 && html('details', {},
                                            html('summary', {},
                                                 `${earlier.length} earlier ${
                                                     earlier.length > 1 ? 'messages' : 'message'}`),
                                            earlier),
                 opening),
        html('div', {class: 'group'}, ranked.map(episode => column(episode, shared.length, mean))),
    ];
}
