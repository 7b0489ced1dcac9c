// An agent of the Vercel AI SDK with a subagent. Its arguments are the prompt
// and, for the spans of the SDK's earlier releases, "legacy".

// @ts-check
import { openai } from '@ai-sdk/openai';
import { LegacyOpenTelemetry } from '@ai-sdk/otel';
import { OpenTelemetry } from '@ai-sdk/otel';
import { OTLPTraceExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { detectResources, envDetector } from '@opentelemetry/resources';
import { BatchSpanProcessor, NodeTracerProvider } from '@opentelemetry/sdk-trace-node';
import { generateText, stepCountIs, tool } from 'ai';
import { registerTelemetry } from 'ai';
import { z } from 'zod';

const provider = new NodeTracerProvider({
  resource: detectResources({ detectors: [envDetector] }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
if (process.argv[3] === 'legacy') {
  registerTelemetry(new LegacyOpenTelemetry());
} else {
  registerTelemetry(new OpenTelemetry());
}

const model = openai.chat('gpt-4o');

const lookUpOrder = tool({
  inputSchema: z.object({ order: z.string() }),
  execute: async ({ order }) => ({ order, item: 'a copper bell' }),
});

const askBilling = tool({
  inputSchema: z.object({ input: z.string() }),
  execute: async ({ input }) => {
    const reply = await generateText({ model, prompt: input, tools: { look_up_order: lookUpOrder }, telemetry: { functionId: 'billing' } });
    return reply.text;
  },
});

/** @returns {Promise<string>} */
async function refund_order() {
  throw new RangeError('the order was already refunded');
}

await generateText({
  model,
  instructions: 'You look after the customers of a bicycle shop.',
  prompt: process.argv[2],
  tools: {
    look_up_order: lookUpOrder,
    ask_billing: askBilling,
    refund_order: tool({ inputSchema: z.object({ order: z.string() }), execute: refund_order }),
  },
  stopWhen: stepCountIs(10),
  telemetry: { functionId: 'support' },
});
await provider.shutdown();
