// Keiyaku for Pi: native tools, a /keiyaku overlay and a status entry, over one `keiyaku mcp`.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { matchesKey, truncateToWidth, visibleWidth, wrapTextWithAnsi } from "@earendil-works/pi-tui";

const [PROGRAM, ...ARGUMENTS] = ["keiyaku", "mcp"];
const REFRESH_MS = 5000;
const OPEN_REFRESH_MS = 1000; // While the overlay is open.
const MOST_ROWS = 200; // Of each section.
const MOST_CHARACTERS = 2000; // Of each row.
const BORDER_COLUMNS = 4;
const BORDER_AND_MARGIN_ROWS = 6;

async function connect(cwd) {
  const child = spawn(PROGRAM, ARGUMENTS, { cwd, stdio: ["pipe", "pipe", "ignore"] });
  const waiting = new Map();
  let lastId = 0;
  let ended;
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  const end = () => {
    ended = new Error("keiyaku mcp has ended; /reload starts it again");
    for (const request of waiting.values()) request.reject(ended);
  };
  child.on("error", end).on("exit", end).stdin.on("error", end);
  createInterface({ input: child.stdout }).on("line", (line) => {
    const { id, method, params, result, error } = JSON.parse(line);
    if (method === "notifications/progress") waiting.get(params.progressToken)?.progress?.(params.message);
    else if (error) waiting.get(id)?.reject(new Error(error.message));
    else if (!method) waiting.get(id)?.resolve(result);
  });

  const request = (method, params, signal, progress) => {
    const id = ++lastId;
    return new Promise((resolve, reject) => {
      if (ended) return reject(ended);
      waiting.set(id, { resolve, reject, progress });
      signal?.addEventListener("abort", () => {
        send({ method: "notifications/cancelled", params: { requestId: id } });
        reject(new Error("Stopped watching. The work goes on."));
      });
      send({ id, method, params: { ...params, _meta: { progressToken: id } } });
    }).finally(() => waiting.delete(id));
  };
  const clientInfo = { name: "keiyaku-pi", version: "1" };
  await request("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
  send({ method: "notifications/initialized" });
  return { request, close: () => child.stdin.end() };
}

/** One number of the status entry: "?" if it could not be read, and "-" where there is no World. */
function count(board, total, noun) {
  const nouns = `${noun}s`;
  if (!board.totals || board.unreadable[nouns]) return `? ${nouns}`;
  if (!board.world) return `- ${nouns}`;
  if (board.totals[total] === 1) return `1 ${noun}`;
  return `${board.totals[total]} ${nouns}`;
}

function counts(board) {
  const workers = count(board, "running", "worker");
  const contracts = count(board, "contracts", "contract");
  const tasks = count(board, "tasks", "task");
  return `${workers} · ${contracts} · ${tasks}`;
}

/** The parts of the board that have something in them. */
function sections(board) {
  if (!board.totals) return [{ heading: "The board could not be read", rows: [board.error.message] }];
  const section = (heading, items, total, describe) => {
    const rows = items.map(describe);
    if (total > items.length) rows.push(`and ${total - items.length} more`);
    return { heading, rows };
  };
  const { totals } = board;
  return [
    { heading: "Could not be read", rows: Object.values(board.unreadable).flat() },
    section("Needs you", board.attention, totals.attention, (c) => `${c.kind} ${c.id}: ${c.what}`),
    section("Runs", board.runs, board.runs.length, (run) => `${run.id} ${run.state}: ${run.summary}`),
    section("Contracts", board.contracts, totals.contracts, (c) => `${c.id}: ${c.situation}`),
    section("Workers", board.workers, totals.workers, (worker) => `${worker.id}: ${worker.life}`),
    section("Ready", board.ready, totals.ready, (task) => `${task.id}: ${task.title}`),
  ].filter(({ rows }) => rows.length > 0);
}

/** Agents write much of the board. Spelled out, their control characters cannot steer the terminal. */
function inert(text) {
  const spell = (character) => `\\u${character.codePointAt(0).toString(16).padStart(4, "0")}`;
  let shown = text.replace(/\s+/g, " ");
  if (shown.length > MOST_CHARACTERS) shown = `${shown.slice(0, MOST_CHARACTERS)}…`;
  return shown.replace(/[\p{Cc}\p{Cf}\p{Cs}]/gu, spell);
}

/** The board in a box that scrolls. It is a component, as Pi's `ui.custom` takes one. */
class Overlay {
  constructor(board, tui, theme, keys, close) {
    Object.assign(this, { board, tui, theme, keys, close });
    this.top = 0; // The first line in view.
  }

  show(board) {
    this.board = board;
    this.invalidate();
    this.tui.requestRender();
  }

  invalidate() {
    this.wrapped = undefined;
  }

  get height() {
    return Math.max(1, this.tui.terminal.rows - BORDER_AND_MARGIN_ROWS);
  }

  /** Rows are indented, so that no text in one can pass for a heading or for another row. */
  lines(width) {
    if (this.wrapped?.width === width) return this.wrapped.lines;
    const lines = [];
    for (const { heading, rows } of sections(this.board)) {
      lines.push(this.theme.fg("accent", heading));
      for (const row of rows) {
        const [first, ...rest] = wrapTextWithAnsi(inert(row), Math.max(2, width - 4));
        lines.push(`  ${first}`, ...rest.map((line) => `    ${line}`));
      }
    }
    if (lines.length === 0) lines.push("Nothing is under way, and no task is ready.");
    this.wrapped = { width, lines };
    return lines;
  }

  render(width) {
    const inner = Math.max(1, width - BORDER_COLUMNS);
    const lines = this.lines(inner);
    this.top = Math.max(0, Math.min(this.top, lines.length - this.height));
    const shown = lines.slice(this.top, this.top + this.height);
    let help = "Esc closes";
    if (shown.length < lines.length) {
      help = `${this.top + 1}-${this.top + shown.length} of ${lines.length} · ↑↓ scroll · ${help}`;
    }

    const border = (text) => this.theme.fg("border", text);
    const edge = (left, label, right) => {
      const fitted = truncateToWidth(` ${label} `, inner, "…");
      return border(`${left}─`) + fitted + border(`${"─".repeat(inner - visibleWidth(fitted))}─${right}`);
    };
    return [
      edge("╭", `Keiyaku: ${counts(this.board)}`, "╮"),
      ...shown.map((line) => `${border("│")} ${truncateToWidth(line, inner, "…", true)} ${border("│")}`),
      edge("╰", help, "╯"),
    ];
  }

  handleInput(key) {
    const is = (action) => this.keys.matches(key, `tui.select.${action}`);
    if (is("cancel") || matchesKey(key, "q")) return this.close();
    // `render` brings `top` back into range.
    if (is("up")) this.top -= 1;
    if (is("down")) this.top += 1;
    if (is("pageUp")) this.top -= this.height;
    if (is("pageDown")) this.top += this.height;
    if (matchesKey(key, "home")) this.top = 0;
    if (matchesKey(key, "end")) this.top = Infinity;
    this.tui.requestRender();
  }
}

export default function (pi) {
  let server, timer, overlay;

  /** A failure comes back in the shape of a refusal. */
  async function readBoard() {
    if (!server) return { error: { message: "keiyaku mcp is not running; /reload starts it again" } };
    try {
      const call = { name: "board_status", arguments: { limit: MOST_ROWS } };
      const result = await server.request("tools/call", call);
      return result.structuredContent;
    } catch (error) {
      return { error };
    }
  }

  function refreshAfter(milliseconds, ctx) {
    clearTimeout(timer);
    timer = setTimeout(() => refresh(ctx), milliseconds).unref();
  }

  async function refresh(ctx) {
    if (!server || ctx.mode !== "tui") return;
    const board = await readBoard();
    if (!server) return; // The session has ended meanwhile.
    ctx.ui.setStatus("keiyaku", counts(board));
    if (overlay) {
      overlay.show(board);
      refreshAfter(OPEN_REFRESH_MS, ctx);
    } else {
      refreshAfter(REFRESH_MS, ctx);
    }
  }

  pi.on("session_start", async (_event, ctx) => {
    server = await connect(ctx.cwd);
    const { tools } = await server.request("tools/list", {});
    for (const { name, description, inputSchema } of tools.filter((t) => t.name.startsWith("akuma_"))) {
      pi.registerTool({
        name,
        label: name,
        description,
        parameters: inputSchema,
        async execute(_id, given, signal, onUpdate) {
          const progress = (text) => onUpdate?.({ content: [{ type: "text", text }], details: {} });
          const result = await server.request("tools/call", { name, arguments: given }, signal, progress);
          return { content: result.content, details: result.structuredContent };
        },
      });
    }
    refresh(ctx);
  });
  pi.on("agent_settled", (_event, ctx) => void refresh(ctx));
  pi.on("session_shutdown", () => {
    clearTimeout(timer);
    server?.close();
    server = undefined;
  });
  pi.registerCommand("keiyaku", {
    description: "Show Keiyaku's board",
    async handler(_words, ctx) {
      if (ctx.mode !== "tui") return ctx.ui.notify("/keiyaku needs Pi's interactive mode", "error");
      const board = await readBoard();
      const open = (tui, theme, keys, close) => {
        overlay = new Overlay(board, tui, theme, keys, close);
        refreshAfter(OPEN_REFRESH_MS, ctx);
        return overlay;
      };
      try {
        await ctx.ui.custom(open, { overlay: true, overlayOptions: { width: "90%" } });
      } finally {
        overlay = undefined;
      }
    },
  });
}
