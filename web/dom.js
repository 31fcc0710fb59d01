// Makes elements. A string only ever becomes a text node, never markup.

function fill(element, attributes, children) {
    for (const [name, value] of Object.entries(attributes)) {
        if (typeof value === 'function')
            element.addEventListener(name, value);
        else if (value !== undefined && value !== false)
            element.setAttribute(name, value === true ? '' : value);
    }
    return show(element, children);
}

// Replaces the content. Lists are flattened, and null, undefined and false are left out.
export function show(element, ...children) {
    element.replaceChildren(...children.flat(Infinity).filter(c => (c ?? false) !== false));
    return element;
}

// An attribute whose value is a function is a listener.
export function html(tag, attributes = {}, ...children) {
    return fill(document.createElement(tag), attributes, children);
}

export function svg(tag, attributes = {}, ...children) {
    return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

export function note(text, kind = '') {
    return html('p', {class: `note ${kind}`}, text);
}

export function table(heads, rows) {
    return html('table', {}, html('thead', {}, html('tr', {}, heads.map(h => html('th', {}, h)))),
                html('tbody', {}, rows));
}

export function cells(...values) {
    return values.map(value => html('td', {}, value));
}

export function labelled(text, ...controls) {
    return html('label', {}, text, controls);
}

// `options` are pairs of a value and its text.
export function choice(attributes, options, chosen) {
    return html(
        'select', attributes,
        options.map(([value, text]) => html('option', {value, selected: value === chosen}, text)));
}
