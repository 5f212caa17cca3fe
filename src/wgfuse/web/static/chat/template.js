// Runs a chat template, from the tree of llm/text/portable_template.py. Values behave as Python's:
// None is null, a dict is a Map, and Jinja's Undefined is undefined. Where unsure, it throws.

/**
 * @typedef {any[]} Tree
 * @typedef {Record<string, any>} Scope
 */

const SPACE = /[\p{White_Space}\x1c-\x1f]/u;

/** @param {string} what @returns {never} */
function unknown(what = "a value of another type than usual") {
  throw new Error(
    `For this conversation, the chat template uses ${what}, which this page cannot follow.`,
  );
}

/** @param {any} x @returns {string} */
const string = (x) => (typeof x === "string" ? x : unknown());
/** @param {any} x */
const integer = (x) => (typeof x === "boolean" || Number.isSafeInteger(x) ? +x : unknown());
/** @param {any} x @returns {any[]} */
const items = (x = []) =>
  x instanceof Map ? [...x.keys()] : Array.isArray(x) ? x : [...string(x)];
/** @param {any} x */
const truth = (x) => Boolean(x?.length ?? x?.size ?? x);

/** @param {any} a @param {any} b @returns {boolean} */
function equal(a, b) {
  if (!a || !b || typeof a !== "object" || typeof b !== "object") {
    return (typeof a === "boolean" ? +a : a) === (typeof b === "boolean" ? +b : b);
  }
  if (a.constructor !== b.constructor || items(a).length !== items(b).length) return false;
  return [...a.entries()].every(([key, value]) => equal(value, b.get ? b.get(key) : b[key]));
}

/** @param {boolean} left @param {boolean} right */
const strip =
  (left, right) =>
  (/** @type {any} */ text, /** @type {any} */ letters = null) => {
    const all = [...string(text)];
    const stays = (/** @type {string} */ c) =>
      !(letters === null ? SPACE.test(c) : letters.includes(c));
    const start = all.findIndex(stays);
    return start < 0
      ? ""
      : all.slice(left ? start : 0, right ? all.findLastIndex(stays) + 1 : undefined).join("");
  };

/** @param {number} start @param {number} stop @param {number} step */
function range(start, stop, step) {
  const length = Math.ceil((stop - start) / step);
  return step && length <= 1e5 ? Array.from({ length }, (_, i) => start + i * step) : unknown();
}

/** @type {Record<string, (...values: any[]) => any>} Their operands have been worked out. */
const FUNCTIONS = {
  array: (...values) => values,
  dict: (...flat) => new Map(flat.flatMap((key, i) => (i % 2 ? [] : [[key, flat[i + 1]]]))),
  text(x = "") {
    if (typeof x === "boolean") return x ? "True" : "False";
    return x === null ? "None" : typeof x === "number" ? `${x}` : string(x);
  },
  concat: (...texts) => texts.join(""),
  item(x, key) {
    if (x instanceof Map) return x.get(key);
    if (x === undefined) return unknown("something that is not defined");
    return x?.length && typeof key !== "string" ? items(x).at(integer(key)) : undefined;
  },
  slice(x, start, stop, by) {
    const [all, step] = [Array.isArray(x) ? x : [...string(x)], integer(by ?? 1)];
    const [low, high] = step > 0 ? [0, all.length] : [-1, all.length - 1];
    const [from, to] = [start, stop].map((end, i) => {
      if (end === null) return step > 0 === !i ? low : high;
      return Math.min(Math.max(integer(end) < 0 ? end + all.length : +end, low), high);
    });
    const taken = range(from, to, step).map((i) => all[i]);
    return x === all ? taken : taken.join("");
  },
  "+"(a, b) {
    if (Array.isArray(a) && Array.isArray(b)) return [...a, ...b];
    return typeof a === "string" ? a + string(b) : integer(a) + integer(b);
  },
  "-": (a, b) => integer(a) - integer(b),
  "*": (a, b) =>
    typeof a === "string" ? a.repeat(Math.max(integer(b), 0)) : integer(integer(a) * integer(b)),
  "//": (a, b) => integer(Math.floor(integer(a) / integer(b))),
  "%": (a, b) => a - b * FUNCTIONS["//"](a, b),
  not: (x) => !truth(x),
  eq: equal,
  ne: (a, b) => !equal(a, b),
  lt: (a, b) => integer(a) < integer(b),
  gt: (a, b) => integer(a) > integer(b),
  lteq: (a, b) => integer(a) <= integer(b),
  gteq: (a, b) => integer(a) >= integer(b),
  in: (x, all) =>
    typeof all === "string" ? all.includes(string(x)) : items(all).some((y) => equal(x, y)),
  notin: (x, all) => !FUNCTIONS.in(x, all),
  strip: strip(true, true),
  lstrip: strip(true, false),
  rstrip: strip(false, true),
  startswith: (text, parts) => [parts].flat().some((part) => string(text).startsWith(string(part))),
  endswith: (text, parts) => [parts].flat().some((part) => string(text).endsWith(string(part))),
  lower: (text) => string(text).toLowerCase(),
  upper: (text) => string(text).toUpperCase(),
  split(text, mark, most = -1) {
    const parts = string(text).split(string(mark) || unknown());
    return most < 0 || most >= parts.length
      ? parts
      : [...parts.slice(0, most), parts.slice(most).join(mark)];
  },
  replace: (text, old, now) => FUNCTIONS.split(text, old).join(string(now)),
  get: (x, key, ...rest) =>
    x instanceof Map ? [...(x.has(key) ? [x.get(key)] : rest), null][0] : unknown(),
  length: (x) => items(x).length,
  first: (x) => items(x)[0],
  last: (x) => items(x).at(-1),
  list: items,
  default: (x, other, ifFalse) => (x === undefined || (truth(ifFalse) && !truth(x)) ? other : x),
  "is defined": (x) => x !== undefined,
  "is undefined": (x) => x === undefined,
  "is none": (x) => x === null,
  "is true": (x) => x === true,
  "is false": (x) => x === false,
  "is string": (x) => typeof x === "string",
  "is mapping": (x) => x instanceof Map,
  "is iterable": (x) => x === undefined || typeof x === "string" || x instanceof Object,
  range(...given) {
    const [start, stop, step = 1] = (given.length > 1 ? given : [0, ...given]).map(integer);
    return range(start, stop, step);
  },
  raise(message) {
    throw new Error(FUNCTIONS.text(message));
  },
  date: (form, now) =>
    form.replace(/%(.)/g, (/** @type {string} */ _, /** @type {string} */ code) => {
      const style = code < "a" ? "long" : "short";
      if (/[ab]/i.test(code))
        return now.toLocaleString("en-US", { [/a/i.test(code) ? "weekday" : "month"]: style });
      const [Y, m, d] = [now.getFullYear(), now.getMonth() + 1, now.getDate()];
      return `${{ Y, y: Y % 100, m, d, H: now.getHours(), M: now.getMinutes() }[code]}`.padStart(
        2,
        "0",
      );
    }),
};

