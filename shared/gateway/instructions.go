package gateway

import (
	"context"
	"fmt"
	"strings"

	mcpgo "github.com/mark3labs/mcp-go/mcp"

	"perch/shared/access"
	"perch/shared/base/fault"
	"perch/shared/declare/plan"
	"perch/shared/mcp"
	"perch/shared/store/table"
)

// InstructionsPrompt is the name of the workspace's prompt. A server's has its prefix.
const InstructionsPrompt = "custom_instructions"

// Instructions returns the workspace's custom instructions, or "".
func (s *Service) Instructions(ctx context.Context, workspace string) (string, error) {
	text, _, err := table.Load[string](ctx, s.Table, instructionsKey(workspace))
	return text, err
}

// SetInstructions replaces the workspace's custom instructions. Without any,
// there is no prompt for them.
func (s *Service) SetInstructions(ctx context.Context, by access.Principal, text string) error {
	if err := fault.MaxBytes("instructions", text, maxInstructionsBytes); err != nil {
		return err
	}
	text = strings.TrimSpace(text)
	return table.Retry(ctx, func() error {
		was, item, err := table.Load[string](ctx, s.Table, instructionsKey(by.Workspace))
		if err != nil {
			return err
		}
		audit, err := by.AuditEdit(s.Now(), "set the instructions of workspace", by.Workspace, InstructionSettings(was), InstructionSettings(text))
		if err != nil {
			return err
		}
		return s.Table.Write(ctx, table.Put(item.With(text)), audit)
	})
}

// PlanInstructions checks the instructions of a configuration, if it has any, and plans their change.
func (s *Service) PlanInstructions(ctx context.Context, by access.Principal, wanted *string, p *plan.Plan) error {
	if wanted == nil {
		return nil
	}
	was, err := s.Instructions(ctx, by.Workspace)
	if err := fault.First(err, fault.MaxBytes("instructions", *wanted, maxInstructionsBytes)); err != nil {
		return plan.At("", err)
	}
	text := strings.TrimSpace(*wanted)
	set := func(ctx context.Context) error { return s.SetInstructions(ctx, by, text) }
	if text == "" && was != "" {
		p.Delete("instructions", "", set)
	} else {
		p.Edit("instructions", "", InstructionSettings(was), InstructionSettings(text), set)
	}
	return nil
}

func describeInstructions(server string) string {
	if server == "" {
		return "This workspace's instructions for agents."
	}
	return fmt.Sprintf("This workspace's instructions for using %s.", server)
}

func instructionsResult(server, text string) mcp.Object {
	return mcp.Object{
		"description": mcp.Encode(describeInstructions(server)),
		"messages":    mcp.Encode([]mcpgo.PromptMessage{mcpgo.NewPromptMessage(mcpgo.RoleUser, mcpgo.NewTextContent(text))}),
	}
}

// maxHandshakeBytes bounds what every client is told as it connects.
const maxHandshakeBytes = 16 << 10

// ServerInstructions is what the key's servers tell a model when it connects to them
// directly, from the stored copy. Each server's part starts with a blank line.
func (s *Service) ServerInstructions(ctx context.Context, key access.Principal) (string, error) {
	view, err := s.usable(ctx, key)
	var text strings.Builder
	for _, srv := range view.servers {
		said := srv.about.Instructions
		if said == "" {
			continue
		}
		if text.Len()+len(said) > maxHandshakeBytes {
			said = "Call list_mcp_tools for this server's instructions."
		}
		fmt.Fprintf(&text, "\n\n## Server %s (its tools are named %s%s…)\n\n%s", srv.Name, srv.Name, mcp.Separator, said)
	}
	return text.String(), err
}
