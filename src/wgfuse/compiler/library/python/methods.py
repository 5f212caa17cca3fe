"""The methods of lists, tuples, dicts and strings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from wgfuse.compiler.frontend.flow import choices
from wgfuse.compiler.frontend.numbers import scalars
from wgfuse.compiler.frontend.operations import indexing, iteration, lists
from wgfuse.compiler.frontend.operations.comparisons import is_item
from wgfuse.compiler.frontend.state.context import Context
from wgfuse.compiler.frontend.values import (
    DictView,
    Ref,
    Stored,
    assemble,
    class_of,
    specialisations_of,
)
from wgfuse.compiler.frontend.wording import describe
from wgfuse.compiler.library.primitives import expect, primitive
from wgfuse.compiler.library.registry import OMITTED, handles, stands_in

# Lists


@handles(list.append, method=(list, "append"), keeps=True)
def _append(cx: Context, target: Ref, item: object, /) -> None:
    lists.extend(cx, target, (item,))


@handles(list.extend, method=(list, "extend"), consumes=True, keeps=True)
def _extend(cx: Context, target: Ref, iterable: object, /) -> None:
    lists.extend(cx, target, lists.held(cx, iteration.to_list(cx, iterable)))


@handles(list.pop, method=(list, "pop"))
def _pop(cx: Context, target: Ref, index: object = -1, /) -> object:
    at = scalars.index(cx, index, "The index of `pop`")
    if isinstance(at, int) and (at in (0, -1) or not isinstance(lists.held(cx, target), Stored)):
        return lists.pop(cx, target, at)
    return cx.call(_take_out, [target, at], {})


def _take_out(target: Any, index: int) -> Any:
    item = target[index]
    for i in range(index % len(target) + 1, len(target)):
        target[i - 1] = target[i]
    target.pop()
    return item


@handles(list.insert, method=(list, "insert"), keeps=True)
def _insert(cx: Context, target: Ref, index: object, item: object, /) -> None:
    items, at = lists.held(cx, target), scalars.index(cx, index, "The index of `insert`")
    if isinstance(at, int) and not isinstance(items, Stored):
        lists.replace(cx, target, (*items[:at], item, *items[at:]))
    else:
        cx.call(_put_in, [target, at, item], {})


def _put_in(target: Any, index: int, item: Any) -> None:
    last = len(target)
    place = min(index, last) if index >= 0 else max(index + last, 0)
    target.append(item)
    for i in range(last, place, -1):
        target[i] = target[i - 1]
    target[place] = item


@primitive
def _become(cx: Context, target: Ref, source: Ref) -> None:
    """Gives a list the items of a new one, which nothing else refers to."""
    cx.replace(target, cx.held(source))


@stands_in(list.__setitem__, method=(list, "__setitem__"))
def _set_slice(target: Any, key: Any, value: Any, /) -> None:
    start, stop, step = key.start, key.stop, key.step
    expect(step is None, "A slice of a list with a step cannot be changed.", "Use a NumPy array.")
    if start is None and stop is None:
        _become(target, list(value))
        return
    head = target[: start or 0]
    tail = [] if stop is None else target[len(head) + len(target[key]) :]
    _become(target, head + list(value) + tail)


@stands_in(list.__delitem__, method=(list, "__delitem__"))
def _delete(target: Any, key: Any, /) -> None:
    if isinstance(key, slice):
        target[key] = []
    else:
        target.pop(key)


@handles(list.clear, method=(list, "clear"))
@handles(dict.clear, method=(dict, "clear"))
def _clear(cx: Context, target: Ref, /) -> None:
    cx.replace(target, {})


@stands_in(list.reverse, method=(list, "reverse"))
def _reverse(target: Any, /) -> None:
    _become(target, target[::-1])


@stands_in(list.remove, method=(list, "remove"))
def _remove(target: Any, item: Any, /) -> None:
    target.pop(target.index(item))


@stands_in(list.index, method=(list, "index"))
@stands_in(tuple.index, method=(tuple, "index"))
def _index(items: Any, item: Any, /) -> int:
    for i, each in enumerate(items):
        if is_item(each, item):
            return i
    raise ValueError("the item is not in the sequence")


@stands_in(list.count, method=(list, "count"))
@stands_in(tuple.count, method=(tuple, "count"))
def _count(items: Any, item: Any, /) -> int:
    return sum(1 for each in items if is_item(each, item))


# Named tuples


@handles(method=(tuple, "_replace"), keeps=True)
def _replace(cx: Context, source: Any, /, **changes: object) -> object:
    if unknown := changes.keys() - set(source._fields):
        cx.refuse(
            f"`{type(source).__name__}` has no field `{unknown.pop()}`.", "Name one that it has."
        )
    return assemble(type(source), map(changes.get, source._fields, source))


@handles(method=(tuple, "_asdict"), keeps=True)
def _asdict(cx: Context, source: Any, /) -> Ref:
    return cx.new(dict, dict(zip(source._fields, source, strict=True)))


# Dicts


@handles(dict, method=(dict, "copy"), consumes=True, keeps=True)
def _dict(cx: Context, source: Any = (), /, **more: object) -> Ref:
    source = choices.present(cx, source, "`dict`")
    made = cx.new(dict, cx.contents(source) if class_of(source) is dict else {})

    def add(pair: object) -> None:
        entry = iteration.collect(cx, pair)
        if len(entry) != 2:
            cx.refuse("`dict` needs pairs of a key and a value.", "Make them with `zip`.")
        indexing.set_item(cx, made, indexing.dict_key(cx, entry[0]), entry[1])

    if class_of(source) is not dict:
        iteration.for_each(cx, source, add, unroll=True)
    cx.replace(made, {**cx.contents(made), **more})  # type: ignore[dict-item]
    return made


@handles(dict.update, method=(dict, "update"), consumes=True, keeps=True)
def _update(cx: Context, target: Ref, source: Any = (), /, **more: object) -> None:
    changes = cx.contents(_dict(cx, source, **more))
    cx.replace(target, {**cx.contents(target), **changes})


@handles(dict.get, method=(dict, "get"), keeps=True)
def _get(cx: Context, source: Ref, key: object, default: object = None, /) -> object:
    return choices.over(cx, lambda one: indexing.look_up(cx, source, one, lambda: default), key)


@stands_in(vars(dict)["fromkeys"])
def _fromkeys(keys: Any, value: Any = None, /) -> Any:
    return {key: value for key in keys}  # noqa: C420


@stands_in(dict.setdefault, method=(dict, "setdefault"))
def _setdefault(target: Any, key: Any, default: Any = None, /) -> Any:
    if key not in target:
        target[key] = default
    return target[key]


@handles(dict.pop, method=(dict, "pop"))
@handles(dict.__delitem__, method=(dict, "__delitem__"))
def _pop_key(cx: Context, target: Ref, key: object, default: object = OMITTED, /) -> object:
    contents, name = dict(cx.contents(target)), indexing.dict_key(cx, key)
    value = contents.pop(name, default)
    if value is OMITTED:
        cx.fault(KeyError, repr(name))
    cx.replace(target, contents)
    return value


def _view(part: str) -> None:
    @handles(getattr(dict, part), method=(dict, part))
    def view(cx: Context, source: Ref, /) -> DictView:
        return DictView(source, part)


# Strings. They are known in full, so Python itself does the work.


def _on_text(function: Callable[..., object], method: str | None = None) -> None:
    @handles(function, method=(str, method) if method else None)
    def handler(cx: Context, *args: object) -> object:
        for arg in args:
            if not _is_plain(arg):
                cx.refuse(
                    f"Text cannot be made from {describe(arg)} that depends on the data.",
                    "Return the numbers, and format them outside.",
                    specialisations_of(arg) or None,
                )
        try:
            result = function(*args)
        except (IndexError, KeyError, TypeError, ValueError) as error:
            cx.fault(type(error), str(error))
        if isinstance(result, str):
            return cx.text(result)
        return lists.new(cx, result) if isinstance(result, list) else result


def _is_plain(value: object) -> bool:
    return (
        all(map(_is_plain, value))
        if isinstance(value, tuple)
        else isinstance(value, str | int | float)
    )


for _part in "keys", "values", "items":
    _view(_part)
for _name in "lower upper strip startswith endswith split replace format".split():  # noqa: SIM905
    _on_text(getattr(str, _name), _name)
_on_text(str)
