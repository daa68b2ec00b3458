// A Work's rules have the shape of the config's, which reach the functions in their settings.
export { type HealthRule, healthRulesSchema } from '../core/settings.ts';
