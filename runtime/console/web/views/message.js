// One message in full.

import { h } from "../dom.js";
import { bytes, dateTime } from "../format.js";
import { bytesOf, headersOf, layOut, preview } from "../payload.js";
import { blockLink, facts } from "../widgets.js";

/** @import { Child } from "../dom.js" */
/** @import { Message } from "../types.js" */

/** @type {import("../widgets.js").Column<Message>} */
export const payloadColumn = { title: "Payload", look: "fill mono", cell: preview };

/** @param {Message} message */
function download(message) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([bytesOf(message)], { type: "application/octet-stream" }));
  link.download = `${message.id.replace(/[^\w-]/g, "_")}.bin`;
  link.click();
  URL.revokeObjectURL(link.href);
}

/**
 * @param {Message} message
 * @param {[string, Child][]} more The facts that its view knows.
 */
export function messageDetail(message, more) {
  const { form, lines, size, cut } = layOut(message);
  const headers = headersOf(message);
  return [
    facts([
      ["Id", h("code", null, message.id)],
      ...more,
      ["Destination", blockLink(message.destination)],
      ["Sent", dateTime(message.timestamp)],
      ["Expires", dateTime(message.expires_at)],
      ["Priority", message.priority],
      ["Correlation id", message.correlation_id],
      ["Reply to", blockLink(message.reply_to)],
    ]),
    headers.length > 0 && [h("h3", null, "Headers"), facts(headers.map(([name, value]) => [name, h("code", null, value)]))],
    h(
      "div.title",
      null,
      h("h3", null, "Payload", h("span.tally", null, `${form}, ${bytes(size)}`)),
      h("button", { type: "button", onclick: () => download(message) }, "Download"),
    ),
    h("pre.payload", { class: form }, lines.join("\n")),
    cut && h("p.footnote", null, "Only the start is shown. Download it to see the rest."),
  ];
}
