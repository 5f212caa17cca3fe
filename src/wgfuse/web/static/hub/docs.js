// Shows the hub's OpenAPI document, with no script from elsewhere.

import { element, make, show } from "../shared/dom.js";
import { ask } from "../shared/requests.js";
import { table } from "../shared/tables.js";

/** @typedef {Record<string, any>} Part Of the document. */

const BOUNDS = {
  minimum: "at least #",
  exclusiveMinimum: "above #",
  maximum: "at most #",
  maxLength: "up to # characters",
  minItems: "at least # items",
  maxItems: "at most # items",
};

/** @param {Part} schema @returns {(Node | string)[]} */
function typeOf(schema) {
  const name = schema.$ref?.split("/").pop();
  if (name) return [make("a", { href: `#${name}` }, name)];
  if (schema.anyOf)
    return schema.anyOf.flatMap((/** @type {Part} */ it) => [" or ", ...typeOf(it)]).slice(1);
  if (schema.enum || schema.const) return [(schema.enum ?? [schema.const]).join(" | ")];
  const bounds = Object.entries(BOUNDS).filter(([key]) => key in schema);
  const limits = bounds.map(([key, words]) => words.replace("#", schema[key])).join(", ");
  const items = schema.items ? [" of ", ...typeOf(schema.items)] : [];
  return [schema.type ?? "text", " ", make("small", {}, limits), ...items];
}

/** @param {string} name @param {Part} schema */
function fieldOf(name, schema) {
  const usual = schema.default ? ` By default, ${schema.default}.` : "";
  const cells = [[make("code", {}, name)], typeOf(schema), [schema.description ?? "", usual]];
  return cells.map((parts) => make("td", {}, ...parts));
}

/** @param {Part} holder A request's body, or a response. */
function contentOf(holder) {
  return Object.entries(holder.content ?? {}).flatMap(([kind, { schema }]) => {
    return schema?.$ref ? typeOf(schema) : [kind];
  });
}

/** @param {string} path @param {string} method @param {Part} it */
function operationOf(path, method, it) {
  const plain = method === "get" && !path.includes("{");
  const place = plain ? make("a", { href: `.${path}` }, path) : path;
  /** @type {Part[]} */
  const parameters = it.parameters ?? [];
  const fields = parameters.map(({ name, schema }) => fieldOf(name, schema));
  const answers = Object.entries(it.responses).map(([status, answer]) => {
    return [[status], contentOf(answer), [answer.description]].map((all) => make("td", {}, ...all));
  });
  return [
    make("h2", {}, make("code", {}, `${method.toUpperCase()} `, place)),
    make("p", {}, it.description),
    ...(it.requestBody ? [make("p", {}, "Its body is a ", ...contentOf(it.requestBody), ".")] : []),
    ...(fields.length ? [table("", ["Parameter", "Type", "Meaning"], fields)] : []),
    table("", ["Status", "Body", "Meaning"], answers),
  ];
}

/** @param {Part} api */
function draw({ info, paths, components }) {
  show("about", info.description);
  for (const [path, methods] of Object.entries(paths)) {
    for (const [method, it] of Object.entries(methods)) {
      element("operations").append(...operationOf(path, method, it));
    }
  }
  for (const [id, { description, properties }] of Object.entries(components.schemas)) {
    const fields = Object.entries(properties).map(([name, schema]) => fieldOf(name, schema));
    const heads = ["Field", "Type", "Meaning"];
    element("schemas").append(make("h3", { id }, id), table(description ?? "", heads, fields));
  }
}

document.title = "API · wgfuse";
ask("openapi.json").then(draw, (error) => show("problem", error.message));
