"""The reader, linker and unroller of WGSL, and the library that all kernels share."""

import itertools
import re

import pytest

from wgfuse.compiler.emit.wgsl import frame
from wgfuse.core.program import Binding
from wgfuse.core.status import StatusHeader
from wgfuse.core.tuning import Tuning
from wgfuse.core.wgsl.library import standard_library
from wgfuse.core.wgsl.linker import WgslLibrary, link
from wgfuse.core.wgsl.syntax import PREDECLARED, WgslError, parse, tokenize
from wgfuse.core.wgsl.unroll import unroll
from wgfuse.runtime.device import probe
from wgfuse.runtime.selection import select


def library(**files):
    return WgslLibrary(*(parse(text, name) for name, text in files.items()))


def linked(source, generate=lambda name: None, **files):
    return link(parse(source, "kernel"), library(**files), generate)


def names(result):
    return [each.name for each in result.declarations]


def refused(message):
    return pytest.raises(WgslError, match=re.escape(message))


def test_tokens():
    source = "a.x+1.e3f /* b /* c */ d */ 0x1.8p-23f // e /*\n.5 θ_1<=0xeu"
    assert " ".join(tokenize(source)) == "a . x + 1.e3f 0x1.8p-23f .5 θ_1 < = 0xeu"


SOURCE = """enable subgroups;
// About the file, with a } in it.

// About `limit`.
const limit = 3;  // More about it; and {.
@group(0) @binding(limit) var<storage, read> data: array<vec2<u32>>;
struct Pair { a: u32 };
const_assert limit > 2;
/* fn ghost() {}

*/ alias Word = u32; override size: u32;
@compute @workgroup_size(size) fn
main() { if true { return; } }
"""


def test_a_source_splits_into_declarations_whatever_its_layout():
    found = parse(SOURCE, "file")
    assert [(each.kind, each.name, each.line) for each in found if each.kind != ";"] == [
        ("enable", "", 1),
        ("const", "limit", 5),
        ("var", "data", 6),
        ("struct", "Pair", 7),
        ("const_assert", "", 8),
        ("alias", "Word", 11),
        ("override", "size", 11),
        ("fn", "main", 12),
    ]
    assert found[1].comment + found[1].code == "".join(SOURCE.splitlines(keepends=True)[3:5])
    assert link(found, library()).text == SOURCE


@pytest.mark.parametrize(
    ("source", "uses"),
    [
        ("fn f(a: A) -> B { return g(a.b).c; }", "A B g"),
        ("fn f() { /* g() */ } // h()", ""),
        ("fn f(a: a) { a++; }", "a"),
        ("fn f() { let a = a + 1; }", "a"),
        ("fn f() { let a = 1; var<function> b: T = a; const c = b; _ = c; }", "T"),
        ("fn f() { { let a = 1; } a++; }", "a"),
        ("fn f() { let a = 1; { let a = 2; } a++; }", ""),
        ("fn f() { for (var i = 0; i < n; i++) { let j = i; } }", "n"),
        ("fn f() { for (var i = 0; ; ) { } i++; }", "i"),
        ("fn f() { loop { let a = 1; continuing { break if a; } } }", ""),
        ("fn f(x: T) { switch x { case A, B: { } default: { } } }", "T A B"),
        ("@compute @workgroup_size(N) fn f(@builtin(workgroup_id) id: T) { id++; }", "N T"),
        ("struct S { a: T, @align(N) b: V<b, 2>, }", "T N V b"),
        ("var<storage, read> a: T;", "T"),
        ("const a = 1e5f + 0xbad + b;", "b"),
    ],
)
def test_a_declaration_uses_only_its_free_names(source, uses):
    (declaration,) = parse(source, "file")
    assert declaration.uses == set(uses.split())


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("const a = 1;\nfn f() { {", "file, line 2: This declaration has no end."),
        ("const a = 1;\n\n}", "file, line 3: This declaration has no end."),
        ("return 1;", "file, line 1: No declaration begins with `return`."),
        ("/* /* */", "A block comment is never closed."),
    ],
)
def test_a_source_that_cannot_be_split(source, message):
    with refused(message):
        parse(source, "file")


def test_a_kernel_gets_what_it_needs_and_no_more():
    found = linked(
        "const own = 1;\nfn unused() { let c = 1; b(c); }\nfn main() { a(); }  // d()\n",
        one="// About a.\nfn a() -> S { return S(own); }\n\nfn b() {}\nfn c() {}\nfn d() {}\n",
        two="struct S { e: u32 }\nconst e = 2;\n",
    )
    assert names(found) == ["own", "unused", "main", "a", "b", "S"]
    assert "\n\n// About a.\nfn a()" in found.text
    assert (found.users_of("own"), found.users_of("u32")) == (["a"], ["S"])


def test_the_entry_point_may_be_the_librarys():
    assert names(linked("fn run() {}", frame="fn main() { run(); }")) == ["run", "main"]


def test_an_assertion_comes_with_its_file():
    files = {"one": "fn a() {}\nconst_assert N > 1;", "two": "const N = 2;"}
    assert names(linked("fn main() { a(); }", **files)) == ["main", "a", "", "N"]
    assert names(linked("fn main() {}", **files)) == ["main"]


