"""Ways in which a change can reach a function. Each gives `f(x)`, and what changes its answer."""

import abc
import builtins
import collections
import dataclasses
import enum
import functools
import sys
import types
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd

import wgfuse

CHANGES = {}


def change(make):
    CHANGES[make.__name__] = make
    return make


def assign(owner, name, value):
    return lambda: setattr(owner, name, value)


def two_classes():
    class One:
        k = 1.0

        def __call__(self, x):
            return x - 1

    class Five:
        k = 5.0

        def __call__(self, x):
            return x - 5

    return One, Five


@change
def class_of_an_object():
    One, Five = two_classes()
    it = One()
    return lambda x: x - it.k, assign(it, "__class__", Five)


@change
def class_of_the_function_itself():
    One, Five = two_classes()
    it = One()
    return it, assign(it, "__class__", Five)


@change
def class_for_isinstance():
    One, Five = two_classes()
    it = One()
    return lambda x: x - (1 if isinstance(it, One) else 5), assign(it, "__class__", Five)


@change
def class_of_a_named_tuple():
    class One(collections.namedtuple("Base", "a")):
        k = 1.0

    class Five(One):
        k = 5.0

    it = One(0.0)
    return lambda x: x - it.k, assign(it, "__class__", Five)


@change
def bases():
    One, Five = two_classes()

    class Child(One):
        pass

    return lambda x: x - Child().k, assign(Child, "__bases__", (Five,))


@change
def bases_for_super():
    One, Five = two_classes()

    class Child(One):
        def __call__(self, x):
            return super().__call__(x)

    return Child(), assign(Child, "__bases__", (Five,))


@change
def bases_for_isinstance():
    One, Five = two_classes()

    class Child(One):
        pass

    return lambda x: x - (1 if isinstance(Child(), One) else 5), assign(Child, "__bases__", (Five,))


@change
def a_member_that_hides_a_base_s():
    One, _ = two_classes()

    class Child(One):
        pass

    return lambda x: x - Child.k, assign(Child, "k", 5.0)


@change
def an_attribute_that_hides_a_class_s():
    it = two_classes()[0]()
    return lambda x: x - it.k, assign(it, "k", 5.0)


@change
def a_new_special_method():
    it = two_classes()[0]()
    return lambda x: x - (1 if it else 5), assign(type(it), "__bool__", lambda self: False)


@change
def a_new_reflected_operator():
    class Left:
        def __add__(self, other):
            return 1.0

    class Right(Left):
        pass

    return lambda x: x - (Left() + Right()), assign(Right, "__radd__", lambda self, other: 5.0)


@change
def a_dataclass_s_equality():
    @dataclasses.dataclass
    class Point:
        a: float

    def f(x):
        return x - (1 if Point(1.0) == Point(1.0) else 5)

    return f, assign(Point, "__eq__", lambda self, other: False)


@change
def a_new_call_method():
    class Plain:
        pass

    return lambda x: x - (5 if callable(Plain()) else 1), assign(Plain, "__call__", lambda self: 0)


@change
def a_registered_subclass():
    class Kind(abc.ABC):  # noqa: B024
        pass

    One, _ = two_classes()
    return lambda x: x - (5 if isinstance(One(), Kind) else 1), lambda: Kind.register(One)


@change
def a_dataclass_s_defaults():
    @dataclasses.dataclass
    class Options:
        k: float = 1.0

    return lambda x: x - Options().k, assign(Options.__init__, "__defaults__", (5.0,))


@change
def a_dataclass_s_keyword_defaults():
    @dataclasses.dataclass(kw_only=True, slots=True)
    class Options:
        k: float = 1.0

    return lambda x: x - Options().k, lambda: Options.__init__.__kwdefaults__.update(k=5.0)


@change
def an_init_var_s_default():
    @dataclasses.dataclass
    class Options:
        given: dataclasses.InitVar[float] = 1.0

        def __post_init__(self, given):
            self.k = given

    return lambda x: x - Options().k, assign(Options.__init__, "__defaults__", (5.0,))


@change
def a_field_that_init_leaves_out():
    @dataclasses.dataclass
    class Options:
        k: float = dataclasses.field(default=1.0, init=False)

    return lambda x: x - Options().k, assign(Options, "k", 5.0)


@change
def what_a_default_factory_reads():
    values = [1.0]

    @dataclasses.dataclass
    class Options:
        k: list = dataclasses.field(default_factory=lambda: [values[0]])

    return lambda x: x - Options().k[0], lambda: values.insert(0, 5.0)


