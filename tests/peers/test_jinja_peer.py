"""The renderer against transformers' own Jinja environment.

HEADRACE_TEMPLATES names a folder of published templates (*.jinja) to compare as well.
"""

import copy
import datetime
import json
import os
import random
import re
from pathlib import Path

import pytest
from text.test_jinja import CASES, MISTAKES, TIME, VARIABLES, render_all
from transformers.utils import chat_template_utils

FOLDER = os.environ.get("HEADRACE_TEMPLATES")
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")


@pytest.fixture(autouse=True)
def pinned_clock(monkeypatch):
    class Clock:
        @staticmethod
        def now():
            return datetime.datetime.fromtimestamp(TIME, datetime.UTC).replace(tzinfo=None)

    monkeypatch.setattr(chat_template_utils, "datetime", Clock)


def reference(source, variables):
    variables = copy.deepcopy(variables)  # Jinja's indent filter changes a list that it is given
    try:
        return {"text": chat_template_utils._compile_jinja_template(source).render(**variables)}
    except Exception as error:
        return {"error": str(error), "raised": type(error).__name__ == "TemplateError"}


def agree(ours, theirs):
    if "text" in theirs:
        return ours == theirs
    return "error" in ours and (not theirs["raised"] or theirs["error"][:500] in ours["error"])


def compare(tool, jobs, may_refuse=False):
    """Returns the share of the jobs that gave text."""
    replies = render_all(tool, jobs)
    differences = []
    for job, ours in zip(jobs, replies, strict=True):
        if may_refuse and "not supported" in ours.get("error", ""):
            continue
        theirs = reference(*job)
        if not agree(ours, theirs):
            differences.append(f"{job[0][:300]!r}\n  ours   {ours}\n  theirs {theirs}")
    assert not differences, "\n".join(sorted(differences, key=len)[:30])
    return sum("text" in reply for reply in replies) / len(jobs)


def test_the_expected_values_are_those_of_transformers():
    for source, text in CASES:
        assert reference(source, VARIABLES) == {"text": text}, source
    for source, _ in MISTAKES:
        assert "error" in reference(source, VARIABLES), source


# A capital stands for an expression: String, Number, List, Dict, or Anything.
GRAMMAR = {
    "S": """S+S; A~A; S*i; S[N]; S[N:N]; S[::N]; A|string; A|trim; S|trim(S); A|tojson; A|upper;
        A|tojson(indent=i); A|tojson(ensure_ascii=A,sort_keys=A); A|tojson(separators=(w,w));
        S|lower; S|title; S|capitalize; S.title(); S.strip(S); S.lstrip(); S.rstrip(S); S|reverse;
        S.replace(S,S); S|replace(A,A,N); L|join(S); S.join(L); S|indent(i,A,A); A|e; A|safe;
        S.removeprefix(S); S.removesuffix(S); t|truncate(i+6,A,leeway=0); '%s-%4r'%(A,A);
        '%+05d %.2f %g %e %x'%(N,N,N,N,i); '%s'%A; '%-4.2s'|format(A); '{1}{0}'.format(A,A);
        '{:^7}{:+06.1f}{:3}'.format(S,N,i)""",
    "N": """N+N; N-N; N*N; N/N; N//N; N%N; N**i; -N; +N; A|length; A|int; A|float; N|abs;
        N|round(i); N|round(1,'floor'); S.find(S); S.rfind(S,N); S.index(S); S.count(S,N,N);
        L.count(A); L.index(A); L|sum; S|int(-1,16)""",
    "L": """[A,A]; (A,A); L+L; L*i; L[N:]; L[N:N:N]; A|list; S.split(); S.split(S); S.rsplit(S,N);
        S.split(none,N); S.rsplit(none,N); S.splitlines(true); S.partition(S); S.rpartition(S);
        L|sort; L|sort(true,true); L|reverse|list; L|unique|list; A|select|list; D|dictsort;
        L|reject('eq',A)|list; L|map('string')|list; L|map(attribute=w,default=A)|list;
        L|selectattr('age','gt',N)|list; L|rejectattr('pet','defined')|list; D|items|list;
        L|sort(attribute='age,name'); D|dictsort(by='value',reverse=A); D.items()|list;
        D.values()|list; range(N,N)|list; range(i,-4,j)|list""",
    "D": "{S:A,S:A}; {A:A}; dict(D,k=A); dict(L); D.copy()",
    "A": """A==A; A!=A; A<A; N<=N<N; S>S; L>=L; A in A; S not in S; not A; A and A; A or A;
        A if A else A; A if A; A[A]; A.name; D[S]; L[N]; D.get(A,A); A|first; A|last; L|min; L|max;
        A|default(A); A|default(A,true); A is defined; A is string; A is mapping; A is iterable;
        A is sequence; A is number; A is integer; A is float; A is boolean; A is none; A is true;
        A is callable; N is odd; N is divisibleby(N); S is lower; S.isupper(); S.isdigit();
        S.isalpha(); S.isspace(); S.startswith(S); S.endswith((S,S),N,N); D.keys()""",
}
RULES = {kind: [rule.strip() for rule in rules.split(";")] for kind, rules in GRAMMAR.items()}
# Variables, not literals: Jinja folds constants, and then hides some of their errors.
LEAVES = {"S": "s t u v w", "N": "i j k x y", "L": "nums people words empty", "D": "d schema"}
TEXTS = ["", " ", "a", "b", "l", "name", "12", " -3.5 ", "1_0", "Straße É", "it's <a>", "\\\t\x7f"]