def test_a_function_is_generated_only_if_it_is_used():
    asked = []

    def generate(name):
        asked.append(name)
        return f"fn {name}() {{ a(); }}"

    found = linked("fn main() { made(); made(); abs(1); }", generate, one="fn a() {}")
    assert (names(found), asked) == (["main", "a", "made"], ["made"])


def test_storage_buffers_are_numbered_from_one():
    found = linked(
        "var<storage, read_write> a: T;\nvar<private> p: T;\nfn main() { a = b + c; }\n",
        one="var<storage> unused: T;\nvar < storage > b: T;\nalias T = u32;\n"
        "@group(0) @binding(0) var<storage, read_write> c: T;\n",
    )
    assert found.bindings == (Binding("a", writable=True), Binding("b", writable=False))
    assert re.findall(r"@binding\((\d)\).* (\w): ", found.text) == [*zip("120", "abc", strict=True)]


def test_a_name_with_no_definition():
    with refused("one, line 2: `b` is not defined."):
        linked("fn main() { a(); }", one="\nfn a() { b(); }")
    with refused("`main` is not defined."):
        linked("fn a() {}")


def test_a_name_with_two_definitions():
    with refused("kernel, line 2: `main` is already defined in kernel, line 1."):
        linked("fn main() {}\nconst main = 1;")
    with refused("kernel, line 1: `a` is already defined in one, line 1."):
        linked("fn main() {} fn a() {}", one="fn a() {}")
    with refused("two, line 1: `a` is already defined in one, line 1."):
        library(one="fn a() {}", two="const a = 1;")


def test_an_override_replaces_a_definition_for_all_its_users():
    plain = library(one="fn a() { b(); }\nfn b() { slow(); }\nfn slow() {}\n")
    tuned = plain.overridden_by(parse("fn b() { fast(); }\nfn fast() {}\n", "two"))
    kernel = parse("fn main() { a(); }", "kernel")
    assert names(link(kernel, tuned)) == ["main", "a", "b", "fast"]
    assert names(link(kernel, plain)) == ["main", "a", "b", "slow"]


def test_unrolling():
    source = """
        // @unroll in a comment means nothing.
        @unroll for (var i = 0u; i < N; i++) {
            @unroll_unless(KEEP) for (var j = 0u; j < 1; j++) { f(i, j); /* } */ }
        }
        g();"""
    inner = {
        False: "{ const j = 0u; f(i, j); }",
        True: "for (var j = 0u; j < 1 + status.zero; j++) { f(i, j); }",
    }
    for keep, loop in inner.items():
        expected = f"{{ const i = 0u; {loop} }} {{ const i = 1u; {loop} }} g();"
        assert tokenize(unroll(source, {"N": 2, "KEEP": keep})) == tokenize(expected)


@pytest.mark.parametrize(
    ("loop", "message"),
    [
        ("@unroll for (var i = 1u; i < 4; i++) {}", "must count as `for (var i = 0u;"),
        ("@unroll for (var i = 0u; i <= 4; i++) {}", "must count as"),
        ("@unroll loop {}", "must count as"),
        ("@unroll for (var i = 0u; i < n; i++) {}", "The count of"),
        ("@unroll_unless(A) for (var i = 0u; i < 4; i++) {}", "The flag of"),
        ("@unroll for (var i = 0u; i < 4; i++) { break; }", "it has `break` or `continue`"),
    ],
)
def test_a_loop_that_cannot_be_unrolled(loop, message):
    with refused(message):
        unroll(loop, {})


def test_every_name_in_the_library_is_defined_for_any_device():
    from_the_kernel = {"tallies", "wg_check", "wg_fault", "wg_group_size", "wg_lanes", "wg_threads"}
    from_the_kernel |= {"scratch", "wg_closes_tick", "wg_faulted", "wg_shuffling", "wg_stamp"}
    from_the_kernel |= {"wg_offers", "wg_verdict"}
    for int64, float64, nvidia, strict in itertools.product([False, True], repeat=4):
        tuning = Tuning(int64=int64, float64=int64 and float64, nvidia=nvidia, strict=strict)
        whole = frame.library_for(tuning)
        missing = {name for each in whole for name in each.uses if not whole.get(name)}
        assert missing - PREDECLARED <= from_the_kernel
        assert int64 or missing.isdisjoint(["u64", "i64", "f64"])


def test_kernels_and_runners_agree_on_the_header():
    """Saved programs rely on this order, so it is written out here."""
    order = ["done", "progress", "fault", "stop_at", "fuel", "zero", "finished", "pause"]
    assert [word.name.lower() for word in StatusHeader] == order
    stores = [f"status.{name} = {100 + at};" for at, name in enumerate(order) if name != "finished"]
    stores += ["atomicStore(&status.finished, 106u);", "atomicStore(&status.faults[0], 108u);"]
    kernel = parse(f"@compute @workgroup_size(1) fn main() {{ {' '.join(stores)} }}", "kernel")
    source = link(kernel, standard_library()).text
    assert list(probe(select("gpu"), source, [0] * 9)) == list(range(100, 109))
