//go:build integration

package codingtest_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"perch/localdev/coding/codingtest"
	"perch/localdev/modeltest"
	"perch/localdev/perchtest"
	"perch/shared/app/apptest"
	"perch/shared/fleet/vocab"
)

// driver is how the tests work one real client, headless.
type driver struct {
	// program is the client as a run shows it.
	program string
	launch  func(*perchtest.Machine, *modeltest.Model) codingtest.Client
	// args come before the prompt.
	args []string
	// shell calls the tool that runs a command line. delegate, if set, has a subagent play steps.
	shell    func(command string) modeltest.Step
	delegate func(*modeltest.Model, ...modeltest.Step) modeltest.Step
	// failedCommand is the status of a command that exits with 2.
	failedCommand vocab.CallStatus
	// ownCount is the client's own count of tokens, after its first session.
	ownCount func(r *rig, output string) tokens
}

// tokens has the cached ones apart from Input.
type tokens struct{ Input, Cached, Output int64 }

var drivers = map[string]driver{
	"claude": {
		program: "claude-code", launch: codingtest.Claude,
		args:  []string{"--allowedTools", "Bash", "--output-format", "json", "-p"},
		shell: shellTool("Bash", `{"command": %q}`), failedCommand: vocab.CallError,
		delegate: func(model *modeltest.Model, steps ...modeltest.Step) modeltest.Step {
			return claudeAgent(model, false, steps...)
		},
		ownCount: func(r *rig, output string) (sum tokens) {
			result := lastObject[struct {
				ModelUsage map[string]struct{ InputTokens, CacheReadInputTokens, OutputTokens int64 }
			}](r, output, `"modelUsage"`)
			for _, usage := range result.ModelUsage {
				sum = tokens{Input: sum.Input + usage.InputTokens, Cached: sum.Cached + usage.CacheReadInputTokens, Output: sum.Output + usage.OutputTokens}
			}
			return sum
		},
	},
	"codex": {
		program: "codex", launch: codingtest.Codex,
		args: []string{
			"exec", "--json", "--skip-git-repo-check", "--dangerously-bypass-hook-trust",
			"-s", "danger-full-access", "-c", "mcp_servers.perch.required=true",
		},
		shell: shellTool("exec_command", `{"cmd": %q}`), failedCommand: vocab.CallError,
		ownCount: func(r *rig, output string) tokens {
			usage := lastObject[struct {
				Usage struct {
					Input  int64 `json:"input_tokens"`
					Cached int64 `json:"cached_input_tokens"`
					Output int64 `json:"output_tokens"`
				}
			}](r, output, `"turn.completed"`).Usage
			return tokens{Input: usage.Input - usage.Cached, Cached: usage.Cached, Output: usage.Output}
		},
	},
	"gemini": {
		program: "gemini-cli",
		launch: func(m *perchtest.Machine, model *modeltest.Model) codingtest.Client {
			return codingtest.Gemini(m, model.URL)
		},
		// Not --yolo, so that Perch's tools run by the permissions that setup gave them.
		args:  []string{"--allowed-tools", "run_shell_command", "--approval-mode", "auto_edit", "-o", "stream-json", "-p"},
		shell: shellTool("run_shell_command", `{"command": %q}`), failedCommand: vocab.CallError,
		delegate: func(model *modeltest.Model, steps ...modeltest.Step) modeltest.Step {
			steps = append(steps, modeltest.Do("complete_task", `{"result": {"response": "Done."}}`))
			return modeltest.Do("invoke_agent", fmt.Sprintf(`{"agent_name": "generalist", "prompt": %q}`, model.Script(steps...)))
		},
		ownCount: func(r *rig, output string) tokens {
			stats := lastObject[struct {
				Stats struct {
					Input  int64 `json:"input"`
					Cached int64 `json:"cached"`
					Output int64 `json:"output_tokens"`
				}
			}](r, output, `"stats"`).Stats
			return tokens(stats)
		},
	},
	"opencode": {
		program: "opencode",
		launch: func(m *perchtest.Machine, model *modeltest.Model) codingtest.Client {
			return codingtest.Opencode(m, model.URL)
		},
		args:  []string{"run"},
		shell: shellTool("bash", `{"command": %q, "description": "Run"}`), failedCommand: vocab.CallError,
		delegate: func(model *modeltest.Model, steps ...modeltest.Step) modeltest.Step {
			return modeltest.Do("task", fmt.Sprintf(`{"description": "Help", "subagent_type": "general", "prompt": %q}`, model.Script(steps...)))
		},
		ownCount: func(r *rig, _ string) (sum tokens) {
			output := r.client.Run("db", "--format", "tsv", "select sum(tokens_input), sum(tokens_cache_read), sum(tokens_output) from session").Expect(0).Stdout
			lines := strings.Split(strings.TrimSpace(output), "\n")
			apptest.Must(fmt.Sscan(lines[len(lines)-1], &sum.Input, &sum.Cached, &sum.Output))
			return sum
		},
	},
	"copilot": {
		program: "copilot-cli",
		launch: func(m *perchtest.Machine, model *modeltest.Model) codingtest.Client {
			return codingtest.Copilot(m, model.URL)
		},
		args:  []string{"--allow-all-tools", "--allow-all-paths", "-p"},
		shell: shellTool("bash", `{"command": %q, "description": "Run"}`), failedCommand: vocab.CallError,
		delegate: func(model *modeltest.Model, steps ...modeltest.Step) modeltest.Step {
			const task = `{"name": "helper", "description": "Help", "agent_type": "general-purpose", "mode": "sync", "prompt": %q}`
			return modeltest.Do("task", fmt.Sprintf(task, model.Script(steps...)))
		},
		ownCount: func(r *rig, _ string) tokens {
			transcripts := apptest.Must(filepath.Glob(filepath.Join(r.Home, ".copilot", "session-state", "*", "events.jsonl")))
			usage := lastObject[struct {
				Data struct {
					ModelMetrics map[string]struct {
						Usage struct{ InputTokens, CacheReadTokens, OutputTokens int64 }
					}
				}
			}](r, string(apptest.Must(os.ReadFile(transcripts[0]))), `"session.shutdown"`).Data.ModelMetrics["gpt-4o"].Usage
			return tokens{Input: usage.InputTokens - usage.CacheReadTokens, Cached: usage.CacheReadTokens, Output: usage.OutputTokens}
		},
	},
}

func shellTool(name, arguments string) func(string) modeltest.Step {
	return func(command string) modeltest.Step { return modeltest.Do(name, fmt.Sprintf(arguments, command)) }
}

// lastObject decodes the last line of JSON that holds mark.
func lastObject[T any](r *rig, output, mark string) (value T) {
	r.T.Helper()
	var last string
	for line := range strings.Lines(output) {
		if strings.Contains(line, mark) {
			last = line
		}
	}
	if err := json.Unmarshal([]byte(last), &value); err != nil {
		r.T.Fatalf("no line with %s: %v\n%s", mark, err, output)
	}
	return value
}
