import { basename, resolve } from 'node:path';
import { oneLine } from '../../../api/values/text.ts';
import { shellWord } from '../../../core/shell.ts';
import { UsageError, userDirectory } from '../../arguments.ts';
import { runOnOurNode } from '../stack/exec.ts';
import { absolute, originOf, packageRoot } from './origin.ts';
import { projectFiles, projectName } from './project.ts';
import { writeProject } from './write.ts';

export async function init(folder: string, { from, install }: { from?: string; install: boolean }): Promise<void> {
  if (!folder) throw new UsageError('Name the folder to make, or . for this one.');
  const here = userDirectory();
  const directory = resolve(here, folder);
  const origin = from ? absolute(from, here) : originOf(packageRoot);
  const kept = writeProject(directory, projectFiles(projectName(basename(directory)), origin));
  console.log(oneLine(`Made ${directory}, with Outrigger from ${origin}.`));
  if (kept.length > 0)
    console.log(`Left as it was: ${kept.join(', ')}. Keep node_modules, .outrigger and cdk.out out of git.`);

  if (install) {
    console.log('Installing its packages, about 400 MB with CDK. This can take a few minutes…');
    if ((await runOnOurNode(['npm', 'install', '--no-audit', '--no-fund'], { cwd: directory })) !== 0)
      throw new Error(`npm install failed. The project is complete, so run it again in ${directory}.`);
  }
  const steps = [
    ...(directory === here ? [] : [`cd ${shellWord(folder.startsWith('-') ? `./${folder}` : folder)}`]),
    ...(install ? [] : ['npm install']),
    'npm test',
    'npm run dev',
  ];
  console.log(`\nThe reconciler is reconcilers/site.ts. Next:\n\n${steps.map((step) => `  ${step}\n`).join('')}`);
}