def expression(rng, kind, depth):
    if kind == "A" and (depth == 0 or rng.random() < 0.6) or rng.random() < 0.03:
        kind = rng.choice("SNLD?")
    if kind == "?":
        return rng.choice(["nothing", "missing", "yes"])
    if depth == 0:
        return rng.choice(LEAVES[kind].split())

    def expand(match):
        inner = expression(rng, match[0], rng.randrange(depth))
        return inner if inner.isalpha() else f"({inner})"

    return re.sub(r"\b[SNLDA]\b", expand, rng.choice(RULES[kind]))


def random_variables(rng):
    return VARIABLES | {
        "t": rng.choice([" a b\u00a0 c\r\n\nd-e ", "aXbXXa ab", "one two three four"]),
        **{name: rng.choice(TEXTS) for name in "uvw"},
        "i": rng.randint(0, 3),
        "j": rng.randint(-4, -1),
        "k": rng.randint(-12, 12),
        "x": rng.choice([0.5, -2.5, 1e-7, 1234.5678, 3.0]),
        "y": rng.randint(0, 5),
        "words": rng.choices(TEXTS + ["A", "B"], k=4),
        "empty": [],
        "yes": True,
    }


def test_random_expressions(tool):
    rng = random.Random(1)
    sources = [expression(rng, rng.choice("SSNLLDAA"), rng.randint(1, 3)) for _ in range(4000)]
    jobs = [("{{ [" + source + "] }}", random_variables(rng)) for source in sources]
    assert compare(tool, jobs, may_refuse=True) > 0.6


def test_random_white_space(tool):
    rng = random.Random(2)

    def gap():
        return "".join(rng.choices([" ", "\n", "\t", "\r\n", "x", "\u2003"], k=rng.randint(0, 3)))

    def tag(opening, inside, closing):
        signs = ["", "", "-", "+"]
        last = rng.choice(signs[:3] if inside in ("1", "raw") else signs)
        return f"{gap()}{opening}{rng.choice(signs)} {inside} {last}{closing}"

    def piece():
        start, end = rng.choice([("if 1", "endif"), ("raw", "endraw")])
        block = tag("{%", start, "%}") + tag("{%", end, "%}")
        return rng.choice([block, block, tag("{{", "1", "}}"), tag("{#", "c", "#}")])

    assert compare(tool, [(piece() + piece() + gap(), {}) for _ in range(1500)]) == 1


