"""Templates with their expected text. tests/peers checks the same cases against transformers."""

import json

import pytest

TIME = 1709622489.25  # 2024-03-05 07:08:09.25 UTC
VARIABLES = {
    "s": "héllo 世界😀",
    "nums": [3, 1, 2],
    "nothing": None,
    "d": {"b": 1, "a": [True, None, 0.1], "é": 'x"\n'},
    "schema": {"type": "array", "items": 7, "pop": 8},
    "people": [{"name": "bo", "age": 30}, {"name": "Al", "age": 4, "pet": {"kind": "cat"}}],
}

STATEMENTS = [
    ("", ""),
    ("a\n\n", "a\n"),
    ("a\r\nb\rc{{ 'd\r\ne' }}\r\n", "a\nb\ncd\ne"),
    ("  {% if 1 %}\n  a\n\t{% endif %}\nb {% if 1 %} c{% endif %}", "  a\nb  c"),
    ("a \n {%- if 1 -%} \n b \u00a0{{- 1 -}} \n{% endif %}", "ab1"),
    ("  {%+ if 1 +%}\na{% endif %}", "  \na"),
    ("  {{ 1 }}\n  {# note #}\nb {#- x -#} c", "  1\nbc"),
    ("{% raw %}\n{{ a }}{% if %}\n  {% endraw %}\nb", "\n{{ a }}{% if %}\nb"),
    ("{ a } {{ {'a': {'b': '}}'}} }}", "{ a } {'a': {'b': '}}'}}"),
    ("{% if 0 %}a{% elif '' %}b{% elif nums: %}c{% else %}d{% endif %}", "c"),
    ("{% set a, (b, c) = 1, 'xy' %}{{ a, b, c }}", "(1, 'x', 'y')"),
    ("{% set a | trim | upper %} x{{ 1 }} {% endset %}[{{ a }}]", "[X1]"),
    ("{% filter upper | replace('A', '-') %}abc{% endfilter %}", "-BC"),
    ("{% set a = 1 %}{% with a = 2, b = a %}{{ a }}{{ b }}{% endwith %}{{ a }}{{ b }}", "211"),
    ("{% generation %}{% set a = 1 %}{{ a }}{% endgeneration %}[{{ a }}]", "1[]"),
    ("{% set a = 0 %}{% for n in nums %}{% set a = a + n %}{{ a }}{% endfor %}{{ a }}", "3120"),
    ("{% for n in nums %}[{{ s }}]{% break %}{% endfor %}{% set s = 1 %}", "[]"),
    ("{% set t = namespace(n=0) %}{% for n in nums %}{% set t.n = t.n + n %}{% endfor %}{{ t }}",
     "<Namespace {'n': 6}>"),
    ("{% set a = 'x' ~ 'y' %}{% set b = a ~ 1 %}{% set c = a ~ 2 %}{{ a }} {{ b }} {{ c }}",
     "xy xy1 xy2"),
    ("{% for k, v in d.items() if k != 'a' %}{{ loop.index }}/{{ loop.length }}{{ k }}{% endfor %}",
     "1/2b2/2é"),
    ("{% for n in [] %}a{% else %}b{% endfor %}{% for n in 'x' %}c{% else %}d{% endfor %}", "bc"),
    ("{% for n in nums %}{% break %}{% else %}e{% endfor %}", "e"),
    ("{% for n in range(9) %}{% if n is odd %}{% continue %}{% elif n > 4 %}{% break %}{% endif %}"
     "{{ n }}{% endfor %}", "024"),
    ("{% for n in nums %}{{ loop.previtem }}<{{ n }}>{{ loop.nextitem }} {% endfor %}",
     "<3>1 3<1>2 1<2> "),
    ("{% for n in 'ab' %}{{ loop.first, loop.last, loop.revindex, loop.revindex0 }}{% endfor %}",
     "(True, False, 2, 1)(False, True, 1, 0)"),
    ("{% for n in 'aab' %}{{ loop.cycle(1, 2) }}{{ loop.changed(n) }}{% endfor %}",
     "1True2False1True"),
    ("{% for a in 'xy' %}{% for b in nums if loop.first %}{{ b }}{% endfor %}{{ loop.index0 }}"
     "{% endfor %}", "31201"),
    ("{% set t = namespace(on=1) %}{% for n in nums if t.on %}{{ n }}{% set t.on = 0 %}"
     "{% endfor %}", "3"),
    ("{% for n in [1, [2, [3]]] recursive %}{{ loop(n) if n is iterable else n * loop.depth }}"
     "{% endfor %}", "149"),
    ("{% macro m(a, b=a ~ '!') %}{{ a }}{{ b }}{% endmacro %}{{ m(1) }} {{ m(b=2) | length }}",
     "11! 1"),
    ("{% macro m(n) %}{{ n ~ m(n - 1) if n }}{% endmacro %}{{ m(3) }}", "321"),
    ("{% macro m() %}{{ a }}{{ n }}{% endmacro %}{% set a = 1 %}{% for n in 'x' %}{{ m() }}"
     "{% endfor %}", "1"),
    ("{% macro m(a) %}{{ varargs }}{{ kwargs }}{% endmacro %}{{ m(*nums, k=1, **{'j': 2}) }}",
     "(1, 2){'k': 1, 'j': 2}"),
    ("{% macro m() %}<{{ caller(2) }}>{% endmacro %}{% call(n) m() %}{{ n * 2 }}{% endcall %}",
     "<4>"),
    ("{% set g = nums | select %}{{ g | first }}{{ g | list }}{{ g | list }}", "3[1, 2][]"),
    ("{% if false %}{{ 1 | no_such_filter }}{% endif %}a", "a"),
]  # fmt: skip

