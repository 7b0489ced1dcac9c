// Tells Perch what opencode does, passes messages on to the model, and ends a turn when its run is stopped.
// It only passes events on: `perch hook opencode` decides what they mean.
import { type ChildProcess, execFile, spawnSync } from "node:child_process"
import { isMainThread } from "node:worker_threads"
import type { Hooks, PluginInput } from "@opencode-ai/plugin"

const program: string = "perch"

interface Reply {
  stop?: string
  warning?: string
  /** Text for the model, and what to tell the person of it. */
  context?: string
  notice?: string
  /** What the run's owner has answered in Perch, as opencode takes it. */
  response?: unknown
}

/** The transport under the plugin's client, which has no methods for questions or for a rejection's message. */
interface Transport {
  post(request: { url: string; body?: unknown; headers?: Record<string, string> }): Promise<unknown>
}

/** Where an event comes from: a person's session, or a subagent at any depth below it. */
interface Origin {
  session: string
  subagent?: string
  subagentType?: string
}

interface Turn {
  agent: string
  model: { providerID: string; modelID: string; variant?: string }
  variant?: string
  system?: string
}

/** The parts of opencode's events that say whether to pass one on. */
interface Properties {
  id?: string
  requestID?: string
  sessionID?: string
  info?: { time?: { completed?: number } }
  part?: { callID?: string; state?: { status: string } }
  tool?: { callID: string }
}

const passedOn: string[] = [
  "permission.asked", "permission.replied", "question.asked", "question.replied", "question.rejected",
  "session.error", "session.idle",
]
const takingContext: string[] = ["chat.params", "tool.execute.before"]
const fatalSignals: NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP"]

// The user's and the project's copy of this file may both be loaded. The first serves a folder.
const shared = globalThis as { perchFolders?: Set<string> }
const served: Set<string> = (shared.perchFolders ??= new Set())

