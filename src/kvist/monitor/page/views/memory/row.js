// An artifact as a row of a list.

import { h } from "../../lib/dom.js";
import { age, counted } from "../../lib/format.js";
import { artifactUrl } from "../../lib/urls.js";

export const artifactLink = ({ id }) => h("a.row.artifact-row", { href: artifactUrl(id) });

export const artifactCells = artifact => [
  kindBadge(artifact),
  h(
    "span.subject",
    h("span.preview", { dir: "auto", class: artifact.superseded && "muted" }, artifact.preview),
    h(
      "span.origin",
      h("bdi.mono.clipped", artifact.scope),
      artifact.agent && h("span.clipped", "by ", h("bdi", artifact.agent)),
      artifact.rating.count > 0 && rating(artifact.rating),
    ),
  ),
  h("span.amount.updated", age(artifact.created)),
];

export const kindBadge = ({ kind, superseded }) =>
  h("span.badge.artifact-kind", { "data-kind": !superseded && kind }, superseded ? "superseded" : kind);

export const rating = ({ average, count }) =>
  h("span.number", h("span.stars", "★"), ` ${average.toFixed(1)} from ${counted(count, "rating")}`);