EXPRESSIONS = [
    ("none, true, False, 1_000, 0x1f, 0b11, 1e3, 2.50",
     "(None, True, False, 1000, 31, 3, 1000.0, 2.5)"),
    ("0.1 + 0.2, 1e16, 0.00001, -0.0", "(0.30000000000000004, 1e+16, 1e-05, -0.0)"),
    (r"""'a\tb' "\x41\u00e9\101\q\"" """, 'a\tbAéA\\q"'),
    (r"""["it's", 'a"\'', '\x00\u200b\\é']""", r"""["it's", 'a"\'', '\x00\u200b\\é']"""),
    ("(), (1,), [missing], {1: 'a', 1.0: 'b'}", "((), (1,), [Undefined], {1: 'b'})"),
    ("-7 // 2, -7 % 3, 7 / 2, 2 ** 3 ** 2, 2 ** -1, 7.5 % -2", "(-4, 2, 3.5, 64, 0.5, -0.5)"),
    ("1 + 2 * 3, 1 ~ 2 * 3, -1 | abs, not 1 == 2", "(7, '16', 1, True)"),
    ("'ab' * 2, 2 * [0], [1] + [2], true + 1", "('abab', [0, 0], [1, 2], 2)"),
    ("1 < 2 < 2, 1 == 1.0, [1, 2] < [1, 3], (1,) == [1]", "(False, True, True, False)"),
    ("'世' in s, 4 not in nums, 'a' in d, 1 in missing", "(True, True, True, False)"),
    ("0 or 'a', 1 and [], nothing or none", "('a', [], None)"),
    ("('a' if 0) ~ ('b' if 0 else 'c' if 1 else 'd')", "c"),
    ("s | length, s[1], s[-1], s[6:8], s[::-3], s[99]",
     "(9, 'é', '😀', '世界', '😀 l', Undefined)"),
    ("nums[1:], nums[:-1], nums[::-1], nums[5:], nums.0", "([1, 2], [3, 1], [2, 1, 3], [], 3)"),
    ("missing ~ nothing.a ~ d.zz ~ missing | length ~ missing | list", "0[]"),
    ("missing is iterable, missing == missing, missing is none", "(True, True, False)"),
    ("schema.items is callable, schema['items'], schema.pop, schema['pop']",
     "(True, 7, Undefined, 8)"),
    ("d.get('b'), d.get('z'), d.get('z', 2), d.keys()", "(1, None, 2, dict_keys(['b', 'a', 'é']))"),
    ("dict([(1, 2)], a=3), range(5, 0, -2) | list, nums.index(2)",
     "({1: 2, 'a': 3}, [5, 3, 1], 2)"),
    ("' a  b '.split(), 'a,,b'.split(','), 'a b c'.rsplit(none, 1)",
     "(['a', 'b'], ['a', '', 'b'], ['a b', 'c'])"),
    ("'éaé'.strip('é'), '\u3000a\n'.lstrip(), 'èa'.strip('é')", r"('a', 'a\n', 'èa')"),
    ("s.startswith(('x', 'hé')), s.endswith('o', 0, 5), s.find('界'), s.count('l')",
     "(True, True, 7, 2)"),
    ("'aaa'.replace('a', 'b', 2), 'ab'.replace('', '-'), '+'.join('ab')",
     "('bba', '-a-b-', 'a+b')"),
    ("'a=b=c'.rpartition('='), 'a\\r\\nb\\n'.splitlines()", "(('a=b', '=', 'c'), ['a', 'b'])"),
    ("'straße'.upper(), 'ΟΔΟΣ'.lower(), 'it_is'.title(), 'it_is a-b' | title, 'aB' | capitalize",
     "('STRASSE', 'οδος', 'It_Is', 'It_is A-B', 'Ab')"),
    ("'%s|%5.1f|%03d|%-3r|%%' % (none, 2.25, -4, 1), '%(a)s' | format(a=1)",
     "('None|  2.2|-04|1  |%', '1')"),
    ("'{} {k} {{}} {:>3} {:.2f}'.format(nums, 'é', 1, k=2)", "[3, 1, 2] 2 {}   é 1.00"),
    ("d | tojson", r'{"b": 1, "a": [true, null, 0.1], "é": "x\"\n"}'),
    ("{'a': [1, {}], 2: []} | tojson(indent=1)", '{\n "a": [\n  1,\n  {}\n ],\n "2": []\n}'),
    ("{'b': '<😀', 'a': 1} | tojson(true, separators=(',', ':'), sort_keys=true)",
     r'{"a":1,"b":"<\ud83d\ude00"}'),
    ("missing | default(1), nothing | d(1), '' | default(1, true)", "(1, None, 1)"),
    ("' 12 ' | int, '2.9' | int, 'x' | int(7), 'ff' | int(base=16), '1e2' | float",
     "(12, 2, 7, 255, 100.0)"),
    ("2.5 | round, 2.675 | round(2), 2.1 | round(0, 'ceil')", "(2.0, 2.67, 3.0)"),
    ("'a\n\nb' | indent(2), 'a\n\nb' | indent('>', true, true)", r"('a\n\n  b', '>a\n>\n>b')"),
    ("'one two three four' | truncate(9), nothing | trim", "('one...', 'None')"),
    ("'<' + '<' | safe, '<' ~ '<' | safe, '\"&' | e | e",
     "(Markup('&lt;<'), '<<', Markup('&#34;&amp;'))"),
    ("nums | sort, nums | sum, nums | max, nums | last, nums | reverse | join('-')",
     "([1, 2, 3], 6, 3, 2, '2-1-3')"),
    ("people | sort(attribute='name') | map(attribute='age') | list", "[4, 30]"),
    ("people | map(attribute='pet.kind', default='-') | map('upper') | join", "-CAT"),
    ("people | selectattr('age', '>', 5) | join(attribute='name')", "bo"),
    ("people | rejectattr('pet') | list | length, nums | reject('in', [1]) | list", "(1, [3, 2])"),
    ("nothing | selectattr('a') | list, 'yes' if [] | select", "([], 'yes')"),
    ("'aAb' | unique | list, {'b': 1, 'A': 2} | dictsort", "(['a', 'b'], [('A', 2), ('b', 1)])"),
    ("d | items | first, missing | items | list", "(('b', 1), [])"),
    ("d is mapping, s is sequence, true is number, true is integer, 0 is false, 9 is divisibleby 3",
     "(True, True, True, False, False, True)"),
    ("strftime_now('%d %b %Y, %-d %B %H:%M:%S.%f%z %%f')",
     "05 Mar 2024, 5 March 07:08:09.250000 %f"),
]  # fmt: skip