export async function Perch({ client, directory }: PluginInput): Promise<Hooks> {
  if (served.has(directory)) return {}
  served.add(directory)

  /** The sessions that have worked in this process. */
  const origins = new Map<string, Origin>()
  /** What each session's latest prompt was sent with. */
  const turns = new Map<string, Turn>()
  /** The calls that have waited for the person's permission. */
  const asked = new Set<string>()
  /** The arguments of each call under way. */
  const calls = new Map<string, unknown>()
  /** The hook that stays for each open question or request for permission, by the request's id. */
  const holds = new Map<string, { sessionID: string; hook: ChildProcess }>()

  async function meet(id: string, agent?: string): Promise<Origin> {
    let origin = origins.get(id)
    if (origin) return origin
    const parent = (await client.session.get({ path: { id } })).data?.parentID
    origin = parent ? { session: (await meet(parent)).session, subagent: id, subagentType: agent } : { session: id }
    origins.set(id, origin)
    return origin
  }

  function inputOf(event: string, origin: Origin, data: unknown): string {
    const takesContext = takingContext.includes(event)
    return JSON.stringify({ event, ...origin, takesContext, directory, pid: process.pid, args: process.argv.slice(2), data })
  }

  function replyOf(output: string): Reply {
    try {
      return JSON.parse(output) ?? {}
    } catch {
      return {} // no reply, or no perch on this machine
    }
  }

  // Synchronous, so that events keep their order and none is lost at exit.
  function tell(event: string, id: string | undefined, data: unknown): Reply {
    const origin = origins.get(id ?? "")
    if (!origin) return {}
    const input = inputOf(event, origin, data)
    return replyOf(spawnSync(program, ["hook", "opencode"], { input, encoding: "utf8", timeout: 3000, windowsHide: true }).stdout)
  }

  function post(url: string, body: unknown): void {
    void (client as unknown as { _client: Transport })._client.post({ url, body, headers: { "Content-Type": "application/json" } })
  }

  /** Passes on an answer from Perch, and rejects the request if the run is stopped while it is open. */
  function hold(kind: "permission" | "question", request: Properties): void {
    const { id = "", sessionID = "" } = request
    const origin = origins.get(sessionID)
    if (!origin) return
    const hook = execFile(program, ["hook", "opencode", "hold"], { windowsHide: true }, (_, output) => {
      const { stop, response } = replyOf(output)
      if (!holds.delete(id)) return
      if (response) post(`/${kind}/${id}/reply`, response)
      if (!stop) return
      post(kind === "question" ? `/question/${id}/reject` : `/permission/${id}/reply`, { reply: "reject" })
      void client.tui.showToast({ body: { message: stop, variant: "warning" } })
    })
    const data = { ...request, arguments: calls.get(request.tool?.callID ?? "") }
    hook.stdin?.on("error", () => {}).end(inputOf(`${kind}.asked`, origin, data)) // there may be no perch to read it
    holds.set(id, { sessionID, hook })
  }

  function release(id: string): void {
    holds.get(id)?.hook.kill()
    holds.delete(id)
  }

  async function gate(event: string, id: string | undefined, data: unknown): Promise<void> {
    const { stop, context, notice } = tell(event, id, data)
    if (stop) throw new Error(stop)
    if (!context || !id) return
    // The turn under way takes this up at its next step. Without the turn's own settings, it would go on with the default ones.
    const parts = [{ type: "text" as const, text: context, synthetic: true }]
    await client.session.prompt({ path: { id }, body: { ...turns.get(id), noReply: true, parts } })
    if (notice) void client.tui.showToast({ body: { message: notice, variant: "info" } })
  }

  function end(signal?: NodeJS.Signals): void {
    for (const [id, origin] of origins) {
      if (!origin.subagent) tell("exit", id, { signal })
    }
    origins.clear()
    for (const id of holds.keys()) release(id)
    served.delete(directory)
    process.off("exit", endByExit)
    for (const each of fatalSignals) process.off(each, endBySignal)
  }

  function endByExit(): void {
    end()
  }

  // With this listener gone, the signal does what it would have done without it.
  function endBySignal(signal: NodeJS.Signals): void {
    end(signal)
    if (process.listenerCount(signal) === 0) process.kill(process.pid, signal)
  }

  process.on("exit", endByExit)
  if (isMainThread) {
    for (const signal of fatalSignals) process.prependListener(signal, endBySignal)
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      await meet(sessionID, message.agent)
      const { agent, model, system }: Turn = message
      turns.set(sessionID, { agent, model, variant: model.variant, system })
      const { warning } = tell("chat.message", sessionID, { parts })
      if (warning) void client.tui.showToast({ body: { message: warning, variant: "warning" } })
    },
    "chat.params": async ({ sessionID, agent }) => {
      await meet(sessionID, agent)
      await gate("chat.params", sessionID, {})
    },
    "tool.execute.before": async ({ sessionID, tool, callID }, { args }) => {
      calls.set(callID, args)
      await gate("tool.execute.before", sessionID, { part: { tool, callID, state: { input: args } } })
    },
    "shell.env": async ({ sessionID, callID }) => {
      if (asked.delete(callID ?? "")) await gate("shell.env", sessionID, {})
    },
    event: async ({ event }) => {
      const data = event.properties as Properties
      if (data.tool) asked.add(data.tool.callID)
      const callEnded = ["completed", "error"].includes(data.part?.state?.status ?? "")
      const replyEnded = event.type === "message.updated" && data.info?.time?.completed !== undefined
      if (callEnded || replyEnded || passedOn.includes(event.type)) tell(event.type, data.sessionID, data)
      if (callEnded) calls.delete(data.part?.callID ?? "")
      if (event.type === "permission.asked") hold("permission", data)
      if (passedOn.includes(event.type) && data.requestID) release(data.requestID)
      if ((event.type as string) === "question.asked") hold("question", data)
      for (const [id, { sessionID }] of holds) {
        if (event.type === "session.idle" && sessionID === data.sessionID) release(id)
      }
    },
    dispose: async () => end(),
  }
}
