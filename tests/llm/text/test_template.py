"""Chat templates: transformers' dialect, within limits."""

import tracemalloc

import pytest
from transformers.utils.chat_template_utils import render_jinja_template

from wgfuse.core.errors import ModelError
from wgfuse.llm.text import budget
from wgfuse.llm.text.template import ChatTemplate

MESSAGES = [
    {"role": "system", "content": " Be <brief> & kind. "},
    {"role": "user", "content": "Où?"},
    {"role": "assistant", "content": "<think>\nHm.\n</think>\n\nIci."},
]


def render(source, messages=MESSAGES, **variables):
    return ChatTemplate(source, "a test").render(messages, variables)


@pytest.mark.parametrize(
    "source",
    [
        "{% for m in messages %}\n  {% if loop.first %}\n{{ m.role }}\n  {% endif %}\n"
        "{% endfor %}\n",
        "{% for m in messages %}{% if loop.first %}{% continue %}{% endif %}{{ m.role }}"
        "{{ loop.length }}{{ loop.revindex }}{{ loop.last }}{% break %}{% endfor %}",
        "{% for m in messages if m.role != 'user' %}{{ loop.nextitem }}{% else %}-{% endfor %}",
        "{% for m in nothing %}a{% else %}{{ tools is none }}{{ documents }}{% endfor %}",
        "{% for m in [[1, [2]], 3] recursive %}{{ loop(m) if m is iterable else m }}{% endfor %}",
        "{{ messages | tojson }}{{ messages[1] | tojson(indent=2, sort_keys=true) }}",
        "{% generation %}{% set x = 1 %}{{ messages[2].content }}{% endgeneration %}{{ x }}",
        "{{ strftime_now('%Y') | length }}{{ add_generation_prompt }}{{ enable_thinking }}",
        "{% set ns = namespace(text='', n=0) %}{% for m in messages[::-1] %}"
        "{% set ns.text = ns.text + m['role'] ~ loop.index0 % 2 %}{% endfor %}{{ ns.text }}",
        "{{ messages[2].content.split('</think>')[-1].lstrip('\\n').replace('i', 'o') | trim }}",
        "{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | list }}",
        "{{ messages | map(attribute='role') | map('upper') | join(', ') | indent(2, true) }}",
        "{{ '-'.join(messages | map(attribute='role')) }}{{ [1, 2] | sum }}{{ '=' * 3 }}{{ 2**5 }}",
        "{% macro tag(x) %}<{{ x }}{{ varargs }}>{% endmacro %}{{ tag(1, 2) }}{{ dict(a=(1, 2)) }}",
        "{% for key, value in messages[0] | items %}{{ '%s=%5s' % (key, value) }}{% endfor %}",
        "{{ '{}: {}'.format('a', 1) }}{{ '{{\"id\": {0}}}'.format(2) }}{{ '%.2f' | format(1) }}",
        "{% set a, b = 1, 2 %}{% set c %}{{ a }}{% endset %}"
        "{% filter upper %}x{{ c }}{% endfilter %}",
        "{{ nothing | default('d') }}{{ nothing | trim }}{{ messages[0].tool_calls is defined }}",
    ],
)
def test_a_template_gives_what_it_gives_in_transformers(source):
    [expected], _ = render_jinja_template(
        [MESSAGES], chat_template=source, add_generation_prompt=True, enable_thinking=False
    )
    assert render(source, enable_thinking=False) == expected


def test_a_template_can_refuse_a_conversation():
    with pytest.raises(ValueError, match=r"^Roles must alternate\.$"):
        render("{{ raise_exception('Roles must alternate.') }}")


