// Keiyaku for Pi: native tools, a /keiyaku overlay and a status entry, over one `keiyaku mcp`.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const [PROGRAM, ...ARGUMENTS] = ["keiyaku", "mcp"];
const REFRESH_MS = 5000;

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

function counts(board) {
  const count = (key, pillar) =>
    !board?.ok || board.unreadable[pillar] ? "?" : board.world ? board.totals[key] : "-";
  const parts = [["running", "workers"], ["contracts", "contracts"], ["tasks", "tasks"]];
  return parts.map(([key, pillar]) => `${count(key, pillar)} ${pillar}`).join(" · ");
}

function overview(board) {
  return [
    `Keiyaku: ${counts(board)}`,
    ...(board?.attention ?? []).map((concern) => `${concern.kind} ${concern.id}: ${concern.what}`),
    ...(board?.contracts ?? []).map((lane) => `${lane.id}: ${lane.situation}`),
    ...(board?.workers ?? []).map((worker) => `${worker.id}: ${worker.life}`),
    ...(board?.ready ?? []).map((task) => `ready ${task.id}`),
    "Any key closes this.",
  ].map((line) => line.replace(/[\p{Cc}\p{Cf}]/gu, " "));
}

export default function (pi) {
  let server, timer;
  const readBoard = () =>
    server.request("tools/call", { name: "board_status", arguments: { limit: 6 } })
      .then((result) => result.structuredContent, () => undefined);

  async function refresh(ctx) {
    if (ctx.mode !== "tui" || !server) return;
    const board = await readBoard();
    if (!server) return;
    ctx.ui.setStatus("keiyaku", counts(board));
    clearTimeout(timer);
    timer = setTimeout(() => refresh(ctx), REFRESH_MS).unref();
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
      const lines = overview(await readBoard());
      // A character beyond Latin may be two columns wide.
      const fit = (line, width) =>
        /[^\0-\u02ff]/.test(line) ? line.slice(0, width >> 1) : line.slice(0, width).padEnd(width);
      const overlay = (_tui, _theme, _keys, done) => ({
        render: (width) => lines.map((line) => fit(line, width)),
        handleInput: () => done(),
        invalidate() {},
      });
      await ctx.ui.custom(overlay, { overlay: true });
    },
  });
}
