// The app that `cdk` runs in a clone. `-c config=FILE` names another config, and `-c stage=NAME`
// builds only that stage.
import { App, Validations } from 'aws-cdk-lib';
import { AwsSolutionsChecks } from 'cdk-nag';
import { ConfigError } from '../lib/api/errors.ts';
import { addStacks, loadConfig, loadDeployment } from './index.ts';

const app = new App();
Validations.of(app).addPlugins(new AwsSolutionsChecks(app));
const [file, stage] = ['config', 'stage'].map((key): string | undefined => app.node.tryGetContext(key));
try {
  for (const deployment of stage ? [await loadDeployment({ file, stage })] : await loadConfig(file))
    addStacks(app, deployment);
} catch (error) {
  if (!(error instanceof ConfigError)) throw error;
  console.error(error.message);
  process.exit(1);
}
