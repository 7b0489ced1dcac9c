// Tells Perch what opencode does, and ends a turn when its run is stopped.
// It only passes events on: `perch hook opencode` decides what they mean.
import { spawnSync } from "node:child_process"
import { isMainThread } from "node:worker_threads"
import type { Hooks, PluginInput } from "@opencode-ai/plugin"

const program: string = "perch"

interface Reply {
  stop?: string
  warning?: string
}

/** Where an event comes from: a person's session, or a subagent at any depth below it. */
interface Origin {
  session: string
  subagent?: string
  subagentType?: string
}

/** The parts of opencode's events that say whether to pass one on. */
interface Properties {
  sessionID?: string
  info?: { time?: { completed?: number } }
  part?: { state?: { status: string } }
  tool?: { callID: string }
}

const passedOn: string[] = [
  "permission.asked", "permission.replied", "question.asked", "question.replied", "session.error", "session.idle",
]
const fatalSignals: NodeJS.Signals[] = ["SIGINT", "SIGTERM", "SIGHUP"]

// The user's and the project's copy of this file may both be loaded. The first serves a folder.
const shared = globalThis as { perchFolders?: Set<string> }
const served: Set<string> = (shared.perchFolders ??= new Set())

export async function Perch({ client, directory }: PluginInput): Promise<Hooks> {
  if (served.has(directory)) return {}
  served.add(directory)

  /** The sessions that have worked in this process. */
  const origins = new Map<string, Origin>()
  /** The calls that have waited for the person's permission. */
  const asked = new Set<string>()

  async function meet(id: string, agent?: string): Promise<Origin> {
    let origin = origins.get(id)
    if (origin) return origin
    const parent = (await client.session.get({ path: { id } })).data?.parentID
    origin = parent ? { session: (await meet(parent)).session, subagent: id, subagentType: agent } : { session: id }
    origins.set(id, origin)
    return origin
  }

  // Synchronous, so that events keep their order and none is lost at exit.
  function tell(event: string, id: string | undefined, data: unknown): Reply {
    const origin = origins.get(id ?? "")
    if (!origin) return {}
    const input = JSON.stringify({ event, ...origin, directory, args: process.argv.slice(2), data })
    try {
      return JSON.parse(spawnSync(program, ["hook", "opencode"], { input, encoding: "utf8", timeout: 3000, windowsHide: true }).stdout) ?? {}
    } catch {
      return {} // no reply, or no perch on this machine
    }
  }

  function gate(event: string, id: string | undefined, data: unknown): void {
    const { stop } = tell(event, id, data)
    if (stop) throw new Error(stop)
  }

  function end(signal?: NodeJS.Signals): void {
    for (const [id, origin] of origins) {
      if (!origin.subagent) tell("exit", id, { signal })
    }
    origins.clear()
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
      const { warning } = tell("chat.message", sessionID, { parts })
      if (warning) void client.tui.showToast({ body: { message: warning, variant: "warning" } })
    },
    "chat.params": async ({ sessionID, agent }) => {
      await meet(sessionID, agent)
      gate("chat.params", sessionID, {})
    },
    "tool.execute.before": async ({ sessionID, tool, callID }, { args }) => {
      gate("tool.execute.before", sessionID, { part: { tool, callID, state: { input: args } } })
    },
    "shell.env": async ({ sessionID, callID }) => {
      if (asked.delete(callID ?? "")) gate("shell.env", sessionID, {})
    },
    event: async ({ event }) => {
      const data = event.properties as Properties
      if (data.tool) asked.add(data.tool.callID)
      const callEnded = ["completed", "error"].includes(data.part?.state?.status ?? "")
      const replyEnded = event.type === "message.updated" && data.info?.time?.completed !== undefined
      if (callEnded || replyEnded || passedOn.includes(event.type)) tell(event.type, data.sessionID, data)
    },
    dispose: async () => end(),
  }
}