CASES = STATEMENTS + [("{{ " + source + " }}", text) for source, text in EXPRESSIONS]

# These fail in transformers too.
MISTAKES = [
    ("a\n\n{{ raise_exception('no ' ~ 1) }}", "template, line 3: no 1"),
    ("{{ 'a\nb' }}\n{{ missing.role }}", "line 3: cannot read 'role' of 'missing'"),
    ("{{ 'a' + d.content }}", "'content' is undefined"),
    ("{{ 'a' + nums }}", "cannot compute string + list"),
    ("{{ 1 < 'a' }}", "cannot put int and string in order"),
    ("{{ 1 // 0 }}", "division by zero"),
    ("{{ nums.append(1) }}", "'append' is not allowed"),
    ("{{ nums | select | length }}", "not generator"),
    ("{{ missing | tojson }}", "'missing' is undefined"),
    ("{{ 1 | tojson(width=2) }}", "unknown or repeated argument 'width'"),
    ("{{ s.replace('a') }}", "'replace' lacks an argument"),
    ("{{ range(100001) }}", "at most 100000"),
    ("{% for a in nothing %}{% endfor %}", "not none"),
    ("{% set a, b = nums %}", "cannot unpack 3 values into 2"),
    ("{% set d.a = 1 %}", "expected a namespace()"),
    ("{% macro m() %}{% endmacro %}{{ m(1) }}", "'m' takes at most 0"),
    ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nested over 1000 deep"),
    ("\n{% if 1 %}\n\n", "line 2: this tag has no 'endif'"),
    ("{% if 1 %}{% endfor %}", "'endfor' does not match"),
    ("{% break %}", "inside a loop"),
    ("{{ 1 + }}", "expected an expression, not '}}'"),
    ("\n{{ (1\n\n", "line 2: '}}' or a closing bracket is missing"),
    ("{{ 'a }}", "string is not closed"),
    ("{# a", "comment is not closed"),
    ("{{ a ? b }}", "unexpected character '?'"),
    ("{% include 'other' %}", "the tag 'include' is not supported"),
    ("{{ 1 is prime }}", "the test 'prime' is not supported"),
]

