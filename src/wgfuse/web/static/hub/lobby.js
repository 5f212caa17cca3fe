// Where a room's link leads. It asks the relay what the room runs, and goes to that page.

import { element, make, show } from "../shared/dom.js";
import { RelayClient, codeIn, secret } from "../room/relay.js";

/** @type {{searches: {path: string, title: string, digest: string, own: boolean}[]}} */
const { searches } = JSON.parse(element("data").textContent);
const isNew = !location.hash; // A shared room may be for any problem, even while it is empty.
if (isNew) history.replaceState(null, "", `#${secret()}`);
const code = codeIn(location.hash);

/** @param {RelayClient} relay */
function follow({ inside, members, trouble }) {
  const known = members.map(({ problem }) => searches.find((it) => it.digest === problem.digest));
  const own = searches.filter((it) => it.own);
  const only = isNew && inside && own.length === 1 ? own[0] : undefined;
  const search = known.find(Boolean) ?? only;
  if (search) return location.replace(`${search.path}#${code}`);
  element("choice").hidden = !inside || members.length > 0;
  if (!inside) return show("state", `${trouble} This page keeps trying.`);
  if (!members.length) return show("state", "Nobody is here yet.");
  const advice = "Join it from Python, or paste this link into an exported page of that problem.";
  show(
    "state",
    `This room runs “${members[0].problem.name}”, in a form that the hub has no page for. ${advice}`,
  );
}

document.title = "A room · wgfuse";
addEventListener("hashchange", () => location.reload());
show("command", `wgfuse evolve TASK --time-limit 600 --room ${location.href}`);
for (const { path, title } of searches) {
  element("searches").append(make("a", { className: "button", href: `${path}#${code}` }, title));
}
if (code) {
  show("state", "Calling the hub.");
  const room = { hub: new URL(".", location.href).href, code };
  /** @type {RelayClient} */
  const relay = new RelayClient(room, null, () => follow(relay));
} else {
  show("state", "This link is cut short, or damaged: it must end in # and 32 hex digits.");
}