/** @type {Record<string, (scope: Scope, ...operands: any[]) => any>} A statement may give an exit. */
const FORMS = {
  const: (_, value) => value,
  name: (scope, name) => scope[name],
  unknown: (_, what) => unknown(what),
  if: (scope, test, yes, no) => run(truth(run(test, scope)) ? yes : no, scope),
  and: (scope, a, b, x = run(a, scope)) => (truth(x) ? run(b, scope) : x),
  or: (scope, a, b, x = run(a, scope)) => (truth(x) ? x : run(b, scope)),
  select: (scope, name, all, test) =>
    items(run(all, scope)).filter((x) =>
      truth(run(test, { ...scope, __proto__: null, [name]: x })),
    ),
  write: (scope, ...parts) => void scope["#out"].push(...parts.map((part) => run(part, scope))),
  set: (scope, name, value) => void (scope[name] = run(value, scope)),
  store: (scope, name, key, value) => void scope[name].set(key, run(value, scope)),
  scope: (scope, body) => run(body, { ...scope, __proto__: null }),
  break: () => "break",
  continue: () => "continue",
  block(scope, ...body) {
    let exit;
    for (const statement of body) exit ??= run(statement, scope);
    return exit;
  },
  for(scope, name, all, test, body) {
    /** @type {any[]} */
    const kept = FORMS.select(scope, name, all, test);
    const { length } = kept;
    kept.some((x, i) => {
      const counts = {
        index: i + 1,
        index0: i,
        revindex: length - i,
        revindex0: length - i - 1,
        length,
      };
      const ends = {
        first: !i,
        last: i === length - 1,
        previtem: kept[i - 1],
        nextitem: kept[i + 1],
      };
      const loop = new Map(Object.entries({ ...counts, ...ends, depth: 1, depth0: 0 }));
      return FORMS.scope({ ...scope, loop, [name]: x }, body) === "break";
    });
  },
};

/** @param {Tree} tree @param {Scope} scope @returns {any} */
function run([name, ...operands], scope) {
  if (name in FORMS) return FORMS[name](scope, ...operands);
  return FUNCTIONS[name](...operands.map((operand) => run(operand, scope)));
}

/** @param {Tree} tree @param {Scope} variables @param {object[]} conversation @param {Date} now */
export function render(tree, variables, conversation, now) {
  const messages = conversation.map((message) => new Map(Object.entries(message)));
  /** @type {string[]} */
  const out = [];
  const functions = { strftime_now: now, raise_exception: true, namespace: true, range: true };
  FORMS.scope({ ...variables, ...functions, messages, "#out": out }, tree);
  return out.join("");
}
