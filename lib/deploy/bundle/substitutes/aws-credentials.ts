// Takes the place of the package `@aws-sdk/credential-provider-node` in a function's bundle, for our
// AWS clients and for those that a reconciler creates.
//
// Lambda puts the keys of the function's role in the environment, and they last as long as the
// instance does. The rest of the SDK's default chain (profiles, SSO, STS, metadata services) would
// add about 100 KiB that never runs.
export { fromEnv as defaultProvider } from '@aws-sdk/credential-provider-env';

export const credentialsWillNeedRefresh = (): boolean => false;
export const credentialsTreatedAsExpired = (): boolean => false;
