// A user's health rule in CEL. It has the same shape in a Work, in the config and in the functions'
// settings.
import * as z from 'zod';

const expression = z.string().min(1).max(4096);

export const healthRuleSchema = z.object({
  // The group and the kind are checked strictly, because a rule that can match nothing would
  // silently go unused.
  group: z
    .string()
    .max(253)
    .regex(/^([a-z0-9]([a-z0-9.-]*[a-z0-9])?)?$/, 'must be an API group like cert-manager.io, with no version')
    .optional()
    .describe('The API group. The default is the core group.'),
  kind: z
    .string()
    .max(63)
    .regex(/^[A-Za-z][A-Za-z0-9-]*$/, 'must be one word, like Certificate')
    .describe('The kind, such as Certificate.'),
  ready: expression.describe('A CEL expression on the object. It is ready when this is true.'),
  failed: expression.optional().describe('A CEL expression on the object. It has failed when this is true.'),
});

export const healthRulesSchema = z.array(healthRuleSchema).max(100);

/** A user's own rule for one kind. It replaces the rule that Outrigger has for that kind. */
export type HealthRule = z.output<typeof healthRuleSchema>;
