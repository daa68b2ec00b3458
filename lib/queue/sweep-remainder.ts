// The message by which a sweep that is running out of time hands the rest to another invocation. It
// travels through a queue, because SQS is the one service that a function in a VPC is sure to reach.
import * as z from 'zod';
import { FORMAT_VERSION } from './message.ts';

const remainderSchema = z.object({
  v: z.literal(FORMAT_VERSION),
  type: z.literal('sweep'),
  spreadMs: z.number().positive(),
  /** By cluster, the reconcilers whose objects are still to be swept. */
  remaining: z.record(z.string(), z.array(z.string())),
  /** Whether an earlier invocation of this sweep skipped anything. */
  partial: z.boolean(),
});

export type SweepRemainder = z.output<typeof remainderSchema>;

/** Throws if the body is not such a message. */
export function parseSweepRemainder(body: string): SweepRemainder {
  return remainderSchema.parse(JSON.parse(body));
}