def random_tool(rng):
    properties = {
        "expression": {"type": "string", "description": 'Such as "1 < 2" or ½'},
        "digits": {"type": "integer", "default": 2, "minimum": 0.5, "nullable": True},
        "unit": {"type": ["string", "null"], "enum": ["°C", "°F"], "description": "A unit"},
        "rows": {"type": "array", "items": {"type": "object", "properties": {}}},
        "place": {"type": "object", "properties": {"x": {"type": "number"}}, "required": ["x"]},
    }
    names = rng.sample(sorted(properties), rng.randint(0, 4))
    parameters = {
        "type": "object",
        "properties": {name: properties[name] for name in names},
        "required": names[:1],
    }
    function = {"name": "calculate", "description": "Works it out.\n", "parameters": parameters}
    return {"type": "function", "function": function}


def random_content(rng):
    text = rng.choice(["What is 2+2?", " café 世界 😀\n", "", 'it\'s "x" \\ <b>', "a\n\nb"])
    if rng.random() < 0.9:
        return text
    parts = [{"type": "text", "text": text}, {"type": "text", "text": "more"}, {"type": "image"}]
    return rng.choice([parts[:1], parts[:2], parts, None, {"value": 1.5}])


def random_turn(rng):
    """An assistant's message, and the replies to its tool calls."""
    message = {"role": "assistant", "content": random_content(rng)}
    if rng.random() < 0.2:
        message["content"] = "<think>\nLet me see.\n</think>\n\nIt is 4."
    elif rng.random() < 0.3:
        message[rng.choice(["reasoning_content", "thinking"])] = "\nLet me see.\n"
    replies = []
    for number in range(rng.choice([0, 0, 0, 1, 1, 2])):
        arguments = {"expression": "1 / 3 ≈", "digits": 1e-7, "rows": [{"a": None}, True]}
        arguments = rng.choice([arguments, arguments, arguments, {}, json.dumps(arguments)])
        function = {"name": "calculate", "arguments": arguments}
        call = {"id": f"call0000{number}", "type": "function", "function": function}
        message.setdefault("tool_calls", []).append(call if rng.random() < 0.9 else function)
        replies.append({"role": "tool", "tool_call_id": call["id"], "content": random_content(rng)})
    return [message, *replies]


def random_conversation(rng):
    messages = [{"role": "system", "content": random_content(rng)}] * rng.randint(0, 1)
    for _ in range(rng.randint(1, 3)):
        messages += [{"role": "user", "content": random_content(rng)}, *random_turn(rng)]
    if rng.random() < 0.4:
        messages = messages[: rng.randrange(len(messages))]
    if rng.random() < 0.1:
        rng.shuffle(messages)
    options = {
        "enable_thinking": rng.random() < 0.5,
        "thinking": True,
        "documents": [{"doc_id": 1, "title": "Tides", "text": "They turn."}],
        "controls": {"citations": True, "length": "short"},
        "tools_in_user_message": False,
    }
    return {
        "messages": messages,
        "tools": [random_tool(rng) for _ in range(rng.randint(0, 2))] or None,
        "documents": None,
        "add_generation_prompt": rng.random() < 0.6,
        "bos_token": "<s>",
        "eos_token": "</s>",
    } | {name: value for name, value in options.items() if rng.random() < 0.25}


def compare_conversations(tool, source):
    rng = random.Random(3)
    assert compare(tool, [(source, random_conversation(rng)) for _ in range(300)]) > 0


@pytest.mark.skipif(not FOLDER, reason="HEADRACE_TEMPLATES is not set")
@pytest.mark.parametrize(
    "path", sorted(Path(FOLDER).glob("*.jinja")) if FOLDER else [], ids=lambda path: path.stem
)
def test_published_template(tool, path):
    compare_conversations(tool, path.read_text(encoding="utf-8"))


def test_the_real_models_template(tool, real_model):
    config = json.loads((real_model / "tokenizer_config.json").read_text(encoding="utf-8"))
    compare_conversations(tool, config["chat_template"])