MANY = "{% set many = range(100000) %}"
REFUSALS = [
    ("{{ s | wordwrap }}", "the filter 'wordwrap' is not supported"),
    ("{{ s.zfill(3) }}", "the method 'zfill' is not supported"),
    ("{{ lipsum() }}", "the function 'lipsum' is not supported"),
    ("{{ '{:,}'.format(1) }}", "the format ',' is not supported"),
    ("{{ nums | select }}", "printing a generator is not supported"),
    ("{{ 2 ** 64 }}", "beyond 64 bits"),
    ("{{ " + "(" * 5000 + "1" + ")" * 5000 + " }}", "nested over"),
    ("{{ 1" + " + 1" * 5000 + " }}", "nested over"),
    ("{% if 1 %}" * 5000, "nested over"),
    ("{% set t = namespace() %}{% set t.t = t %}{{ t }}", "nested over"),
    (MANY + "{% for a in many %}{% for b in many %}{% endfor %}{% endfor %}", "million steps"),
    ("{{ 'a' * 1000 * 100000 }}", "64 MiB of text"),
    ("{{ [0] * 1000000000 }}", "256 MiB of memory"),
]


def render_all(tool, jobs):
    """Each (template, variables) gives {"text"} or {"error"}."""
    lines = [json.dumps({"template": t, "variables": v, "time": TIME}) + "\n" for t, v in jobs]
    done = tool("render_jinja", stdin="".join(lines), env={"TZ": "UTC"})
    return [json.loads(line) for line in done.stdout.splitlines()]


def label(value):
    return value[:40]


@pytest.mark.parametrize(("source", "text"), CASES, ids=label)
def test_renders(tool, source, text):
    assert render_all(tool, [(source, VARIABLES)]) == [{"text": text}]


@pytest.mark.parametrize(("source", "words"), MISTAKES + REFUSALS, ids=label)
def test_fails_clearly(tool, source, words):
    [reply] = render_all(tool, [(source, VARIABLES)])
    assert words in reply["error"]


def test_a_long_conversation_gathered_in_a_namespace_stays_within_the_limits(tool):
    source = (
        "{% set t = namespace(all='') %}{% for m in messages %}"
        "{% set t.all = t.all + m.strip() + '|' %}{% endfor %}{{ t.all | length }}"
    )
    assert render_all(tool, [(source, {"messages": ["x" * 999] * 3000})]) == [{"text": "3000000"}]
