// The series that match a search, the most unusual first.

import { get, link } from "./api.js";
import { h } from "./dom.js";
import { empty, panel, recent, seriesTable } from "./parts.js";
import { count } from "./words.js";

const PAGE = 25, MOST_LISTED = 1000;

export async function searchView(query) {
  const q = query.get("q") ?? "", skipped = Math.min(Math.max(parseInt(query.get("skip")) || 0, 0), MOST_LISTED - PAGE);
  const title = q ? `Search: ${q}` : "Series";
  // A selector is seldom valid while it is being typed.
  if (q.includes("{") && !q.endsWith("}")) return page(title, null, empty("Finish the selector with }"));
  const { series, total } = await get("series", { q, limit: skipped + PAGE }), rows = series.slice(skipped);
  if (!rows.length) {
    return page(title, null, empty(q ? 'No series matches. Search by words of the name and labels, or by a selector such as orders{shop=~"eu.*"}.' : "No series yet."));
  }
  const end = skipped + rows.length, turn = (text, skip) => h("a.button", { href: link("series", { q, skip: skip || null }) }, text);
  return page(title, `${count(skipped + 1)}–${count(end)} of ${count(total)}, the most unusual first`,
    seriesTable(rows, await Promise.all(rows.map(recent)), { full: true }),
    h("footer", skipped > 0 && turn("Previous", Math.max(skipped - PAGE, 0)), end < Math.min(total, MOST_LISTED) && turn("Next", end)));
}

const page = (title, aside, ...content) =>
  ({ title, section: "series", content: [h("h1.unseen", title), panel("Series", aside, content)] });