def test_a_long_conversation_is_within_the_limits():
    source = (
        "{% set ns = namespace(text='') %}{% for m in messages %}"
        "{% set ns.text = ns.text + m.content.strip() %}{% endfor %}{{ ns.text }}"
    )
    assert render(source, [{"role": "user", "content": "a" * 2000}] * 1000) == "a" * 2_000_000


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("a\n{% if %}", "is not valid at line 2"),
        ("{{ 1 | nonsense }}", "is not valid at line 1"),
        ("{{ nothing.at_all }}", "failed with UndefinedError"),
        ("{{ 1 // 0 }}", "failed with ZeroDivisionError"),
        ("{% include 'config.json' %}", "failed with TypeError"),
        ("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}", "failed with RecursionError"),
        ("{{ '\\ud800' }}", "writes text that is not valid Unicode"),
        ("{{ ''.__class__ }}", "does what a template may not"),
        ("{{ raise_exception.__globals__ }}", "does what a template may not"),
        ("{{ '' | attr('__class__') }}", "does what a template may not"),
        ("{{ '{0.__class__}'.format(1) }}", "does what a template may not"),
        ("{{ messages.append(1) }}", "does what a template may not"),
    ],
)
def test_a_faulty_template_is_the_fault_of_the_model(source, problem):
    with pytest.raises(ModelError, match=f"^The chat template in a test {problem}.*`generate`"):
        render(source)


def repeated(start, step):
    return (
        f"{{% set ns = namespace(x={start}) %}}"
        f"{{% for _ in range(60) %}}{{% set ns.x = {step} %}}{{% endfor %}}{{{{ ns.x }}}}"
    )


@pytest.mark.parametrize(
    "source",
    [
        "{{ 'a' * 10**10 }}",
        "{{ 10**10 * [0] }}",
        "{{ 9 ** (9 ** 9) }}",
        "{{ 'a' | center(9999999999) }}",
        "{{ 'a'.ljust(10**10) }}",
        "{{ ['a'] | map('center', 10**10) | list }}",
        "{{ [1] | batch(10**10, 0) | list }}",
        "{{ [[1]] | tojson(indent=10**10) }}",
        "{{ '%9999999999d' % 1 }}",
        "{{ '%*d' | format(10**10, 1) }}",
        "{{ '{:9999999999}'.format(1) }}",
        "{{ '{:{}}'.format(1, 10**10) }}",
        "{{ '{:{}}'.format(1, '9999999999') }}",
        "{{ ('a' * 10**5).replace('a', 'b' * 10**5) }}",
        "{{ ('a' * 10**5) | join('b' * 10**5) }}",
        "{{ ('a' * 10**5).join(range(10**4) | map('string')) }}",
        "{% for _ in range(10**5) %}{{ 'a' * 10**5 }}{% endfor %}",
        "{% set all %}{% for _ in range(10**5) %}{{ 'a' * 10**5 }}{% endfor %}{% endset %}",
        "{% macro f(n) %}{{ f(n - 1, varargs, varargs) if n else varargs }}{% endmacro %}"
        "{{ f(40, 'a' * 10**5) }}",
        repeated("'ab'", "ns.x + ns.x"),
        repeated("'ab'", "ns.x ~ ns.x"),
        repeated("'a' * 10**5", "[ns.x, ns.x]"),
        repeated("'a' * 10**5", "dict(a=ns.x, b=ns.x)"),
        repeated("3", "ns.x * ns.x"),
    ],
)
def test_a_template_cannot_fill_the_memory(source):
    tracemalloc.start()
    try:
        with pytest.raises(ModelError, match=r"(too large|too much text), so it was stopped"):
            render(source)
        assert tracemalloc.get_traced_memory()[1] < 2**25
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "source",
    [
        "{% set s = 'a' * 10**5 %}{% for a in s %}{% for b in s %}{% endfor %}{% endfor %}",
        "{% set s = 'a' * 10**5 %}{% for a in s %}{% for b in s if 0 %}{% endfor %}{% endfor %}",
        "{% macro f(n) %}{% if n and (f(n - 1) or f(n - 1)) %}{% endif %}{% endmacro %}{{ f(50) }}",
    ],
)
def test_a_template_cannot_run_for_ever(source, monkeypatch):
    monkeypatch.setattr(budget, "SECONDS", 0.05)
    with pytest.raises(ModelError, match="takes too long, so it was stopped"):
        render(source)
