// `outrigger-k8s/cdk`: the config, and the CDK constructs that deploy it.
//
// This folder is the only one that uses CDK. It takes a `Deployment` from `lib/deploy`.
// `rights.ts`, `alarms.ts` and `series.ts` work out its IAM permissions, alarms and metrics as
// plain data, and `constructs/` turns those into AWS resources. `app.ts` is the CDK app of a clone.
export { type Config, defineConfig } from '../lib/deploy/config/define.ts';
export { loadConfig, loadDeployment } from '../lib/deploy/config/file.ts';
export type { Deployment } from '../lib/deploy/deployment.ts';
export { OutriggerMember, type OutriggerMemberProps } from './constructs/member.ts';
export { Outrigger, type OutriggerProps } from './constructs/outrigger.ts';
export { addStacks } from './constructs/stacks.ts';
