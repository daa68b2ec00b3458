// `outrigger-k8s/cdk`: the config, and the constructs that deploy it.
export { type Config, defineConfig } from '../lib/deploy/config/define.ts';
export { loadConfig, loadDeployment } from '../lib/deploy/config/file.ts';
export type { Deployment } from '../lib/deploy/deployment.ts';
export { OutriggerMember, type OutriggerMemberProps } from './constructs/member.ts';
export { Outrigger, type OutriggerProps } from './constructs/outrigger.ts';
export { addStacks } from './constructs/stacks.ts';