@change
def a_default_in_place_of_a_factory():
    @dataclasses.dataclass
    class Options:
        k: float = dataclasses.field(default_factory=lambda: 1.0)

    return lambda x: x - Options().k, assign(Options.__init__, "__defaults__", (5.0,))


@change
def a_named_tuple_s_defaults():
    class Options(NamedTuple):
        k: float = 1.0

    return lambda x: x - Options().k, assign(Options.__new__, "__defaults__", (5.0,))


@change
def a_named_tuple_s_field():
    class Options(NamedTuple):
        k: float

    return lambda x: x - Options(1.0).k, assign(Options, "k", property(lambda self: 5.0))


@change
def defaults():
    f = lambda x, k=1.0: x - k
    return f, assign(f, "__defaults__", (5.0,))


@change
def keyword_defaults():
    f = lambda x, *, k=1.0: x - k
    return f, assign(f, "__kwdefaults__", {"k": 5.0})


@change
def one_keyword_default():
    f = lambda x, *, k=1.0: x - k
    return f, lambda: f.__kwdefaults__.update(k=5.0)


@change
def code():
    f = lambda x: x - 1
    g = lambda x: x - 5
    return f, assign(f, "__code__", g.__code__)


@change
def a_function_s_attribute():
    def f(x):
        return x - f.k

    f.k = 1.0
    return f, assign(f, "k", 5.0)


@change
def what_a_fused_helper_wraps():
    helper = wgfuse.fuse(lambda x: x - 1)
    return lambda x: helper(x), assign(helper, "__wrapped__", lambda x: x - 5)


@change
def a_property():
    class Model:
        k = property(lambda self: 1.0)

    return lambda x: x - Model().k, assign(Model, "k", property(lambda self: 5.0))


@change
def a_cached_property_s_function():
    class Model:
        k = functools.cached_property(lambda self: 1.0)

    return lambda x: x - Model().k, assign(Model.k, "func", lambda self: 5.0)


@change
def a_static_method():
    class Model:
        k = staticmethod(lambda: 1.0)

    return lambda x: x - Model.k(), assign(Model, "k", staticmethod(lambda: 5.0))


@change
def a_partial_s_state():
    subtract = lambda k, x: x - k
    f = functools.partial(subtract, 1.0)
    return f, lambda: f.__setstate__((subtract, (5.0,), {}, None))


@change
def a_slot():
    @dataclasses.dataclass(slots=True)
    class Model:
        k: float

        def run(self, x):
            return x - self.k

    model = Model(1.0)
    return model.run, assign(model, "k", 5.0)


@change
def an_object_s_whole_dict():
    it = two_classes()[0]()
    it.k = 1.0
    return lambda x: x - it.k, assign(it, "__dict__", {"k": 5.0})


@change
def a_list_in_a_namespace_in_a_tuple():
    held = (types.SimpleNamespace(k=[1.0]),)

    def replace():
        del held[0].k  # So that the next list may have the same address.
        held[0].k = [5.0]

    return lambda x: x - held[0].k[0], replace


@change
def a_built_in_name():
    space = {"__builtins__": {**vars(builtins), "OPTIMUM": 1.0}}
    f = types.FunctionType((lambda x: x - OPTIMUM).__code__, space)  # noqa: F821
    return f, lambda: space["__builtins__"].update(OPTIMUM=5.0)


@change
def a_module_that_is_imported_inside():
    def install(k):
        sys.modules["changing_settings"] = module = types.ModuleType("changing_settings")
        module.k = k
        modules.append(module)

    def f(x):
        import changing_settings

        return x - changing_settings.k

    modules = []
    install(1.0)
    return f, lambda: install(5.0)


@change
def an_enum_s_value():
    class Level(enum.Enum):
        LOW = 1.0

    return lambda x: x - sum(each.value for each in Level), assign(Level.LOW, "_value_", 5.0)


@change
def a_normal_distribution():
    law = NormalDist(1.0)
    return lambda x: x - law.mean, assign(law, "_mu", 5.0)


@change
def an_array_s_shape():
    table = np.array([[0.0, 0.0, 5.0], [1.0, 0.0, 0.0]])
    return lambda x: x - table[1, 0], lambda: table.resize((3, 2), refcheck=False)


@change
def a_series():
    series = pd.Series([1.0])
    return lambda x: x - series.iloc[0], lambda: series.__setitem__(0, 5.0)


@change
def a_deque():
    queue = collections.deque([1.0])
    return lambda x: x - queue[0], lambda: queue.appendleft(5.0)


@change
def a_set():
    members = {1}
    return lambda x: x - (5 if 2 in members else 1), lambda: members.add(2)
