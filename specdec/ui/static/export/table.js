// Makes a CSV with a row for each drafted token, as ui/export/table.py does for the command. That module
// says why the text is quoted as it is, and a test holds the two equal.

import { LANES } from "../race/race.js";

/** The second argument comes from table.py. */
export function csv({ race, lanes }, { columns: draftColumns, chunkColumns, escaped }) {
  const [columns, rowsOf] = race.servers ? [chunkColumns, chunks] : [draftColumns, drafts];
  const unsafe = new RegExp(escaped, "gu");
  const code = (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const quoted = (text) => `"${JSON.stringify(text).replace(unsafe, code).replaceAll('"', '""')}"`;
  const cell = (row, name) => (name.endsWith("text") && name in row ? quoted(row[name]) : (row[name] ?? ""));
  const rows = LANES.flatMap((lane) => [...rowsOf(lane, lanes[lane])]);
  const lines = [columns, ...rows.map((row) => columns.map((name) => cell(row, name)))];
  return `\ufeff${lines.map((cells) => `${cells.join(",")}\r\n`).join("")}`;
}

function chunks(lane, steps) {
  return steps.map(({ text, clock, tokens, writer, rounds }, index) => {
    const sum = (key) => (rounds.length ? rounds.reduce((total, round) => total + round[key], 0) : null);
    return { lane, chunk: index + 1, seconds: clock, tokens, text, writer, drafted: sum("drafted"), accepted: sum("accepted") };
  });
}

function* drafts(lane, steps) {
  let written = 0;
  for (const [index, { nodes, decisions, seconds, token_ids: tokens }] of steps.entries()) {
    const depths = [];
    for (const [at, { token, text, parent, source, verdict }] of nodes.entries()) {
      const depth = (depths[at] = 1 + (depths[parent] ?? 0));
      if (source === "target") continue;
      const option = decisions.find(({ after }) => after === parent)?.options.find((option) => option.token === token);
      const kept = nodes.find((node) => node.parent === parent && !["rejected", "discarded"].includes(node.verdict));
      yield {
        ...{ lane, round: index + 1, depth, token, text, source, verdict, p: option?.p, q: option?.q },
        ...(kept && { kept_token: kept.token, kept_text: kept.text }),
        ...{ position: written + depth, node: at + 1, parent: parent + 1 },
        ...{ draft_seconds: seconds.draft, target_seconds: seconds.target, verify_seconds: seconds.verify },
      };
    }
    written += tokens.length;
  }
}
